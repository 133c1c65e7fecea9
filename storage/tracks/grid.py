"""Recover a regular grid from times that were rounded when they were saved."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from .tracks import Floats, Integers

# Rounding coarser than this share of a step could as well be a different grid.
COARSEST = 0.45


@dataclass(frozen=True)
class Grid:
    frames: Integers
    step: float
    rounded: bool
    synchronous: bool = True


@np.errstate(over="ignore", invalid="ignore")  # wild times just fail to fit
def find_grid(track: Integers, times: Floats, frames: Integers | None = None) -> Grid | None:
    """The grid of times sorted within tracks, if there is one. `frames` may number its points."""
    if frames is not None and np.ptp(frames) and (grid := _numbered_grid(times, frames)):
        return in_strides(track, grid)
    lags = np.diff(times)
    lags = lags[(np.diff(track) == 0) & (lags > 2e-15 * np.abs(times[1:]))]
    if not lags.size:
        return None
    distinct, estimate = np.unique(times), _common_step(lags)
    if grid := _video_grid(distinct, lags) or _fit(distinct, distinct, estimate):
        return replace(grid, frames=grid.frames[np.searchsorted(distinct, times)])
    first = times[np.searchsorted(track, track)]
    if track[-1] and (grid := _fit(times - first, times, estimate, slack=2)):
        return Grid(grid.frames, grid.step, grid.rounded, synchronous=False)
    return None


def in_strides(track: Integers, grid: Grid) -> Grid:
    """Count in fives if only every fifth frame was kept, as the rest are not gaps."""
    stride = int(np.gcd.reduce(np.diff(grid.frames)[np.diff(track) == 0])) or 1
    frames = grid.frames - grid.frames.min()
    synchronous = stride == 1 or not (frames % stride).any()
    if not synchronous:
        frames = frames - frames[np.searchsorted(track, track)]
    return Grid(frames // stride, grid.step * stride, grid.rounded, synchronous)


def impose_grid(times: Floats, step: float) -> Grid | None:
    """The grid of a step that the user gave, if each time is clearly nearest to one point."""
    distinct = np.unique(times)
    position = (times - distinct[0]) / step
    phase = np.angle(np.exp(2j * np.pi * (distinct - distinct[0]) / step).sum()) / (2 * np.pi)
    frames = np.rint(position - phase)
    error = np.abs(position - phase - frames).max()
    if error > 0.3 or frames.max() > 2**53:
        return None
    return Grid((frames - frames.min()).astype(np.int64), step, rounded=bool(error > 1e-9))


def _video_grid(distinct: Floats, lags: Floats) -> Grid | None:
    """At 60 frames per second, 0.02, 0.03, 0.05 would pass for steps of 0.01 with many gaps."""
    if len(lags) < 20 or not 1.4 < lags.max() / lags.min() < 2.1:
        return None
    grid = _numbered_grid(distinct, np.arange(len(distinct)))
    return grid if grid and round(1 / grid.step) in (48, 60, 72, 480, 600, 720) else None


def _common_step(lags: Floats) -> float:
    """The mean of the shortest lags, refined by ever longer ones as their count becomes sure."""
    step = lags[lags < 1.6 * lags.min()].mean()
    for longest in (4, 16, 64):
        counts = np.rint(lags / step)
        sure = counts <= longest
        step = lags[sure].sum() / counts[sure].sum()
    return float(step)


def _numbered_grid(times: Floats, frames: Integers) -> Grid | None:
    estimate = _slope(frames.astype(float), times)
    if estimate > 0:
        for rounded, width in enumerate(_uncertainties(times)):
            for step in _simplest_first(estimate):
                parts = (_thinned(len(times)), slice(None))
                if all(_agree(times[p] - frames[p] * step, width[p]) for p in parts):
                    return Grid(frames, step, bool(rounded))
    return None


def _fit(elapsed: Floats, times: Floats, estimate: float, slack: int = 1) -> Grid | None:
    """The grid of `elapsed`, whose rounding is that of `times`."""
    order = np.argsort(elapsed, kind="stable")
    elapsed = elapsed - elapsed[order[len(order) // 2]]  # the median, as the ends may be wild
    if np.abs(elapsed).max() > 2**52 * estimate:
        return None
    counts = np.concatenate([[0], np.rint(np.diff(elapsed[order]) / estimate).cumsum()])
    estimate = _slope(counts, elapsed[order]) if counts[-1] else estimate

    def fits(step: float, elapsed: Floats, width: Floats) -> bool:
        residuals = elapsed - np.rint(elapsed / step) * step
        return _agree(residuals, np.minimum(slack * width, COARSEST * step))

    few = _thinned(len(times))
    for rounded, width in enumerate(_uncertainties(times)):
        for step in _simplest_first(estimate):
            if fits(step, elapsed[few], width[few]) and fits(step, elapsed, width):
                frames = np.rint(elapsed / step).astype(np.int64)
                return Grid(frames - frames.min(), step, bool(rounded))
    return None


def _thinned(length: int) -> slice:
    return slice(None, None, length // 500 + 1)


def _slope(counts: Floats, times: Floats) -> float:
    centred = counts - counts.mean()
    return float((centred * (times - times.mean())).sum() / (centred * centred).sum())


def _agree(residuals: Floats, width: Floats) -> bool:
    """Whether one offset lies within half a width of every residual."""
    return bool((residuals - width / 2).max() <= (residuals + width / 2).min())


def _simplest_first(estimate: float) -> Iterator[float]:
    """Steps near the estimate whose value or rate has one digit, then two, and so on."""
    for digits in range(1, 18):
        steps = [float(f"{estimate:.{digits}g}"), 1 / float(f"{1 / estimate:.{digits}g}")]
        if digits == 4:
            steps.append(1001 / (1000 * max(1, round(1.001 / estimate))))  # video's 29.97 per s
        near = [step for step in steps if abs(step / estimate - 1) < 0.02]
        yield from sorted(near, key=lambda step: round(abs(step / estimate - 1), 12))


def _uncertainties(times: Floats) -> Iterator[Floats]:
    """For each time, the width of the interval it stands for: if exact, then if rounded."""
    size = np.abs(times)
    typical = np.median(size[_thinned(len(times))])
    exact = 32 * np.spacing(np.maximum(size, typical))
    yield exact

    sample = np.concatenate([times[:200], times[_thinned(len(times))]])
    written = [Decimal(f"{time:.15g}").normalize().as_tuple() for time in sample if time]
    digits = max((len(number.digits) for number in written), default=1)
    last_place = min((int(number.exponent) for number in written), default=0)
    # Files are rounded either to so many decimals or to so many significant digits.
    magnitude = np.floor(np.log10(np.maximum(size, 1e-300)))
    rounding = 10.0 ** np.maximum(magnitude - digits + 1, min(last_place, 0))
    single = digits <= 9 or (size.max() < 1e38 and (sample.astype(np.float32) == sample).all())
    # Single precision, or the drift of a time that was summed step by step.
    drift = 2.4e-7 * size if single and typical < 1e8 else 1e-9 * np.abs(times - times.min())
    yield exact + 1.1 * rounding + drift
