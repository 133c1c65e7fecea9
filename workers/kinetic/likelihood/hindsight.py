"""What a frame's sightings tell a particle about the step before, beyond its own innovation.

They correct the other velocities on which its force depends, and the velocities on which its noise
depends. A filter for each component alone would miss both, and be biased by order Δ. The guide
finds the revisions, and both filters take them at the start of the next step.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import sympy

from ....models.state import Average, Mean, partner
from ...kernels.expressions import or_zero
from ...kernels.lanes import Index, Mask, where
from .belief import Belief
from .coefficients import Evaluate, references
from .dual import Dual, Shelf, choose
from .filter import Filter
from .pattern import Sees
from .transition import Transition

# By the third moments of the steady filter, the velocity's variance follows this share of the
# relative news about a².
_VARIANCE_SHARE = 0.945


class Passage(NamedTuple):
    """One component's step through a filter."""

    start: Belief
    moves: Transition
    predicted: Belief
    updated: Belief


class _Memory(NamedTuple):
    drift: Dual
    """At the step's end, as it would be had the sightings corrected this component alone."""
    x_response: Dual
    v_response: Dual
    """The revision of the state for a unit of news about that drift."""
    xx: Dual
    xv: Dual
    vv: Dual
    """The covariance between this component's error and a like one's, at a unit coupling."""


class Hindsight:
    def __init__(self, guide: Filter, shelf: Callable[[int], Shelf]) -> None:
        model, hidden = guide.pattern.model, guide.pattern.sees is not Sees.STATE
        self._guide, b = guide, model.b[0]
        partners = sympy.Tuple(*b.atoms(Average)).has(*map(partner, model.v))
        coupled = partners or b.has(*model.v[1:]) or sympy.Tuple(*b.atoms(Mean)).has(*model.v)
        self._forces = shelf(len(_Memory._fields)) if hidden and coupled else None
        self._variances = shelf(1) if hidden and model.a[0].has(*model.v) else None

    def revision(
        self, row: Index, axis: int, value: Evaluate, mature: Mask
    ) -> Callable[[Belief], Belief]:
        formulas, shift, factor = self._guide.formulas[axis], None, None
        if self._forces:
            memory = _Memory(*self._forces.get(row, axis))
            news = formulas.drift.at(value) - memory.drift
            shift = [choose(mature, r * news, 0.0) for r in (memory.x_response, memory.v_response)]
        if self._variances:
            news = formulas.variance.at(value).real / self._variances.get(row, axis)[0].real - 1.0
            factor = where(mature, 1.0 + _VARIANCE_SHARE * news, 1.0)

        def revised(belief: Belief) -> Belief:
            if shift is not None:
                belief = belief._replace(x=belief.x + shift[0], v=belief.v + shift[1])
            return belief if factor is None else belief.widened(factor)

        return revised

    def remember(
        self, row: Index, axis: int, value: Evaluate, mature: Mask, seen: Mask, passage: Passage
    ) -> None:
        formulas, (*_, predicted, updated) = self._guide.formulas[axis], passage
        if self._variances:
            self._variances.put(row, axis, [formulas.end_variance.at(value)])
        if not self._forces:
            return
        end = references(self._guide.pattern.model, "end")[axis]
        drift = formulas.end_drift.at(value)
        drift += formulas.on_x.at(value) * (updated.x - value(end.x))
        drift += formulas.on_v.at(value) * (updated.v - value(end.v))
        earlier = [choose(mature, entry, 0.0) for entry in self._forces.get(row, axis)[3:]]
        xx, xv, vv = _coupled(earlier, passage, formulas.variance.at(value))
        precision = (predicted.xx + self._guide.noise_variance).reciprocal()
        gain = choose(seen, predicted.xv * precision, 0.0)
        doubt = choose(seen, self._guide.noise_variance * precision, 1.0)
        # The other's correction is taken to have the gain of this one's.
        per_news = where(seen, or_zero(1.0 / predicted.xv.real), 0.0)
        left = xv - gain * xx
        responses = doubt * xx * per_news, left * per_news
        after = doubt * doubt * xx, doubt * left, vv - gain * (xv + left)
        self._forces.put(row, axis, [drift, *responses, *after])


def _coupled(earlier: list[Dual], passage: Passage, variance: Dual) -> list[Dual]:
    """The covariance at the step's end, when each one's error in velocity is a force on the other.

    That force's covariance with the other's final state is linear in time, but for a parabola.
    """
    start, moves, end, _ = passage
    zero = Dual(0.0)
    carried = Belief(zero, zero, *earlier).predicted(moves, zero, zero, zero, zero)
    with_x = moves.xx * start.xv + moves.xv * start.vv
    with_v = moves.vx * start.xv + moves.vv * start.vv
    forces = (
        (with_x + variance * moves.noise_xv * (1 / 6), end.xv - with_x),
        (with_v, end.vv - with_v),
    )
    on_x = [moves.x_force * force + moves.x_ramp * rise for force, rise in forces]
    on_v = [moves.xv * force + moves.v_ramp * rise for force, rise in forces]
    return [carried.xx + 2.0 * on_x[0], carried.xv + on_x[1] + on_v[0], carried.vv + 2.0 * on_v[1]]
