"""The two steps of a Kalman filter, for one component of one particle."""

from __future__ import annotations

from typing import NamedTuple

from ...kernels.lanes import Mask, Real
from .dual import Dual, choose
from .transition import Transition

ZERO = Dual(0.0)


class Innovation(NamedTuple):
    error: Dual
    variance: Dual


class Belief(NamedTuple):
    """The mean and covariance of (x, v), given the observations so far."""

    x: Dual
    v: Dual
    xx: Dual = ZERO
    xv: Dual = ZERO
    vv: Dual = ZERO

    def predicted(
        self, step: Transition, origin: Dual, force: Dual, rise: Dual, variance: Dual
    ) -> Belief:
        """With x measured from `origin`, under a force that grows by `rise` over the step."""
        offset = self.x - origin
        x = step.xx * offset + step.xv * self.v + step.x_force * force + step.x_ramp * rise
        v = step.vx * offset + step.vv * self.v + step.xv * force + step.v_ramp * rise
        # The rows of (flow · covariance).
        upper = step.xx * self.xx + step.xv * self.xv, step.xx * self.xv + step.xv * self.vv
        lower = step.vx * self.xx + step.vv * self.xv, step.vx * self.xv + step.vv * self.vv
        return Belief(
            x + origin,
            v,
            variance * step.noise_xx + upper[0] * step.xx + upper[1] * step.xv,
            variance * step.noise_xv + upper[0] * step.vx + upper[1] * step.vv,
            variance * step.noise_vv + lower[0] * step.vx + lower[1] * step.vv,
        )

    def updated(
        self, x: Real, v: Real | None, noise_variance: Dual
    ) -> tuple[Belief, list[Innovation]]:
        """After seeing the position, and then the velocity if it is given."""
        first = Innovation(Dual(x) - self.x, self.xx + noise_variance)
        precision = first.variance.reciprocal()
        gain, doubt = self.xv * precision, noise_variance * precision
        after = Belief(
            Dual(x) - doubt * first.error,
            self.v + gain * first.error,
            doubt * self.xx,
            doubt * self.xv,
            self.vv - gain * self.xv,
        )
        if v is None:
            return after, [first]
        return Belief(Dual(x), Dual(v)), [first, Innovation(Dual(v) - after.v, after.vv)]

    def widened(self, factor: Real) -> Belief:
        """With the velocity's variance multiplied, at the same correlation."""
        return self._replace(xv=self.xv * factor.sqrt(), vv=self.vv * factor)

    def where(self, condition: Mask, otherwise: Belief) -> Belief:
        return Belief(*(choose(condition, *pair) for pair in zip(self, otherwise, strict=True)))
