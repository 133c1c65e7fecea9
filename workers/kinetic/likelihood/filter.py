"""A Kalman filter over all the particles of a group, at one set of parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...kernels.flow import Array
from ...kernels.lanes import Index, Real, where
from .belief import ZERO, Belief
from .coefficients import Coefficients, Evaluate, references
from .dual import Dual, Shape, Shelf, choose
from .pattern import FIRST_VARIANCE, NOISE_VARIANCE, Pattern, Sees, first_means
from .transition import Transition, transition

# A first velocity's influence dies away, and would end among the slow subnormal numbers.
_FORGOTTEN = 1e-120


@dataclass(eq=False)
class Filter:
    pattern: Pattern
    formulas: Sequence[Coefficients]
    """By component."""
    beliefs: Shelf
    numbers: dict[str, Dual] = field(default_factory=dict)
    """The value of each of the pattern's names."""

    @property
    def noise_variance(self) -> Dual:
        return self.numbers[NOISE_VARIANCE] if self.pattern.sees is Sees.NOISY_POSITIONS else ZERO

    def get(self, row: Index, axis: int) -> Belief:
        return Belief(*self.beliefs.get(row, axis))

    def put(self, row: Index, axis: int, belief: Belief) -> None:
        fading = FIRST_VARIANCE, *first_means(self.pattern.model)

        def flushed(number: Dual) -> Dual:
            slopes = dict(number.slopes)
            for k, slope in number.slopes.items():
                if self.pattern.free[k] in fading:
                    slopes[k] = where(abs(Real.of(slope)) < _FORGOTTEN, 0.0, slope)
            return Dual(number.value, slopes)

        self.beliefs.put(row, axis, map(flushed, belief))

    def newborn(self, cell: Array, axis: int) -> Belief:
        """The likelihood is conditional on a track's first sighting."""
        model = self.pattern.model
        if self.pattern.sees is Sees.STATE:
            return Belief(Dual(cell[axis]), Dual(cell[model.dim + axis]))
        mean, variance = self.numbers[first_means(model)[axis]], self.numbers[FIRST_VARIANCE]
        return Belief(Dual(cell[axis]), mean, self.noise_variance, ZERO, variance)

    def transition(self, axis: int, value: Evaluate, step: Real) -> Transition:
        return transition(*self._slopes(axis, value, step), step)

    def foreseen(self, axis: int, value: Evaluate, step: Real, moves: Transition) -> Belief:
        """The reference at the step's end, from that at its start, under a constant force."""
        formulas, place = self.formulas[axis], references(self.pattern.model, "start")[axis]
        start = Belief(*(Dual(value(name)) for name in place))
        force = formulas.drift.at(value) - self._slopes(axis, value, step)[1] * start.v
        return start.predicted(moves, start.x, force, ZERO, formulas.variance.at(value))

    def predicted(
        self, belief: Belief, axis: int, value: Evaluate, step: Real, moves: Transition
    ) -> Belief:
        """What the tangent leaves of the drift acts as a force that is linear in time."""
        model = self.pattern.model
        start, end = (references(model, name)[axis] for name in ("start", "end"))
        drift, variance, end_drift, end_variance = (f.at(value) for f in self.formulas[axis][2:])
        on_x, on_v = self._slopes(axis, value, step)
        force = drift - on_v * value(start.v)
        rise = end_drift - drift - on_x * value(end.x - start.x) - on_v * value(end.v - start.v)
        if not model.has_constant_diffusion:
            variance = (variance + end_variance) * 0.5
        return belief.predicted(moves, Dual(value(start.x)), force, rise, variance)

    def _slopes(self, axis: int, value: Evaluate, step: Real) -> tuple[Dual, Dual]:
        """Near a kink a tangent would explode within the step, so a varying one is capped."""
        rate, slopes = 1.0 / step, []
        for formula, cap in zip(self.formulas[axis][:2], (rate * rate, rate), strict=True):
            slope = formula.at(value)
            slopes.append(choose(slope.real > cap, cap, slope) if formula.varies else slope)
        return slopes[0], slopes[1]


def belief_shapes(pattern: Pattern, formulas: Coefficients, axis: int) -> list[Shape]:
    """If every step ends in a sighting, what is seen exactly has no variance and no slopes."""
    others = set(first_means(pattern.model)) - {first_means(pattern.model)[axis]}
    mean = tuple(k for k, name in enumerate(pattern.free) if name not in others)
    shaping = formulas.on_x, formulas.on_v, formulas.variance, formulas.end_variance
    spread = tuple(
        k
        for k, name in enumerate(pattern.free)
        if name in (NOISE_VARIANCE, FIRST_VARIANCE) or any(k in each.slopes for each in shaping)
    )
    if pattern.coasts or pattern.sees is Sees.NOISY_POSITIONS:
        return [mean, mean, spread, spread, spread]
    if pattern.sees is Sees.POSITIONS:
        return [(), mean, None, None, spread]
    return [(), (), None, None, None]
