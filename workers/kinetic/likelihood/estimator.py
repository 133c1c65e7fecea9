"""The three likelihood estimators."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import numpy as np
import sympy

from ....models.errors import ModelError
from ....models.kinetic.model import KineticModel
from ....models.state import Average
from ...estimates import Estimates, Limit
from ...estimator import Estimator
from ...identifiability import with_standard_signs
from ...observations import Paths
from ...optimiser import Minimum
from ...point import Point, Problem
from ..limits import limit_laws
from .examination import Examination, examine
from .pattern import Sees
from .reporting import inverse_information, report
from .start import starts
from .surface import NOISE, Surface, estimates_noise


@dataclass(frozen=True, repr=False)
class Likelihood(Estimator):
    """Maximises the Gaussian likelihood of the model, linearised anew over each step.

    It is exact for a linear model without interactions, and otherwise its bias is of order Δ². It
    takes gaps, unequal steps and particles that come and go, and costs a few passes over the path.
    """

    name: str
    sees: Sees
    factor: float | None
    """The limit variance of the diffusion's parameters, in units of Δ/N over their information."""
    purpose: str = ""
    family: str | None = "kinetic"

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint} {self.sees.value}"

    def parameters(self, point: Point) -> tuple[str, ...]:
        return point.problem.parameters + (NOISE,) * estimates_noise(point.problem, self.sees)

    def limits(self, point: Point) -> dict[str, Limit]:
        if self.factor is None or point.design["noise"] or point.design["missing"]:
            return {}
        return limit_laws(point, self.factor)

    def fit(self, problem: Problem, paths: Paths) -> Estimates:
        with np.errstate(all="ignore"):  # What is not finite becomes a status.
            surface, found = self._maximise(problem, paths)
            return report(surface, found, *inverse_information(surface, found))

    def examine(self, problem: Problem, paths: Paths) -> Examination:
        """Fit a single replication, and keep what its diagnostics need."""
        assert paths.sampling.layout.replications == 1
        with np.errstate(all="ignore"):
            return examine(*self._maximise(problem, paths))

    def _maximise(self, problem: Problem, paths: Paths) -> tuple[Surface, Minimum]:
        """Try one start after another on the replications that have no sound minimum yet."""
        self._require_suitable(problem, paths)
        surface = Surface(problem, self.sees, paths)
        candidates, everyone = starts(surface), np.arange(paths.sampling.layout.replications)
        found = surface.minimum(next(candidates), everyone)
        # A user's guesses are always tried, as they may point to another of several minima.
        lost = everyone if problem.start else everyone[~_is_sound(surface, found)]
        while lost.size and (start := next(candidates, None)) is not None:
            if (tried := lost[np.isfinite(start[lost]).all(axis=1)]).size:
                _keep_better(found, surface.minimum(start[tried], tried), tried)
            lost = everyone[~_is_sound(surface, found)]
        size = len(problem.parameters)
        signed = with_standard_signs(problem, found.position[:, :size])
        signs = np.ones_like(found.position)
        signs[:, :size] = np.where(signed == found.position[:, :size], 1.0, -1.0)
        information = found.terms.curvature * signs[:, :, None] * signs[:, None, :]
        terms = found.terms._replace(curvature=information)
        return surface, found._replace(position=found.position * signs, terms=terms)

    def _require_suitable(self, problem: Problem, paths: Paths) -> None:
        model = cast(KineticModel, problem.model)
        if self.sees is Sees.STATE and paths.sampling.variables < 2 * model.dim:
            raise ModelError(
                f"The estimator {self.name!r} needs velocities, and there are only positions. "
                "Use 'noisy-likelihood'."
            )
        if self.sees is Sees.NOISY_POSITIONS and NOISE in model.parameters:
            raise ModelError(
                f"The estimator {self.name!r} calls the position error {NOISE!r}, and so does "
                f"the model a parameter. Rename it in the formula, say to {NOISE}0."
            )
        if paths.own_times is not None and sympy.Tuple(*model.law).has(Average):
            raise ModelError(
                "The model's particles interact, but the tracks are not seen at the same times. "
                "Put them on common frames, or remove mean(...) and pair(...) from the model."
            )


def _is_sound(surface: Surface, found: Minimum) -> np.ndarray:
    return found.converged & ~inverse_information(surface, found)[1]


def _keep_better(found: Minimum, again: Minimum, which: np.ndarray) -> None:
    """Values within 1 of each other are a tie, which goes to a fit that converged."""
    old, new = (
        found.terms.value[which] - found.converged[which],
        again.terms.value - again.converged,
    )
    better = (new < old - 0.01) | (~np.isfinite(old) & np.isfinite(new))
    for kept, other in zip(found.arrays(), again.arrays(), strict=True):
        kept[which[better]] = other[better]


LIKELIHOODS = (
    Likelihood("complete-likelihood", Sees.STATE, 1.0, "Efficient, from positions and velocities"),
    Likelihood("partial-likelihood", Sees.POSITIONS, 2.0, "Efficient, from exact positions alone"),
    Likelihood(
        "noisy-likelihood",
        Sees.NOISY_POSITIONS,
        None,
        "From positions with error, whose sd it estimates as noise",
    ),
)
