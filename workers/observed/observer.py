"""What a fit of observed tracks needs from a family of models."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from ...models.base import Model
from ...storage.tracks import Particles, Series, Tracks
from ..estimates import Estimates, Floats
from ..estimator import Estimator
from ..point import Problem
from .packing import Timeline

OK, CAUTION, FAILS = "ok", "caution", "fails"


class Finding(NamedTuple):
    check: str
    verdict: str
    value: float
    message: str


def verdict_on_bias(size: float) -> str:
    """Half a standard error takes a 95% interval to 92%, and a whole one to 83%."""
    return OK if size < 0.5 else CAUTION if size < 1 else FAILS


@dataclass(frozen=True)
class Evidence:
    """One fit, with all that it takes to judge it."""

    estimates: Estimates
    position: Mapping[str, float]
    """Where the search ended, even if it failed."""
    information: Floats
    """Over the parameters of `estimates`, at `position`."""
    residuals: Floats
    """(row, component): standardised one-step errors, NaN for a row that ends no term."""
    components: tuple[str, ...]
    lag_one: float = 0.0
    """The correlation of successive residuals if the model is right."""
    robust: Estimates | None = None
    """With errors that do not assume the residuals' law."""
    clusters: int = 0
    """The number of independent sums behind `robust`, or 0 if it only rescales the errors."""
    findings: tuple[Finding, ...] = ()
    """The family's own checks."""
    open_ended: str = ""
    """The reason, if far larger values of some parameters would fit as well."""


class Observer(ABC):
    nuisances: ClassVar[tuple[str, ...]] = ()
    """Design values that an estimator may estimate, or take from `Problem.known`."""

    @abstractmethod
    def wanted(self, model: Model, *, any_size: bool) -> Particles | Series:
        """What to read. With `any_size` the data may have another dimension than the model."""

    def adapted(self, problem: Problem, tracks: Tracks) -> Problem:
        """In the dimension and units of the tracks, without terms that cannot act on them."""
        return problem

    @abstractmethod
    def default_estimators(self, tracks: Tracks) -> tuple[str, ...]:
        """The one to use, after any that would do better if their residuals bear them out."""

    @abstractmethod
    def examine(self, estimator: Estimator, problem: Problem, tracks: Tracks) -> Evidence | None:
        """Fit the tracks, or give None for an estimator that has no residuals of its own."""

    @abstractmethod
    def starts(
        self, problem: Problem, values: Mapping[str, float], tracks: Tracks, timeline: Timeline
    ) -> Floats:
        """The state in each piece's first row, as (piece, variable), given the fitted values."""
