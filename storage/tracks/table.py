"""The one shape that every source is given before its columns are interpreted."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import pandas as pd
import pyarrow as pa

from ..errors import DataError

MAX_ROWS = 50_000_000

TIME_UNITS = (
    "s|secs?|seconds?|ms|msec|millis(?:econds)?|[uμ]s|ns|ps|fs|mins?|minutes?|h|hrs?|hours?"
    "|d|days?|k?yrs?|years?|ka|frames?"
)
LENGTH_UNITS = "[kcmuμn]?m|microns?|px|pix|pixels?"
UNIT = re.compile(
    rf"(?P<stem>.+?)(?:\s*[(\[](?P<bracketed>.*)[)\]]"
    rf"|(?:\s+in\s+|[\s_/.]+)(?P<suffix>{TIME_UNITS}|{LENGTH_UNITS}))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    headings: tuple[str, ...] = ()
    """The column's cells in all the rows above the data."""
    stated_unit: str | None = None

    @cached_property
    def _parts(self) -> tuple[str, str | None]:
        name = unicodedata.normalize("NFKC", self.name).strip()
        # x_min is the edge of a box, not a position in minutes.
        if (match := UNIT.fullmatch(name)) and not re.fullmatch(r"[xyz][\W_]+min", name, re.I):
            return match["stem"], match["bracketed"] or match["suffix"]
        return name, None

    @cached_property
    def key(self) -> str:
        """The name in lower-case words, without its unit: "TrackID [n]" gives "track id"."""
        spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", self._parts[0])
        return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))

    @property
    def unit(self) -> str | None:
        return self._parts[1] or self.stated_unit

    def __str__(self) -> str:
        return repr(self.name) if self.name else f"column {self.index + 1}"


@dataclass(frozen=True)
class Rows:
    cells: dict[Column, pa.Array]
    place: Callable[[int], str]
    """Where the user finds a row, such as "line 17"."""


@dataclass
class Table:
    columns: list[Column]
    load: Callable[[list[Column]], Rows]
    """Reads these columns only, as trackers write dozens that are of no use here."""
    notes: list[str] = field(default_factory=list)
    frame_rate: float | None = None


def frame_table(frame: pd.DataFrame, place: Callable[[int], str] | None = None) -> Table:
    """A DataFrame's columns, with its index among them if that has a meaning."""
    check_rows(len(frame))
    index = frame.index
    units = frame.attrs.get("units")
    units = units if isinstance(units, dict) else {}
    data, columns = [], []

    def add(values: object, headings: Iterable[object]) -> None:
        texts = tuple(map(str, headings))
        columns.append(Column(len(columns), texts[-1], texts, units.get(texts[-1])))
        data.append(values)

    if frame.columns.nlevels > 1:
        add(index.get_level_values(-1), frame.columns.names)
    for label, values in frame.items():
        add(values, label if isinstance(label, tuple) else [label])
    for level, name in enumerate(index.names):
        values = index.get_level_values(level)
        name = "time" if name is None and values.dtype.kind in "mM" else name
        if name is not None and name not in list(frame.columns):
            add(values, [name])

    def load(wanted: list[Column]) -> Rows:
        cells = {column: _to_arrow(pd.Series(data[column.index])) for column in wanted}
        return Rows(cells, place or (lambda row: f"row {row + 1}"))

    return Table(columns, load)


def _to_arrow(values: pd.Series) -> pa.Array:
    if values.dtype.kind not in "fiumM":
        values = values.astype("string")
    array = pa.array(values)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise DataError(
            f"The data have more than {MAX_ROWS:,} rows, which is the limit. "
            "Use fewer tracks or a shorter stretch of time."
        )


def listing(items: Iterable[object], most: int = 30) -> str:
    """The first few items, with commas between them."""
    texts = map(str, islice(items, most + 1))
    shown = [text if text.isprintable() and text else repr(text) for text in texts]
    return ", ".join(shown[:most] + ["and more"] * (len(shown) > most))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
