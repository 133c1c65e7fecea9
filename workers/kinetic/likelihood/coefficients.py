"""The formulas that linearise one step about a reference state at each of its ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sympy

from ....models.base import names_in
from ....models.functions import Expr, Larger, symbol
from ....models.kinetic.model import KineticModel
from ....models.state import TIME, Local, Mean, Pair, at_state, local, partner, swapped
from ...kernels.expressions import derivative
from ...kernels.lanes import Real
from ..weak_second_order import through_averages
from .dual import Dual, Scalar
from .pattern import Pattern, Sees

SHARE = symbol("share of a particle in an average")

Evaluate = Callable[[Expr], Real]


class Reference(NamedTuple):
    """The symbols of one component's mean and covariance, in the order of `Belief`."""

    x: Expr
    v: Expr
    xx: Expr
    xv: Expr
    vv: Expr


def references(model: KineticModel, end: str) -> list[Reference]:
    return [
        Reference(*(local(f"{name} {axis} at the {end}") for name in Reference._fields))
        for axis in range(model.dim)
    ]


def clock(pattern: Pattern, end: str) -> Expr:
    return (local if pattern.own_times else symbol)(f"time at the {end}")


def of_guide(name: str) -> Expr:
    return symbol(f"guide's {name}")


@dataclass(frozen=True)
class Formula:
    value: Expr
    slopes: dict[int, Expr]

    @property
    def expressions(self) -> list[Expr]:
        return [self.value, *self.slopes.values()]

    @property
    def varies(self) -> bool:
        """Whether it depends on any particle's state."""
        return self.value.has(Local)

    def at(self, evaluate: Evaluate) -> Dual:
        def scalar(expression: Expr) -> Scalar:
            return float(expression) if expression.is_number else evaluate(expression)

        return Dual(scalar(self.value), {key: scalar(s) for key, s in self.slopes.items()})


class Coefficients(NamedTuple):
    """Of one component. The drift and the variance a² are expectations about the reference."""

    on_x: Formula
    on_v: Formula
    drift: Formula
    variance: Formula
    end_drift: Formula
    end_variance: Formula

    @property
    def at_start(self) -> list[Expr]:
        return [expression for formula in self[:4] for expression in formula.expressions]

    @property
    def at_end(self) -> list[Expr]:
        return [expression for formula in self[4:] for expression in formula.expressions]


def coefficients(pattern: Pattern) -> tuple[list[Coefficients], list[Coefficients]]:
    """By component: with slopes in the free parameters, and at the guide's parameters."""
    model = pattern.model
    guides = {symbol(name): of_guide(name) for name in pattern.free}

    def with_slopes(entry: Expr) -> Formula:
        used = [(k, name) for k, name in enumerate(pattern.free) if name in names_in(entry)]
        return Formula(entry, {k: derivative(entry, symbol(name)) for k, name in used})

    entries = [_entries(pattern, axis) for axis in range(model.dim)]
    return (
        [Coefficients(*map(with_slopes, own)) for own in entries],
        [Coefficients(*(Formula(entry.xreplace(guides), {}) for entry in own)) for own in entries],
    )


def _entries(pattern: Pattern, axis: int) -> list[Expr]:
    model = pattern.model
    b, variance = model.b[axis], model.a[axis] ** 2
    slopes = [
        derivative(b, own) + SHARE * through_averages(b, own, model)
        for own in (model.x[axis], model.v[axis])
    ]
    entries = []
    for end in ("start", "end"):
        places = references(model, end)
        doubts = _doubts(pattern, places, at_start=end == "start")
        expected = _expectation(variance, doubts)
        # A second-order term must not take a variance to zero.
        expected = variance if expected == variance else Larger(expected, variance / 2)
        means = [place.x for place in places] + [place.v for place in places]
        state = {**dict(zip(model.state, means, strict=True)), TIME: clock(pattern, end)}
        entries += at_state([*slopes, _expectation(b, doubts), expected], state)
        slopes = []
    return entries


Doubt = tuple[Expr, Expr, Expr]
"""Two variables, and the weight of the second derivative in them."""


def _doubts(pattern: Pattern, places: Sequence[Reference], *, at_start: bool) -> list[Doubt]:
    model, just_seen = pattern.model, at_start and not pattern.ragged
    if just_seen and pattern.sees is Sees.STATE:
        return []
    own = list(zip(model.x, model.v, places, strict=True))
    doubts = [(v, v, place.vv / 2) for _, v, place in own]
    # A position's variance is two orders smaller in the step: not worth an O(N²) loop's time.
    in_pairs = sympy.Tuple(*model.law).has(Pair)
    if in_pairs or (just_seen and pattern.sees is Sees.POSITIONS):
        return doubts
    return doubts + [d for x, v, place in own for d in ((x, x, place.xx / 2), (x, v, place.xv))]


def _expectation(entry: Expr, doubts: Sequence[Doubt]) -> Expr:
    """To second order in independent errors of all particles. This holds the Itô terms."""

    def blurred(summand: Expr, doubts: Sequence[Doubt]) -> Expr:
        return summand + sum(weight * derivative(summand, one, two) for one, two, weight in doubts)

    theirs = [(partner(one), partner(two), swapped(weight)) for one, two, weight in doubts]
    averaged = entry.replace(Mean, lambda summand: Mean(blurred(summand, doubts)))
    averaged = averaged.replace(Pair, lambda summand: Pair(blurred(summand, theirs)))
    return averaged + (blurred(entry, doubts) - entry)
