"""Find the table in a text: its separator and header, among titles, comments and rows of units."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from ..errors import DataError
from .columns import is_known
from .options import ReadOptions
from .table import Column

SEPARATORS = "\t;,| "
VALUE = re.compile(r"[-+−(]?[.,]?\d(?:[\d.,:/'T\s+-]*\d)?\.?(?:[eE][-+]?\d+)?[)Z-]?")
# A spreadsheet's #N/A or #DIV/0! starts no comment.
COMMENT = re.compile(r"^[ \t]*(?:#(?![A-Z/0]+[!?]|N/A|NV)|%|//|```).*", re.MULTILINE)


@dataclass(frozen=True)
class Shape:
    separator: str
    start: int  # lines above the data
    width: int  # cells in a usual line, perhaps with empty ones after the last column
    columns: list[Column]
    comments: bool  # False if the rows themselves begin like comments, as with the id "#1"
    unit: str


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def count_values(cells: list[str]) -> int:
    return sum(bool(VALUE.fullmatch(cell)) for cell in cells)


def _find_separator(head: list[str], sample: list[str], options: ReadOptions) -> tuple[str, int]:
    """The separator, and the number of cells in a usual line of data."""

    def evidence(separator: str) -> tuple[bool, int, int]:
        values = Counter[int]()
        for row in (_split(line, separator) for line in sample):
            values[len(row)] += count_values(row) * (len(row) > 1 or " " not in row[0])
        width, score = values.most_common(1)[0] if values else (0, 0)
        rows = (_split(line, separator) for line in head[:30] if not COMMENT.match(line))
        named = any(len(row) == width and _count_known(row, options) > 1 for row in rows)
        return named and score > 0, score, width

    found = {separator: evidence(separator) for separator in SEPARATORS}
    separator = max(found, key=lambda separator: found[separator][:2])
    if not found[separator][1]:
        raise DataError("The file has no rows of numbers.")
    return separator, found[separator][2]


def _count_known(cells: list[str], options: ReadOptions) -> int:
    return sum(is_known(cell, options) for cell in cells if cell and not VALUE.fullmatch(cell))


def find_shape(head: list[str], options: ReadOptions, unit: str) -> Shape:
    """The layout of a table, from its first lines. `unit` is the user's word for a line."""
    filled = [line for line in head if re.search(r"\d", line)]
    comments = sum(bool(re.match(r"#\w+[\t;,]", line)) for line in filled) <= len(filled) / 2
    sample = [line for line in filled if not (comments and COMMENT.match(line))][-20:]
    separator, width = _find_separator(head, sample, options)
    most = max(count_values(_split(line, separator)) for line in sample)

    def cells(line: str) -> list[str]:
        bare = line.lstrip("#%/ ")
        row = _split(bare if COMMENT.match(line) else line, separator)
        if separator == " " or (COMMENT.match(line) and len(row) == 1):
            # A unit in brackets belongs to the name before it.
            return _split(bare, " ") if '"' in line else re.split(r"\s+(?![(\[])", bare.strip())
        return row[1:] if COMMENT.match(line) and len(row) > width and not row[0] else row

    rows = [cells(line) for line in head]
    is_data = [
        count_values(row) > 0 and not (comments and COMMENT.match(line))
        for line, row in zip(head, rows, strict=True)
    ]
    # The data have begun, at the latest, where three full rows of values follow each other.
    full = [
        d and len(r) == width and count_values(r) >= most
        for d, r in zip(is_data, rows, strict=True)
    ]
    end = next((k for k in range(len(head)) if all(full[k : k + 3])), len(head))

    def merit(k: int) -> tuple[bool, int, int, int]:
        known = _count_known(rows[k], options)
        named = sum(map(bool, rows[k]))
        return known > 0 and len(rows[k]) == width, known, named, -k

    above = [k for k in range(end) if any(rows[k]) and 2 * count_values(rows[k]) < len(rows[k])]
    header = max(above, key=merit, default=-1)
    if header >= 0 and merit(header)[1] < 2 and abs(len(rows[header]) - width) > 1:
        header = -1  # a title, not column names
    start = next((k for k in range(header + 1, len(head)) if is_data[k]), None)
    if start is None:
        raise DataError("The file has no rows of numbers.")

    names = rows[header] if header >= 0 else [""] * width
    if len(names) == width - 1 and rows[start][-1] and re.match(r'"\d+"\W[^"]', head[start]):
        names = ["", *names]  # R's write.table gives its quoted row numbers no heading
    columns = []
    for index, name in enumerate(names):
        headings = tuple(row[index] if index < len(row) else "" for row in rows[:start])
        units = re.fullmatch(r"[(\[]?\s*(\S{0,12}?)\s*[)\]]?", headings[-1] if headings else "")
        stated = units[1] if units and 0 <= header < start - 1 and units[1] != name else None
        columns.append(Column(index, name, headings, stated or None))
    return Shape(separator, start, max(width, len(names)), columns, comments, unit)
