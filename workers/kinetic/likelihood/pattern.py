"""What shapes the filter's code, and the names of the numbers that it takes."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from ....models.kinetic.model import KineticModel

NOISE_VARIANCE = "variance of the position error"
FIRST_VARIANCE = "variance of a first velocity"
SPACING = "usual time between sightings"


class Sees(Enum):
    STATE = "positions and velocities"
    POSITIONS = "exact positions"
    NOISY_POSITIONS = "positions with error"


def first_means(model: KineticModel) -> tuple[str, ...]:
    return tuple(f"mean of a first velocity {axis}" for axis in range(model.dim))


@dataclass(frozen=True)
class Pattern:
    model: KineticModel
    sees: Sees
    free: tuple[str, ...]
    """The names that are estimated, in the order of the gradient."""
    ragged: bool
    """Whether a track can start late, end early or go unseen."""
    padded: bool
    own_times: bool
    subdivided: bool = False
    """Whether the step between two frames can be taken in several parts."""

    @property
    def coasts(self) -> bool:
        """Whether a step can end without a sighting."""
        return self.ragged or self.subdivided

    @property
    def masked(self) -> bool:
        return self.coasts or self.padded

    @property
    def names(self) -> tuple[str, ...]:
        """Every number that the filter takes."""
        own = NOISE_VARIANCE, FIRST_VARIANCE, *first_means(self.model), SPACING
        return (*self.model.parameters, *own)

    @property
    def observed(self) -> int:
        """How many variables of a path it reads."""
        return self.model.dim * (2 if self.sees is Sees.STATE else 1)
