"""Slow-fast models on an observed series."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np
import sympy

from ...models.base import Model
from ...models.functions import Expr, symbol
from ...models.slow_fast.model import DELTA, EPSILON, SlowFastModel
from ...storage.tracks import Series, Tracks
from ..estimates import Estimates, Floats
from ..estimator import Estimator
from ..observations import Paths
from ..observer import CAUTION, FAILS, OK, Evidence, Finding, Observer
from ..optimiser import neutral_starts
from ..packing import Timeline, one_clock, side_by_side
from ..point import Problem
from .likelihood import SlowFastLikelihood
from .regression import is_correlated
from .sums import longest_step
from .system import Formulas

# If y keeps less correlation than this over a step, halving the frames no longer shows the bias.
_LEAST_MEMORY = 0.5


class SlowFastObserver(Observer):
    def wanted(self, model: Model, *, any_size: bool) -> Series:
        return Series(tuple(model.variables))

    def default_estimators(self, tracks: Tracks) -> tuple[str, ...]:
        return ("mle",)

    def examine(self, estimator: Estimator, problem: Problem, tracks: Tracks) -> Evidence | None:
        if not isinstance(estimator, SlowFastLikelihood):
            return None
        paths = side_by_side(tracks, one_clock(tracks, timed=problem.model.is_timed)).paths
        estimates, names = estimator.fit(problem, paths), problem.parameters
        position = np.where(
            np.isfinite(estimates.estimate), estimates.estimate, neutral_starts(problem)
        )
        values = dict(zip(names, position[0].tolist(), strict=True))
        residuals, information = _steps(problem, values, tracks, quasi=estimator.quasi)
        # The errors are proportional to √ε, which was given and may be wrong.
        excess = np.nanmean(residuals**2) if np.isfinite(residuals).any() else math.nan
        return Evidence(
            estimates,
            values,
            information,
            residuals,
            tuple(x.name for x in cast(SlowFastModel, problem.model).x),
            robust=replace(estimates, covariance=estimates.covariance * excess),
            clusters=int(np.isfinite(residuals[:, 0]).sum()),
            findings=(
                _step_bias(estimator, problem, tracks, paths, estimates),
                _noise_level(problem.known[EPSILON.name], float(excess)),
            ),
        )

    def starts(
        self, problem: Problem, values: Mapping[str, float], tracks: Tracks, timeline: Timeline
    ) -> Floats:
        return tracks.positions[timeline.firsts]


def _steps(
    problem: Problem, values: Mapping[str, float], tracks: Tracks, *, quasi: bool
) -> tuple[Floats, Floats]:
    """Each row's standardised slow step, as `Regression` has it, and the information in all."""
    model, slow = cast(SlowFastModel, problem.model), len(cast(SlowFastModel, problem.model).x)
    epsilon, delta = (problem.known[name] for name in model.scales)
    lags = np.diff(tracks.times)
    whole = np.diff(tracks.frames) == 1 if tracks.frames is not None else None
    rows = np.flatnonzero(lags <= longest_step(tracks.times, delta) if whole is None else whole)
    states = np.vstack([tracks.times[rows], tracks.positions[rows].T])
    lags, changes = lags[rows, None, None], np.diff(tracks.positions, axis=0)[rows, :, None]

    def at(matrix: Expr) -> Floats:
        table = Formulas(model, list(matrix))(states, {**problem.known, **values})
        return table.T.reshape(len(rows), *matrix.shape)

    error, noise = changes[:, :slow] - lags * at(model.slow_drift), at(model.slow_noise)
    if is_correlated(model) and not quasi:
        fast = at(model.fast_noise)
        whitening = _inverse_root(fast @ fast.mT)
        shared = noise @ (whitening @ fast).mT
        surprise = changes[:, slow:] - lags / delta * at(model.fast_drift)
        error -= math.sqrt(epsilon * delta) * shared @ whitening @ surprise
        noise = noise - shared @ whitening @ fast
    whitening = _inverse_root(epsilon * lags * (noise @ noise.mT))
    slopes = whitening @ at(model.slow_drift.jacobian(list(map(symbol, problem.parameters)))) * lags
    residuals = np.full((len(tracks), slow), np.nan)
    residuals[rows + 1] = (whitening @ error)[..., 0]
    slopes = slopes.reshape(-1, len(problem.parameters))
    return residuals, slopes.T @ slopes


def _inverse_root(matrices: Floats) -> Floats:
    """Not finite where a matrix is singular."""
    if matrices.shape[-1] == 1:
        return matrices**-0.5
    sizes, axes = np.linalg.eigh(np.nan_to_num(matrices))
    return (axes * sizes[:, None] ** -0.5) @ axes.mT


def _step_bias(
    estimator: Estimator, problem: Problem, tracks: Tracks, paths: Paths, estimates: Estimates
) -> Finding:
    """A bias of order Δt is what the estimate moves by when every other frame is left out."""
    model, lags = cast(SlowFastModel, problem.model), np.diff(tracks.times)
    ratio = float(np.median(lags)) / problem.known[DELTA.name]
    y, text = tracks.positions[:, len(model.x) :], f"Δt/δ is {ratio:.2g}"
    memory = np.min(1 - np.mean(np.diff(y, axis=0) ** 2, axis=0) / (2 * y.var(axis=0)))
    matters = is_correlated(model) or sympy.Tuple(*model.slow_drift).has(*model.y)
    if matters and memory < _LEAST_MEMORY:
        text += (
            ": the step is too coarse to follow the fast process, whose correlation from frame to "
            f"frame is {memory:.2g}. The estimates are biased. Record faster."
        )
        return Finding("step", FAILS, ratio, text)
    shifts = np.abs(estimator.fit(problem, paths.every(2)).estimate - estimates.estimate)
    shift = float(np.fmax.reduce(shifts / estimates.std_error, axis=None, initial=0.0))
    text += f", and at twice the step the estimates move by up to {shift:.2g} standard errors"
    verdict = OK if shift < 0.5 else CAUTION if shift < 1.5 else FAILS
    return Finding(
        "step", verdict, ratio, text + ": their bias is about as large" * (verdict != OK) + "."
    )


def _noise_level(epsilon: float, excess: float) -> Finding:
    text = f"The residuals suggest epsilon = {epsilon * excess:.3g}, and {epsilon:g} was given."
    return Finding("noise", OK, epsilon * excess, text)
