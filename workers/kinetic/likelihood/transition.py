"""The exact transition of x'' = on_x·x + on_v·x' + force + noise, at any stiffness.

In units of the step, all of it follows from the response φ to an impulse, with φ'' = Aφ + Bφ'.
A series gives φ over a short enough part of the step, which is then doubled. There is no case for
real or complex roots, so the derivatives are as smooth as the values.
"""

from __future__ import annotations

from math import factorial
from typing import NamedTuple

from ...kernels.flow import Variable, repeat_while
from ...kernels.lanes import Mask, Real, where
from .dual import Dual, choose

# Up to this rate, this many terms leave a relative error below 1e-11.
_SERIES_RATE, _SERIES_TERMS = 1 / 8, 10
_SHORTEST_PART = 2.0**-64


class Transition(NamedTuple):
    """`vx` is the effect of x on the next v, and so on."""

    xx: Dual
    xv: Dual
    vx: Dual
    vv: Dual
    x_force: Dual
    """The effect of a constant unit force. That on v is `xv`."""
    x_ramp: Dual
    """The effect of a force that rises from 0 to 1 over the step."""
    v_ramp: Dual
    noise_xx: Dual
    """The covariance from a unit diffusion."""
    noise_xv: Dual
    noise_vv: Dual


class _Response(NamedTuple):
    """φ, ∫φ, ∬φ and ∫φ², at the end of a unit step."""

    end: Dual
    once: Dual
    twice: Dual
    squared: Dual

    def rest(self, a: Dual, b: Dual) -> tuple[Dual, Dual, Dual]:
        """The response of x to x, φ' and ∫φ'², which follow by integrating the equation."""
        held = a * self.once + 1.0
        speed = held + b * self.end
        return held, speed, self.end * (speed - b * self.end * 0.5) - a * self.squared

    def doubled(self, a: Dual, b: Dual) -> _Response:
        """Over two steps, in units of the two."""
        end, once, twice, squared = self
        held, speed, speed_squared = self.rest(a, b)
        both, square = held + 1.0, end * end
        return _Response(
            end * (held + speed) * 0.5,
            (both * once + square) * 0.25,
            (both * twice + (end + 1.0) * once) * 0.125,
            ((held * held + 1.0) * squared + square * (held * end + speed_squared)) * 0.125,
        )


def transition(on_x: Dual, on_v: Dual, step: Real) -> Transition:
    square = step * step
    rates = on_x * square, on_v * step
    # Two slopes, in A and B, serve any number of parameters.
    a, b = (Dual(rate.value, {k: 1.0} if rate.slopes else {}) for k, rate in enumerate(rates))
    response = _response(a, b)
    found = (*response, *response.rest(a, b))
    end, once, twice, squared, held, speed, speed_squared = (f.chained(rates) for f in found)
    xv = end * step
    return Transition(
        xx=held,
        xv=xv,
        vx=on_x * xv,
        vv=speed,
        x_force=once * square,
        x_ramp=twice * square,
        v_ramp=once * step,
        noise_xx=squared * (square * step),
        noise_xv=xv * xv * 0.5,
        noise_vv=speed_squared * step,
    )


def _response(a: Dual, b: Dual) -> _Response:
    """Each lane halves and doubles as often as it needs, so its bits owe nothing to the others."""
    part, shape = Variable(1.0), (*a.slopes, *b.slopes)

    def scaled() -> tuple[Dual, Dual]:
        return a * (part.value * part.value), b * part.value

    def too_long() -> Mask:
        on_x, on_v = (abs(rate.real) for rate in scaled())
        return ((on_x > _SERIES_RATE**2) | (on_v > _SERIES_RATE)) & (part.value > _SHORTEST_PART)

    def current() -> _Response:
        parts = (cell.value for cell in cells)
        return _Response(*(Dual.assembled(parts, shape) for _ in _Response._fields))

    for _ in repeat_while(lambda: too_long().any()):
        part.value = where(too_long(), 0.5 * part.value, part.value)
    cells = [Variable(p) for number in _series(*scaled()) for p in number.parts(shape)]
    for _ in repeat_while(lambda: (part.value < 1.0).any()):
        short, before = part.value < 1.0, current()
        pairs = zip(before.doubled(*scaled()), before, strict=True)
        after = [p for pair in pairs for p in choose(short, *pair).parts(shape)]
        for cell, value in zip(cells, after, strict=True):
            cell.value = value
        part.value = where(short, 2.0 * part.value, 1.0)
    return current()


def _series(a: Dual, b: Dual) -> _Response:
    """Both φ and φ² obey linear equations, which give each repeated integral from the next ones."""
    integrals = [Dual(0.0)] * 2
    for k in reversed(range(_SERIES_TERMS)):
        integrals.insert(0, a * integrals[1] + 1 / factorial(k + 1) + b * integrals[0])
    first, second, third = 3.0 * b, 4.0 * a - 2.0 * b * b, -4.0 * a * b
    squares = [Dual(0.0)] * 3
    for k in range(_SERIES_TERMS, 0, -1):
        higher = third * squares[2] + 2 / factorial(k + 2) + second * squares[1]
        squares.insert(0, higher + first * squares[0])
    return _Response(integrals[0], integrals[1], integrals[2], squares[0])
