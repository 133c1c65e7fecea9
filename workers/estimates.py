"""What an estimator returns, and what it claims about itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]


class Status(IntEnum):
    """How one fit ended. The codes are stored, so they never change; 0 means not yet run."""

    OK = 1
    DIVERGED = 2
    SINGULAR = 3
    NOT_CONVERGED = 4
    AT_BOUND = 5
    ZERO_DIFFUSION = 6
    ERROR = 7

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True)
class Estimates:
    """One estimator's results on a run of replications, which is every array's first axis."""

    parameters: tuple[str, ...]
    estimate: Floats
    covariance: Floats
    status: NDArray[np.uint8]
    interval: Floats | None = None
    """The estimator's own 95% limits, (replication, parameter, 2), if not estimate ± z·error."""
    messages: dict[int, str] = field(default_factory=dict)
    """Why a replication has the status `ERROR`, by its position on the first axis."""

    @property
    def std_error(self) -> Floats:
        return np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))

    def failing(self, which: NDArray[np.bool_], status: Status) -> Estimates:
        """With the chosen replications' numbers erased and their status changed."""
        if not which.any():
            return self

        def erased(values: Floats) -> Floats:
            return np.where(which.reshape(-1, *[1] * (values.ndim - 1)), np.nan, values)

        return Estimates(
            self.parameters,
            erased(self.estimate),
            erased(self.covariance),
            np.where(which, np.uint8(status), self.status),
            None if self.interval is None else erased(self.interval),
            {position: text for position, text in self.messages.items() if not which[position]},
        )

    @staticmethod
    def join(parts: Sequence[Estimates]) -> Estimates:
        """Consecutive runs of replications as one."""
        offsets = np.cumsum([0, *(len(part.status) for part in parts[:-1])]).tolist()
        intervals = [
            np.full((*part.estimate.shape, 2), np.nan) if part.interval is None else part.interval
            for part in parts
        ]
        return Estimates(
            parts[0].parameters,
            np.concatenate([part.estimate for part in parts]),
            np.concatenate([part.covariance for part in parts]),
            np.concatenate([part.status for part in parts]),
            np.concatenate(intervals) if any(p.interval is not None for p in parts) else None,
            {
                offset + position: text
                for offset, part in zip(offsets, parts, strict=True)
                for position, text in part.messages.items()
            },
        )


@dataclass(frozen=True)
class Limit:
    """The limit law of one parameter's estimate at one point: normal, centred on the truth."""

    variance: float
    relative_error: float = 0.0
    """The standard error of `variance` over `variance`, where it comes from a simulation."""
    factor: float | None = None
    """The named constant that `variance` is proportional to, such as 9/4."""
    bias_cause: str = ""
    """The likely reason if the estimate proves biased, such as "NΔ = 10 is not small"."""
    variance_cause: str = ""
    """The likely reason if the variance misses its limit, such as "N = 20 is small"."""
