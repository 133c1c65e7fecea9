"""The time of each row, from times, frame numbers or both, and how to tell the user."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ..errors import DataError
from .columns import Layout
from .grid import Grid, find_grid, impose_grid, in_strides
from .options import ReadOptions
from .table import Column
from .tracks import Floats, Integers


@dataclass(frozen=True)
class Clock:
    times: Floats
    grid: Grid | None
    unit: str | None
    account: str


def frame_clock(
    track: Integers, frames: Floats, options: ReadOptions, stated_rate: float | None
) -> Clock:
    """Times from whole frame numbers. They stay in frames unless a rate or step is known."""
    rate = options.frame_rate or (None if options.step else stated_rate)
    step = 1 / rate if rate else options.step or 1.0
    grid = in_strides(track, Grid(frames.astype(np.int64), step, rounded=False))
    if rate:
        origin = "--frame-rate" if options.frame_rate else "the file's header"
        account = f"step {grid.step:.10g} s, at {rate:g} frames per second (from {origin})."
        return Clock(frames / rate, grid, "s", account)
    if options.step:
        return Clock(frames * step, grid, None, f"step {grid.step:.10g} (from --step).")
    account = (
        f"counted in FRAMES, not seconds (step {grid.step:.0f}), so every rate is per frame. "
        "Give --frame-rate or --step for physical units."
    )
    return Clock(frames, grid, "frame", account)


def time_clock(
    track: Integers, times: Floats, frames: Floats | None, unit: str | None, options: ReadOptions
) -> Clock:
    """Times as given, but with rounding undone if they lie on a grid."""
    grid = find_grid(track, times, None if frames is None else frames.astype(np.int64))
    given = 1 / options.frame_rate if options.frame_rate else options.step
    if given and not (grid and not grid.rounded and np.isclose(grid.step, given, 1e-9, 0)):
        imposed = impose_grid(times, given)
        lags = np.diff(imposed.frames)[np.diff(track) == 0] if imposed else np.empty(0)
        merged = (lags == 0).sum() > (np.diff(times)[np.diff(track) == 0] == 0).sum()
        if merged or not (lags == 1).any():
            found = f"a step of {grid.step:.10g}" if grid else "other steps"
            raise DataError(
                f"The options give a step of {given:.10g}, but the times have {found}. Leave out "
                "--step and --frame-rate, or name a column of frame numbers with --frame."
            )
        grid = imposed
    suffix = f" {unit}" if unit else " (in the data's own unit)"
    if grid is None:
        lags = np.diff(times)[np.diff(track) == 0]
        account = (
            f"irregular, with steps from {lags.min():.6g} to {lags.max():.6g}, median "
            f"{np.median(lags):.6g}{suffix}. If that is only the clock's jitter, give --step."
        )
        return Clock(times, None, unit, account)

    account = f"step {grid.step:.10g}{suffix}."
    if grid.rounded:
        start = times.min() if grid.synchronous else times[np.searchsorted(track, track)]
        regular = start + grid.frames * grid.step
        account += f" Rounded times were moved onto it, by {np.abs(regular - times).max():.2g} "
        account += "at most."
        times = regular
    elif not unit and grid.step == 1:
        account += " If these are FRAME numbers, rates are per frame: give --frame-rate or --step."
    return Clock(times, grid, unit, account)


def choose_time(
    layout: Layout,
    values: dict[Column, Floats],
    track: Integers,
    stamped: bool,
    options: ReadOptions,
) -> Layout:
    """Go by frames if the time column only counts them, or if a given step overrules it."""
    time, frame = layout.time, layout.frame
    if not time:
        return layout
    times = values[time][known := np.isfinite(values[time])]
    in_frames = bool(re.fullmatch("frames?", time.unit or "", re.IGNORECASE))
    overruled = bool(options.step or options.frame_rate)
    if frame:
        idle = not times.size or not np.ptp(times)
        # An uncalibrated TrackMate image has one "second" to a frame.
        copied = np.array_equal(times, values[frame][known]) and time.key == "position t"
        by_frame = in_frames or ((idle or copied or overruled) and not options.time)
        return replace(layout, time=None) if by_frame else layout
    if overruled and not (stamped or time.unit or (times % 1).any()):
        lags = np.diff(times[np.lexsort((times, track[known]))])
        in_frames = 2 * (lags == 1).sum() > (lags > 0).sum()
    return replace(layout, time=None, frame=time) if in_frames else layout
