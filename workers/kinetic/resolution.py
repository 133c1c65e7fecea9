"""Whether tracks are fine and exact enough to show a kinetic model."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...storage.tracks import Tracks
from ..observer import CAUTION, FAILS, OK, Finding
from .sums import View
from .weighting import Weighting

# Friction times step, from which on inertia is hard to see, and cannot be seen.
COARSE, OVERDAMPED = 1.0, 3.0
# With fewer relaxation times in all tracks together, the friction's bias passes a quarter of its sd.
_FEW_RELAXATIONS = 30
_MOST_ROWS = 10**6


class Roughness(NamedTuple):
    """Of the second differences of position, which need no model. NaN without enough of them."""

    variance: float
    correlation: float
    """At lag 1: 1/4 for a finely sampled path, −1/2 without inertia, −2/3 for pure error."""


def roughness(tracks: Tracks) -> Roughness:
    rows = slice(_MOST_ROWS)
    lags = np.diff(tracks.times[rows])
    step = tracks.step or np.median(np.abs(lags))
    even = (np.diff(tracks.track[rows]) == 0) & (np.abs(lags / step - 1) < 0.25)
    bends = np.diff(
        np.where(even[:, None], np.diff(tracks.positions[rows], axis=0), np.nan), axis=0
    )
    products = bends[1:] * bends[:-1]
    if not np.isfinite(products).any() or not (variance := float(np.nanmean(bends**2))):
        return Roughness(math.nan, math.nan)
    return Roughness(variance, float(np.nanmean(products)) / variance)


def inertia(friction_step: float, terms: int, tracks: Tracks) -> Finding:
    verdict, text = OK, f"Friction × step is {friction_step:.2g}"
    if friction_step >= OVERDAMPED:
        verdict = FAILS
        text += (
            ": the step is too coarse to see inertia. The velocity is forgotten between frames, so "
            "the data show only ratios such as diffusion over friction. Record faster, or use an "
            "overdamped model."
        )
    elif friction_step >= COARSE:
        verdict = CAUTION
        text += (
            ": the step is too coarse to see inertia well. The velocity is mostly forgotten "
            "between frames, and any smoothing or motion blur would pass for inertia."
        )
    elif 0 < friction_step * terms < _FEW_RELAXATIONS:
        verdict = CAUTION
        text += (
            f", and all tracks together last only {friction_step * terms:.2g} times 1/friction, "
            "so the drift's estimates may be biased. `calibrate` measures that."
        )
    elif friction_step < 0:
        text += ": on average the drift feeds the velocity and does not damp it."
    else:
        text += ", so the step resolves the inertia."
    return Finding("step", verdict, friction_step, text)


def noise_level(noise: float | None, tracks: Tracks) -> Finding:
    """`noise` is None if the estimator takes positions to be exact."""
    variance, correlation = roughness(tracks)
    if noise is None:
        text = "This estimator takes the positions to be exact."
        # A finely sampled path gives 0.25, with a Monte Carlo error of about 1/√rows.
        if not correlation < 0.15 - 3 / math.sqrt(len(tracks)):
            return Finding("noise", OK, 0.0, text)
        text += (
            f" But their second differences have a correlation of {correlation:.2f}, not 0.25: "
            "a sign of position error or of a coarse step. 'noisy-likelihood' allows for both."
        )
        return Finding("noise", CAUTION, 0.0, text)
    text = f"The position error is {noise:.3g} {tracks.length_unit or ''}".rstrip()
    if noise and variance > 0:
        share = min(6 * noise**2 / variance, 1.0)
        text += f", or {share:.0%} of the variance of the second differences"
    return Finding("noise", OK, noise, text + ".")


def contrast_bias(friction_step: float, terms: int, weighting: Weighting) -> Finding:
    """The leading term: within a step, friction takes back a part of each kick."""
    lost = abs(friction_step) * (3 / 4 if weighting.view is View.PARTIAL else 1 / 2)
    size = lost * math.sqrt(4 * terms / weighting.factor)
    text = f"This contrast's bias of order Δ is about {size:.2g} standard errors of the diffusion."
    # Half a standard error takes a 95% interval to 92%, and a whole one to 83%.
    verdict = OK if size < 0.5 else CAUTION if size < 1 else FAILS
    remedy = " The likelihood estimators do not have it." * (verdict != OK)
    return Finding("bias", verdict, size, text + remedy)
