"""The negative log-likelihood of some paths, as a function of the parameters."""

from __future__ import annotations

import math
from typing import NamedTuple, cast

import numpy as np

from ....models.kinetic.model import KineticModel
from ...estimates import Floats
from ...layout import LANES, aligned_zeros
from ...linear_algebra import symmetric
from ...observations import Paths
from ...optimiser import Terms, Which
from ...point import Problem
from .pattern import FIRST_VARIANCE, NOISE_VARIANCE, SPACING, Pattern, Sees, first_means
from .score import score_size
from .sweep import sweep
from .tracks import ABSENT, survey

NOISE = "noise"

_NO_RECORD = 0, np.empty((0, 0, 0, LANES)), np.empty((0, 0, 0, LANES))


class Details(NamedTuple):
    """Of one replication."""

    log_likelihood: float
    innovations: Floats
    """(frame, particle, variable), standardised, and NaN where there is no term."""
    scores: Floats
    """(block of frames, particle, parameter): parts of the negative log-likelihood's gradient."""


def estimates_noise(problem: Problem, sees: Sees) -> bool:
    return sees is Sees.NOISY_POSITIONS and NOISE not in problem.known


class Surface:
    """Its parameters are the problem's, then noise², then the law of a track's first velocity."""

    def __init__(self, problem: Problem, sees: Sees, paths: Paths) -> None:
        model, sampling = cast(KineticModel, problem.model), paths.sampling
        self.problem, self.paths, self._layout = problem, paths, sampling.layout
        self.replications = sampling.layout.replications
        self.friction = np.full(self.replications, np.nan)
        """The mean of −∂b/∂v, at the last values tried."""
        self.survey = survey(paths, model.dim, model.dim * (2 if sees is Sees.STATE else 1))
        box = {name: problem.bounds_of(name) for name in problem.parameters}
        if estimates_noise(problem, sees):
            low, high = problem.bounds_of(NOISE)
            box[NOISE_VARIANCE] = max(low, 0.0) ** 2, high**2
        if sees is not Sees.STATE:
            box[FIRST_VARIANCE] = 0.0, math.inf
            box |= dict.fromkeys(first_means(model), (-math.inf, math.inf))
        lower, upper = np.array(list(box.values()), float).T
        self.box, ragged = (lower, upper), self.survey.ragged
        own_times = paths.own_times is not None
        self.pattern = Pattern(
            model, sees, tuple(box), ragged, ragged or sampling.masked, own_times
        )
        names = self.pattern.names
        known = {**problem.known, NOISE_VARIANCE: problem.known.get(NOISE, 0.0) ** 2}
        fixed = [known.get(name, math.nan) for name in names]
        self._constants = np.tile(np.array(fixed, float), (self.replications, 1))
        self._constants[:, names.index(SPACING)] = self.survey.spacing
        self._guides, self._places = self._constants.copy(), [names.index(name) for name in box]
        equal = np.full(sampling.frames - 1, sampling.step)
        self._steps = np.diff(paths.times) if math.isnan(sampling.step) else equal

    def guide(self, position: Floats, which: Which) -> None:
        """Linearise along the states that the filter finds at these parameters."""
        self._guides[which[:, np.newaxis], self._places] = position

    def __call__(self, position: Floats, which: Which) -> Terms:
        totals, size = self._totals(position, which, _NO_RECORD), len(self._places)
        self.friction[which] = totals[:, 1] / totals[:, 0]
        information = symmetric(totals[:, 3 + size :], size)
        return Terms(totals[:, 2], totals[:, 3 : 3 + size], information, information)

    def details(self, position: Floats, block: int) -> Details:
        """For a single replication, with scores added over `block` frames at a time."""
        layout, frames, only = self._layout, self.paths.sampling.frames, np.zeros(1, np.intp)
        innovations = aligned_zeros((1, frames, layout.rows, self.pattern.observed, LANES))
        scores = aligned_zeros((1, -(-frames // block), layout.rows, len(self._places), LANES))
        innovations[:, 0] = np.nan
        self.guide(position, only)
        totals = self._totals(position, only, (block, innovations[0], scores[0]))
        count, _, value = totals[0, :3]
        log_likelihood = float(-value - count * math.log(2 * math.pi) / 2)
        unpacked = layout.unpack(innovations)[0], layout.unpack(scores)[0]
        return Details(log_likelihood, *unpacked)

    def _totals(self, position: Floats, which: Which, record: tuple[int, Floats, Floats]) -> Floats:
        layout, paths = self._layout, self.paths
        self._constants[which[:, np.newaxis], self._places] = position
        constants, guides = layout.to_lanes(self._constants), layout.to_lanes(self._guides)
        sums = layout.new_sums(score_size(len(self._places)))
        for groups in layout.groups_of(which):
            sweep(self.pattern)(
                paths.values[groups],
                self.survey.ahead[groups],
                ABSENT if paths.own_times is None else paths.own_times[groups],
                paths.times,
                self._steps,
                constants[groups],
                guides[groups],
                int(layout.spread),
                sums[groups],
                *record,
            )
        return layout.totals(sums)[which]
