"""Averaging by quadrature, for one fast dimension.

With x held, y has a density proportional to exp(∫ 2f/s)/s, where s = τ₁τ₁ᵀ + τ₂τ₂ᵀ. Its nodes are
even in asinh((y − centre)/width), which suits Gaussian and algebraic tails alike.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ...models.errors import ModelError
from ...models.functions import Expr
from ...models.slow_fast.model import SlowFastModel
from ...models.state import TIME
from ..estimates import Floats
from .conditions import NoAveragedPathError, describe, no_invariant_law, require_nondegenerate
from .system import NEGLIGIBLE, Cloud, System, jumps

# An even number keeps a node off the centre, where a formula is most likely to have a kink.
_NODES, _MOST_NODES = 1024, 2**15
_REACH, _DEPTH = 1e15, 60.0
"""The first grid's extent in widths, and how far below its peak the log density is followed."""
_HEAVIEST_NODE = 0.03
_PANELS = 32
# The solver has stalled if this many evaluations gain less than this share of the horizon.
_PATIENCE, _LEAST_PROGRESS = 2000, 1e-3


def frozen_law(system: System, state: Floats) -> Cloud:
    """The invariant law at this time and x. Its y is where the search for the mass begins."""
    centre, width, nodes = state[-1], max(1.0, abs(state[-1])), _NODES
    low, high = centre - _REACH * width, centre + _REACH * width
    seen = centre + width * np.array([-2.0, 2.0])
    for attempt in range(24):
        u = np.linspace(
            math.asinh((low - centre) / width), math.asinh((high - centre) / width), nodes
        )
        y = centre + width * np.sinh(u)
        seen = y if attempt else seen
        with np.errstate(all="ignore"):
            log_mass = _log_density(system, state, y, np.abs(u).argmin()) + np.log(np.cosh(u))
            defined = np.flatnonzero(~np.isnan(log_mass))
            log_mass = np.nan_to_num(log_mass - np.nanmax(log_mass, initial=-np.inf), nan=-np.inf)
            weights = np.exp(log_mass) / np.exp(log_mass).sum()
        if not np.isfinite(weights).all() or weights.argmax() in (0, nodes - 1):
            break
        first, last = _support(log_mass)
        fills = attempt > 0 and last - first > nodes // 2
        if fills and (weights.max() < _HEAVIEST_NODE or nodes == _MOST_NODES):
            if weights.max() < 0.2 and weights[defined[[0, -1]]].sum() < NEGLIGIBLE:
                return Cloud(_with_fast(state, y), weights, ordered=True)
            break
        nodes *= 2 if fills else 1
        lower, middle, upper = np.searchsorted(weights.cumsum(), [0.1, 0.5, 0.9])
        centre, width = y[middle], y[min(upper + 1, len(y) - 1)] - y[max(lower - 1, 0)]
        low, high = y[first], y[last]
    raise _why_not(system, state, seen)


def _why_not(system: System, state: Floats, y: Floats) -> ModelError:
    """Mass that piles up or leaks out where a coefficient fails is that coefficient's fault."""
    near = _with_fast(state, np.array([state[-1], *([0.0] if y[0] < 0 < y[-1] else []), *y]))
    require_nondegenerate(system, "tau2", near)
    if (
        undefined := np.isnan(system.evaluate(_coefficients(system.model), near)).any(axis=0)
    ).any():
        where = describe(system.model, near[1:, undefined.argmax()])
        return ModelError(
            f"The fast process reaches {where}, where its coefficients are undefined. "
            "Define them for every y."
        )
    return no_invariant_law(system, state)


def likely_states(law: Cloud) -> Floats:
    """The nodes that matter, and y = 0 if it lies among them, as formulas tend to vanish there."""
    states = law.states[:, law.weights > NEGLIGIBLE * law.weights.sum()]
    if states[-1, 0] < 0 < states[-1, -1]:
        return np.hstack([_with_fast(states[:, 0], np.zeros(1)), states])
    return states


class QuadraturePath:
    """The solution of dx̄ = c̄(x̄) dt from a fixed start."""

    def __init__(self, system: System) -> None:
        from scipy.integrate import solve_ivp  # Slow to import, and other families never need it.

        self._system, self._law = system, frozen_law(system, system.start)
        model, start = system.model, system.start[1:-1]
        recent = deque([-math.inf], _PATIENCE)
        self._is_fixed = not any(entry.has(TIME, *model.x) for entry in _coefficients(model))

        def drift(time: float, x: Floats) -> Floats:
            recent.append(time)
            if np.abs(x).max() < 1e150 and abs(time - recent[0]) > _LEAST_PROGRESS * system.horizon:
                law = self._law_at(time, x)
                averaged = law.integrate(system.evaluate(model.slow_drift, law.states))
                if np.isfinite(averaged).all():
                    return averaged
            raise NoAveragedPathError(time)

        # A component's size is that of its start, or of how far its drift could take it.
        speed = self._law.integrate(np.abs(system.evaluate(model.slow_drift, self._law.states)))
        size = np.abs(start) + system.horizon * np.nan_to_num(speed)
        atol = 1e-10 * np.where(size > 0, size, size.max() or 1.0)
        self._solution: Any = solve_ivp(
            drift, (0, system.horizon), start, "LSODA", dense_output=True, rtol=1e-8, atol=atol,
            max_step=system.horizon / _PANELS,
        )  # fmt: skip
        if not self._solution.success:
            raise NoAveragedPathError(self._solution.t[-1])

    def at(self, times: Floats) -> Floats:
        """(system, time, slow component), with one system."""
        return self._solution.sol(times).T[np.newaxis]

    def clouds(self) -> Iterator[tuple[int, Cloud]]:
        """The measure μ(dy) dt along the path, by Gauss's rule on the solver's own steps."""
        edges, (spots, shares) = self._solution.t, _gauss(2)
        steps = np.diff(edges)[:, None]
        times, spans = (edges[:-1, None] + steps * spots).ravel(), (steps * shares).ravel()
        for time, x, span in zip(times, self.at(times)[0], spans, strict=True):
            law = self._law_at(time, x)
            yield 0, law._replace(weights=law.weights * span)

    def _law_at(self, time: float, x: Floats) -> Cloud:
        state = np.array([time, *x, self._system.start[-1]])
        if self._is_fixed:
            return self._law._replace(states=_with_fast(state, self._law.states[-1]))
        return frozen_law(self._system, state)


@lru_cache(maxsize=256)
def _coefficients(model: SlowFastModel) -> tuple[Expr, Expr]:
    return model.fast_drift[0], model.fast_noise.dot(model.fast_noise)


@cache
def _gauss(points: int) -> tuple[Floats, Floats]:
    """The nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return (nodes + 1) / 2, weights / 2


def _with_fast(state: Floats, y: Floats) -> Floats:
    states = np.repeat(state[:, None], len(y), axis=1)
    states[-1] = y
    return states


def _log_density(system: System, state: Floats, y: Floats, origin: Any) -> Floats:
    # Gauss's rule within each cell. Two points cannot say where in it a coefficient jumps.
    spots, shares = _gauss(32 if jumps(*_coefficients(system.model)) else 2)
    inner = y[:-1] + np.diff(y) * spots[:, None]
    f, s = system.evaluate(_coefficients(system.model), _with_fast(state, np.append(y, inner)))
    cells = 2 * shares @ (f / s)[len(y) :].reshape(inner.shape) * np.diff(y)
    # Summed outwards, the huge values of the tails cannot swamp those near the centre.
    left, right = -cells[:origin][::-1].cumsum()[::-1], cells[origin:].cumsum()
    return np.concatenate([left, [0.0], right]) - np.log(s[: len(y)])


def _support(log_mass: Floats) -> tuple[int, int]:
    """The nodes just outside all mass, counting any peak that may hide between two of them."""
    left, own, right = log_mass[:-2], log_mass[1:-1], log_mass[2:]
    with np.errstate(all="ignore"):
        is_peak = (own > left) & (own > right)
        hidden = np.where(is_peak, own - np.minimum(left, right), 0.0)
        kept = np.flatnonzero(own + hidden > -_DEPTH)
    return int(kept[0]), int(kept[-1]) + 2
