"""DeepLabCut's wide tables: a group of columns for each individual and body part."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..errors import DataError
from .options import ReadOptions
from .table import Column, Rows, Table, check_rows, listing


def choose_body_part(parts: Iterable[str], options: ReadOptions) -> str:
    parts = list(dict.fromkeys(parts))
    asked = options.body_part
    matches = [part for part in parts if asked is None or part.casefold() == asked.casefold()]
    if len(matches) != 1:
        problem = f"There is no body part {asked!r}" if asked else "Several body parts are tracked"
        raise DataError(f"{problem}. Choose with --body-part from {listing(parts, 100)}.")
    return matches[0]


def lengthen_poses(table: Table, options: ReadOptions) -> Table:
    """One body part's long table, with a track for each individual. Other tables pass through."""
    for index in table.columns:
        levels = {heading.casefold(): level for level, heading in enumerate(index.headings)}
        if {"bodyparts", "coords"} <= levels.keys():
            break
    else:
        return table

    def heading(column: Column, level: str) -> str:
        return column.headings[levels[level]] if level in levels else "1"

    wide = [c for c in table.columns if c != index and len(c.headings) == len(index.headings)]
    wide = [column for column in wide if heading(column, "coords").casefold() in _COORDINATES]
    if not wide:
        return table
    part = choose_body_part((heading(column, "bodyparts") for column in wide), options)
    individuals: dict[str, dict[str, Column]] = {}
    for column in wide:
        if heading(column, "bodyparts") == part:
            group = individuals.setdefault(heading(column, "individuals"), {"frame": index})
            if group.setdefault(heading(column, "coords").casefold(), column) != column:
                raise DataError(f"{part!r} has two columns {column}. Keep one scorer's columns.")
    names = [
        name for name in ("frame", *_COORDINATES) if all(name in g for g in individuals.values())
    ]
    constants = ["individual", "body part"]
    columns = [Column(k, name) for k, name in enumerate(names + constants)]

    def load(wanted: list[Column]) -> Rows:
        rows = table.load(list({group[name] for group in individuals.values() for name in names}))
        length = len(rows.cells[index])
        check_rows(length * len(individuals))

        def stacked(name: str) -> pa.Array:
            if name in constants:
                labels = list(individuals) if name == "individual" else [part] * len(individuals)
                return pa.array(labels).take(np.repeat(np.arange(len(labels)), length))
            return pa.concat_arrays([rows.cells[group[name]] for group in individuals.values()])

        cells = {column: stacked(column.name) for column in wanted}
        return Rows(cells, lambda row: rows.place(row % length))

    return replace(table, columns=columns, load=load)


_COORDINATES = ("x", "y", "z", "likelihood")
