"""The kernel: one pass of the filter, with the gradient and the expected information.

Two filters run side by side. The guide, at fixed parameters, supplies the states about which each
step is linearised, and stands in for unseen particles in the mean field. It has seen only the past,
so the other filter's score is a martingale. That one carries the derivatives.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

import sympy

from ....models.functions import Expr, symbol
from ....models.state import Average, Local, local
from ...kernels.compiler import kernel
from ...kernels.crowd import Crowd, Snapshot
from ...kernels.expressions import Evaluator
from ...kernels.flow import Array, Scratch, Variable, loop, when
from ...kernels.lanes import Index, Real, where
from .belief import ZERO, Belief
from .coefficients import (
    SHARE,
    Coefficients,
    Evaluate,
    clock,
    coefficients,
    of_guide,
    references,
)
from .dual import Dual, Shape, Shelf, choose
from .pattern import FIRST_VARIANCE, NOISE_VARIANCE, SPACING, Pattern, Sees, first_means
from .score import Record, Score
from .tracks import sighting
from .transition import Transition, transition

_STAGE = local("stage of a track")
# A track is young until its velocity has been measured. An empty slot's stage is NaN.
_YOUNG, _MATURE = 0.0, 1.0
# A first velocity's influence dies away, and would end among the slow subnormal numbers.
_FORGOTTEN = 1e-120
# A sighting also tells how strong the last step's noise was, if that depends on the velocity. By
# the third moments of the steady filter, the velocity's variance follows this share of the news.
_HINDSIGHT = 0.945


class _Data(NamedTuple):
    """One group's arrays."""

    values: Array
    ahead: Array
    own_times: Array
    times: Array
    steps: Array


@kernel
def run_filter(
    pattern: Pattern,
    /,
    values: Array,
    ahead: Array,
    own_times: Array,
    times: Array,
    steps: Array,
    constants: Array,
    guides: Array,
    spread: Index,
    sums: Array,
    block: Index,
    innovations: Array,
    scores: Array,
) -> None:
    """`constants` and `guides` are (group, name, lane). See `Score` and `Record` for the rest."""
    with ExitStack() as memory:
        sweep = _Sweep(pattern, values.shape[2], spread, memory)
        for group in loop(values.shape[0]):
            data = _Data(*(a.part(group) for a in (values, ahead, own_times)), times, steps)
            score = Score(len(pattern.free), Record(block, innovations, scores))
            sweep.begin(constants.part(group), guides.part(group))
            for frame in loop(values.shape[1] - 1):
                if pattern.ragged:
                    sweep.call_the_roll(data, frame)
                else:
                    with when(1 - frame > 0):
                        sweep.call_the_roll(data, frame)
                sweep.advance(data, frame, score)
            score.write(sums.part(group))


class _Track:
    """One of the two filters: its parameters, formulas and beliefs."""

    def __init__(self, pattern: Pattern, formulas: Sequence[Coefficients], beliefs: Shelf) -> None:
        self._pattern, self.formulas, self._beliefs = pattern, formulas, beliefs
        self.numbers: dict[str, Dual] = {}
        fading = FIRST_VARIANCE, *first_means(pattern.model)
        self._fading = {k for k, name in enumerate(pattern.free) if name in fading}

    @property
    def noise_variance(self) -> Dual:
        noisy = self._pattern.sees is Sees.NOISY_POSITIONS
        return self.numbers[NOISE_VARIANCE] if noisy else ZERO

    def get(self, row: Index, axis: int) -> Belief:
        return Belief(*self._beliefs.get(row, axis))

    def put(self, row: Index, axis: int, belief: Iterable[Dual]) -> None:
        def flushed(number: Dual) -> Dual:
            fading = {k: Real.of(s) for k, s in number.slopes.items() if k in self._fading}
            kept = {k: where(abs(s) < _FORGOTTEN, 0.0, s) for k, s in fading.items()}
            return Dual(number.value, {**number.slopes, **kept})

        self._beliefs.put(row, axis, map(flushed, belief))

    def newborn(self, cell: Array, axis: int) -> Belief:
        """The likelihood is conditional on a track's first sighting."""
        model = self._pattern.model
        if self._pattern.sees is Sees.STATE:
            return Belief(Dual(cell[axis]), Dual(cell[model.dim + axis]))
        mean, variance = self.numbers[first_means(model)[axis]], self.numbers[FIRST_VARIANCE]
        return Belief(Dual(cell[axis]), mean, self.noise_variance, ZERO, variance)


class _Sweep:
    """The working memory of a pass, and its steps."""

    def __init__(self, pattern: Pattern, rows: Index, spread: Index, memory: ExitStack) -> None:
        def shelf(shapes: Sequence[Sequence[Shape]]) -> Shelf:
            return memory.enter_context(Shelf(rows, shapes))

        self._pattern, self._axes = pattern, range(pattern.model.dim)
        self._crowd = Crowd(rows, spread, pattern.masked, memory.enter_context(Scratch(rows)))
        main, guide = coefficients(pattern)
        shapes = [_belief_shapes(pattern, main[axis], axis) for axis in self._axes]
        plain = [[None if shape is None else () for shape in own] for own in shapes]
        self._main = _Track(pattern, main, shelf(shapes))
        self._guide = _Track(pattern, guide, shelf(plain))
        self._ends = shelf([[()] * len(Belief._fields)] * len(shapes))
        self._transitions = shelf([[()] * len(Transition._fields)] * len(shapes))
        self._foreseen_variances = shelf([[()]] * len(shapes))
        self._stage, self._share = self._crowd.scratch.column(), Variable()
        self._shared: dict[Expr, Real] = {}
        slopes = sympy.Tuple(*(formula.value for own in main for formula in own[:2]))
        self._varying_slopes = slopes.has(Local, Average)

    def begin(self, constants: Array, guides: Array) -> None:
        free = self._pattern.free
        for k, name in enumerate(self._pattern.names):
            value, guide = constants[k], guides[k]
            self._main.numbers[name] = Dual(value, {free.index(name): 1.0} if name in free else {})
            self._guide.numbers[name] = Dual(guide)
            self._shared |= {symbol(name): value, of_guide(name): guide}
        for row in loop(self._crowd.rows):
            self._stage[row] = math.nan

    def call_the_roll(self, data: _Data, frame: Index) -> None:
        """Start the tracks that are first seen in this frame, and drop those that end in it."""
        count, first_stage = Variable(), _MATURE if self._pattern.sees is Sees.STATE else _YOUNG
        for row in loop(self._crowd.rows):
            cell, ahead = data.values.part(frame, row), data.ahead.part(frame, row)
            goes_on, stage = ahead[0].is_number(), self._stage[row]
            born = goes_on & sighting(cell, self._pattern.observed) & ~stage.is_number()
            stage = self._stage[row] = where(born, first_stage, where(goes_on, stage, math.nan))
            count.value += where(stage.is_number(), 1.0, 0.0)
            with when(born.any()):
                for axis in self._axes:
                    guide = self._informed(self._guide.newborn(cell, axis), ahead[axis])
                    beliefs = (self._main, self._main.newborn(cell, axis)), (self._guide, guide)
                    for track, belief in beliefs:
                        track.put(row, axis, belief.where(born, track.get(row, axis)))
        self._share.value = 1.0 / self._crowd.total(count.value)

    def _informed(self, newborn: Belief, speed: Real) -> Belief:
        """The guide looks ahead once: with no past, it has no other velocity to linearise about."""
        if self._pattern.sees is Sees.STATE:
            return newborn
        spacing = self._guide.numbers[SPACING].real
        error = 2.0 * newborn.xx.real / (spacing * spacing)
        weight = where(error > 0.0, newborn.vv.real / (newborn.vv.real + error), 1.0)
        return newborn._replace(v=newborn.v + (Dual(speed) - newborn.v) * weight)

    def advance(self, data: _Data, frame: Index, score: Score) -> None:
        """From this frame to the next."""
        pattern, main, guide = self._pattern, self._main, self._guide
        clocks = clock(pattern, "start"), clock(pattern, "end")
        shared = {**self._shared, SHARE: self._share.value}
        if not pattern.own_times:
            shared |= {name: data.times[frame + k] for k, name in enumerate(clocks)}
        common = not (self._varying_slopes or pattern.own_times)

        def read(row: Index) -> dict[Expr, Real]:
            own = self._references(row)
            if pattern.own_times:
                own |= {name: data.own_times[frame + k, row, 0] for k, name in enumerate(clocks)}
            return own

        def step(value: Evaluate) -> Real:
            return value(clocks[1] - clocks[0]) if pattern.own_times else data.steps[frame]

        @cache
        def shared_transition(track: _Track) -> Transition:
            value = Evaluator(shared)
            return transition(*self._slopes(track.formulas[0], value, step(value)), step(value))

        hoisted = {track: shared_transition(track) for track in (main, guide) if common}
        formulas = [*main.formulas, *guide.formulas]
        at_start = [expression for own in formulas for expression in own.at_start]
        snapshot = Snapshot(self._crowd, shared, read, _STAGE)
        for row, value in snapshot.rows(at_start):
            for axis in self._axes:
                self._foresee(row, axis, value, step(value), hoisted.get(guide))
        at_end = [expression for own in formulas for expression in own.at_end]
        for row, value in snapshot.rows(at_start + at_end):
            cell, stage = data.values.part(frame + 1, row), self._stage[row]
            seen = sighting(cell, pattern.observed) & stage.is_number()
            for axis in self._axes:
                observed = cell[axis], None
                if pattern.sees is Sees.STATE:
                    observed = cell[axis], cell[pattern.model.dim + axis]
                kept = None if common else Transition(*self._transitions.get(row, axis))
                factor = self._hindsight(row, axis, value)
                for track, known in ((guide, hoisted.get(guide, kept)), (main, hoisted.get(main))):
                    belief = track.get(row, axis)
                    belief = belief if factor is None else belief.widened(factor)
                    before = self._predict(track, belief, axis, value, step(value), known)
                    after, innovations = before.updated(*observed, track.noise_variance)
                    track.put(row, axis, after.where(seen, before) if pattern.ragged else after)
                    for k, innovation in enumerate(innovations if track is main else ()):
                        place = frame + 1, row, k * pattern.model.dim + axis
                        friction = -guide.formulas[axis].on_v.at(value).real
                        score.add(innovation, friction, seen if pattern.masked else None, place)
            self._stage[row] = where(seen, _MATURE, stage)

    def _references(self, row: Index) -> dict[Expr, Real]:
        model, stage = self._pattern.model, self._stage[row]
        own = {_STAGE: stage}
        pairs = zip(references(model, "start"), references(model, "end"), strict=True)
        for axis, (start, end) in enumerate(pairs):
            belief = self._guide.get(row, axis)
            # A young track's variance is that of the population, too wide for a Taylor series.
            belief = belief.where(stage > _YOUNG, Belief(belief.x, belief.v))
            numbers = zip((*start, *end), (*belief, *self._ends.get(row, axis)), strict=True)
            own |= {name: number.real for name, number in numbers}
        return own

    def _slopes(self, formulas: Coefficients, value: Evaluate, step: Real) -> tuple[Dual, Dual]:
        on_x, on_v = formulas.on_x.at(value), formulas.on_v.at(value)
        if not self._varying_slopes:
            return on_x, on_v
        # Near a kink a tangent would explode within the step. What is cut off joins the force.
        rate = 1.0 / step
        return (
            choose(on_x.real > rate * rate, rate * rate, on_x) if formulas.on_x.value else on_x,
            choose(on_v.real > rate, rate, on_v) if formulas.on_v.value else on_v,
        )

    def _foresee(
        self, row: Index, axis: int, value: Evaluate, step: Real, known: Transition | None
    ) -> None:
        """The reference at the end of the step: the guide's forecast under a constant force."""
        formulas, place = self._guide.formulas[axis], references(self._pattern.model, "start")[axis]
        on_x, on_v = self._slopes(formulas, value, step)
        moves = known or transition(on_x, on_v, step)
        start = Belief(*(Dual(value(name)) for name in place))
        force = formulas.drift.at(value) - on_v * start.v
        end = start.predicted(moves, start.x, force, ZERO, formulas.variance.at(value))
        self._ends.put(row, axis, end)
        if known is None:
            self._transitions.put(row, axis, moves)

    def _hindsight(self, row: Index, axis: int, value: Evaluate) -> Real | None:
        """The factor on the velocity's variance, from a² as now known over a² as foreseen."""
        model, formulas = self._pattern.model, self._guide.formulas[axis]
        if self._pattern.sees is Sees.STATE or not model.a[axis].has(*model.v):
            return None
        (foreseen,) = self._foreseen_variances.get(row, axis)
        self._foreseen_variances.put(row, axis, [formulas.end_variance.at(value)])
        news = formulas.variance.at(value).real / foreseen.real - 1.0
        return where(self._stage[row] > _YOUNG, 1.0 + _HINDSIGHT * news, 1.0)

    def _predict(
        self,
        track: _Track,
        belief: Belief,
        axis: int,
        value: Evaluate,
        step: Real,
        known: Transition | None,
    ) -> Belief:
        """What the tangent leaves of the drift is a force that is linear in time."""
        formulas, model = track.formulas[axis], self._pattern.model
        start, end = (references(model, name)[axis] for name in ("start", "end"))
        drift, variance, end_drift, end_variance = (formula.at(value) for formula in formulas[2:])
        on_x, on_v = self._slopes(formulas, value, step)
        force = drift - on_v * value(start.v)
        rise = end_drift - drift - on_x * value(end.x - start.x) - on_v * value(end.v - start.v)
        if not model.has_constant_diffusion:
            variance = (variance + end_variance) * 0.5
        moves = known or transition(on_x, on_v, step)
        return belief.predicted(moves, Dual(value(start.x)), force, rise, variance)


def _belief_shapes(pattern: Pattern, formulas: Coefficients, axis: int) -> list[Shape]:
    """Without gaps, what has just been seen exactly has no variance and no slopes."""
    others = set(first_means(pattern.model)) - {first_means(pattern.model)[axis]}
    mean = tuple(k for k, name in enumerate(pattern.free) if name not in others)
    shaping = formulas.on_x, formulas.on_v, formulas.variance, formulas.end_variance
    spread = tuple(
        k
        for k, name in enumerate(pattern.free)
        if name in (NOISE_VARIANCE, FIRST_VARIANCE) or any(k in each.slopes for each in shaping)
    )
    if pattern.ragged or pattern.sees is Sees.NOISY_POSITIONS:
        return [mean, mean, spread, spread, spread]
    return (
        [(), (), None, None, None] if pattern.sees is Sees.STATE else [(), mean, None, None, spread]
    )
