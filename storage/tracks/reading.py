"""From a table to tracks: read the columns, choose the rows and put them in order."""

import os
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..errors import DataError
from .account import describe
from .cells import blank_rows, read_labels, read_numbers, read_timestamps
from .clock import choose_time, frame_clock, time_clock
from .columns import Layout, find_layout
from .options import Particles, ReadOptions, Series
from .poses import lengthen_poses
from .sieve import Mask, Sieve
from .sources import Source, open_table
from .table import LENGTH_UNITS, TIME_UNITS, Column, Rows, Table, count, listing
from .tracks import Floats, Integers, Tracks

Values = dict[Column, Floats]


def read_tracks(
    source: Source, options: ReadOptions | None = None, wanted: Particles | Series | None = None
) -> Tracks:
    """Read tracks from a file, a DataFrame, an array or an xarray object.

    Show the result's `account` to the user: it says how the data were understood and which rows
    were left out. Nothing is interpolated. Data that can be read in several ways raise a
    `DataError` that names the option which settles the matter.
    """
    options, wanted = options or ReadOptions(), wanted or Particles()
    try:
        table = lengthen_poses(open_table(source, options, wanted), options)
        return _interpret(table, options, wanted)
    except DataError as error:
        if isinstance(source, str | os.PathLike):
            error.args = (f"{os.fspath(source)}: {error}",)
        raise


def _interpret(table: Table, options: ReadOptions, wanted: Particles | Series) -> Tracks:
    layout = find_layout(table.columns, options, wanted)
    rows, notes = table.load(layout.used), table.notes
    if not len(rows.cells[layout.positions[0]]):
        raise DataError("The data have no rows.")
    stamps = read_timestamps(rows, layout.time, layout.date, options) if layout.time else None
    numeric = [column for column in layout.measured if stamps is None or column != layout.time]
    values = read_numbers(rows, numeric, options.decimal, notes)
    if layout.time and stamps is not None:
        values[layout.time] = stamps
    track, labels = _identify(rows, layout)
    layout = choose_time(layout, values, track, stamps is not None, options)

    filled = ~blank_rows(rows)
    for column in values.keys() - layout.selection.keys():
        del rows.cells[column]  # as text, the numbers take several times their room
    pa.default_memory_pool().release_unused()

    sieve = Sieve(rows, filled, notes)
    sieve.drop(np.all([np.isnan(v) for v in values.values()], axis=0), "with no numbers")
    sieve.drop(track < 0, "with no track id")
    sieve.drop(_totals(track, labels), "of totals")
    sieve.apply(layout, values, options)
    if isinstance(wanted, Particles):
        layout = _without_idle_columns(layout, values, track, sieve, options)
    _check_dimension(layout, wanted)
    when = _time_or_frame(layout, values, sieve, track, options)
    for column in layout.positions + layout.velocities:
        sieve.drop(~np.isfinite(values[column]), f"with no value of {column}")

    order = _sorted_rows(sieve.kept, track, when)
    track, when = track[order], when[order]
    if isinstance(wanted, Series) and track[0] != track[-1]:
        raise DataError(
            f"The model needs one series, but {listing(layout.particle)} names several tracks. "
            f"Choose one with --select {layout.particle[0].name}={labels[track[0]]}."
        )
    _check_motion(track, when, layout)
    if layout.time:
        frames = values[layout.frame][order] if layout.frame else None
        frames = frames if frames is not None and _whole(frames).all() else None
        unit = "s" if stamps is not None else _unit([layout.time], TIME_UNITS)
        clock = time_clock(track, when, frames, unit, options)
    else:
        clock = frame_clock(track, when, options, table.frame_rate)
    if (np.diff(order) < 0).all():
        notes.append(
            "Time decreases down the table, so the rows were reversed. If the column counts "
            "backwards, as an age does, this reverses the motion too: use one that counts forwards."
        )

    ticks = clock.grid.frames if clock.grid else when
    repeats = np.concatenate([[False], (np.diff(track) == 0) & (np.diff(ticks) == 0)])
    if options.duplicates == "refuse" and repeats.any():
        raise _duplicates(repeats, order, rows, [labels[k] for k in track[repeats][:3]], layout)
    state = np.column_stack([values[c][order] for c in layout.positions + layout.velocities])
    stay = sieve.settle_duplicates(order, repeats, state, options.duplicates)
    track, ticks, state, dim = track[stay], ticks[stay], state[stay], len(layout.positions)
    _check_motion(track, ticks, layout)

    starts = np.diff(track, prepend=-1) != 0
    tracks = Tracks(
        track=starts.cumsum() - 1,
        labels=tuple(labels[code] for code in track[starts]),
        times=clock.times[stay],
        positions=np.ascontiguousarray(state[:, :dim]),
        velocities=np.ascontiguousarray(state[:, dim:]) if layout.velocities else None,
        frames=(ticks - ticks.min()).astype(np.int64, copy=False) if clock.grid else None,
        step=clock.grid.step if clock.grid else None,
        synchronous=clock.grid.synchronous if clock.grid else True,
        time_unit=clock.unit,
        length_unit=_unit(layout.positions, LENGTH_UNITS),
        series=wanted.columns if isinstance(wanted, Series) else None,
    )
    return replace(
        tracks, account=(*describe(tracks, table.columns, layout, clock.account), *notes)
    )


def _identify(rows: Rows, layout: Layout) -> tuple[Integers, list[str]]:
    """A code for each row's track, or -1, and the tracks' labels."""
    if not layout.particle:
        return np.zeros(len(rows.cells[layout.positions[0]]), np.int64), ["1"]
    codes, labels = read_labels(rows.cells[layout.particle[0]])
    for column in layout.particle[1:]:
        inner, names = read_labels(rows.cells[column])
        known = (codes >= 0) & (inner >= 0)
        pairs, combined = np.unique((codes * len(names) + inner)[known], return_inverse=True)
        labels = [f"{labels[pair // len(names)]}/{names[pair % len(names)]}" for pair in pairs]
        codes = np.full(len(codes), -1)
        codes[known] = combined
    return codes, labels


def _totals(track: Integers, labels: list[str]) -> Mask:
    names = ("total", "totals", "sum", "mean", "average")
    codes = [code for code, label in enumerate(labels) if label.casefold() in names]
    return np.isin(track, [code for code in codes if (track == code).sum() == 1])


def _without_idle_columns(
    layout: Layout, values: Values, track: Integers, sieve: Sieve, options: ReadOptions
) -> Layout:
    """Trackers of flat images still write a Z: empty, zero, or each person's height."""

    def is_idle(column: Column) -> bool:
        known = sieve.kept & np.isfinite(values[column])
        level = np.empty(track.max() + 1)
        level[track[known]] = values[column][known]
        return bool((level[track[known]] == values[column][known]).all())

    idle = [] if options.positions else list(filter(is_idle, layout.positions))
    moving = [k for k, column in enumerate(layout.positions) if column not in idle]
    if idle and moving:
        sieve.notes.append(f"Not a dimension, as no track moves along it: {listing(idle)}.")
        velocities = [layout.velocities[k] for k in moving if layout.velocities]
        positions = [layout.positions[k] for k in moving]
        layout = replace(layout, positions=positions, velocities=velocities)
    if not options.velocities and any(np.isnan(values[c]).all() for c in layout.velocities):
        sieve.notes.append(f"No velocities, as there are none in {listing(layout.velocities)}.")
        layout = replace(layout, velocities=[])
    return layout


def _check_dimension(layout: Layout, wanted: Particles | Series) -> None:
    dim = len(wanted.columns) if isinstance(wanted, Series) else wanted.dim
    if dim not in (None, len(layout.positions)):
        raise DataError(
            f"The model has {count(dim, 'dimension')}, but the data have {len(layout.positions)}: "
            f"{listing(layout.positions)}. Name {count(dim, 'column')} with --positions, or "
            "change the model."
        )


def _time_or_frame(
    layout: Layout, values: Values, sieve: Sieve, track: Integers, options: ReadOptions
) -> Floats:
    if column := layout.time or layout.frame:
        when = values[column]
        sieve.drop(~np.isfinite(when), f"with no value of {column}")
        if not layout.time and (wrong := np.flatnonzero(sieve.kept & ~_whole(when))).size:
            raise DataError(
                f"{when[wrong[0]]:g} in {sieve.rows.place(wrong[0])} is not a frame number. "
                f"Correct it or, if {column} holds times, name it with --time."
            )
        return when
    if layout.particle or not (options.step or options.frame_rate):
        raise DataError(
            "No column is named t, time or frame. Name one with --time or --frame."
            + (not layout.particle) * " If each row is the next frame, give --step."
        )
    sieve.notes.append("With no column of time, each row (even an empty one) is the next frame.")
    return np.arange(len(track), dtype=float)


def _whole(numbers: Floats) -> Mask:
    return (np.rint(numbers) == numbers) & (np.abs(numbers) < 2**52)


def _sorted_rows(kept: Mask, track: Integers, when: Floats) -> Integers:
    """The kept rows by track, time and place in the file."""
    order = np.flatnonzero(kept)
    # Most files are in order of time within a track, and short codes sort by radix in linear time.
    codes = track.astype(np.min_scalar_type(track.max()))
    order = order[np.argsort(codes[order], kind="stable")]
    if ((np.diff(when[order]) < 0) & (np.diff(track[order]) == 0)).any():
        order = order[np.argsort(when[order], kind="stable")]
        order = order[np.argsort(codes[order], kind="stable")]
    return order


def _check_motion(track: Integers, when: Floats | Integers, layout: Layout) -> None:
    if not ((np.diff(track) == 0) & (np.diff(when) > 0)).any():
        ids = listing(layout.particle) or "no column"
        raise DataError(
            f"No track has rows at two different times, with tracks named by {ids} and time by "
            f"{layout.time or layout.frame}. Name the right columns with --particle and --time, "
            "or link the detections into tracks first."
        )


def _duplicates(
    repeats: Mask, order: Integers, rows: Rows, labels: list[str], layout: Layout
) -> DataError:
    pairs = [
        f"{rows.place(order[k - 1])} and {rows.place(order[k])}"
        + bool(layout.particle) * f" (track {label!r})"
        for k, label in zip(np.flatnonzero(repeats), labels, strict=False)
    ]
    return DataError(
        f"The same track and time come twice in {'; '.join(pairs)} ({repeats.sum():,} in all). "
        "Settle it with --duplicates first, last, mean or drop. If they are different tracks, "
        "name the columns that tell them apart with --particle, or choose some with --select."
    )


def _unit(columns: list[Column], known: str) -> str | None:
    units = {column.unit for column in columns}
    if len(stated := {u for u in units if u and re.fullmatch(known, u, re.IGNORECASE)}) > 1:
        return None
    return next(iter(stated), None)
