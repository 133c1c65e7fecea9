"""Delimited text and workbooks: find the table among titles, comments and rows of units."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.csv
from python_calamine import CalamineWorkbook

from ..errors import DataError
from .columns import has_role, is_known
from .options import ReadOptions
from .table import MAX_ROWS, Column, Rows, Table, check_rows, count, listing

MAX_TEXT_BYTES = 10**10
MAX_WORKBOOK_BYTES = 2 * 10**9
HEAD_LINES = 500
BLOCK = 1 << 22
SEPARATORS = "\t;,| "

VALUE = re.compile(r"[-+−(]?[.,]?\d(?:[\d.,:/'T\s+-]*\d)?\.?(?:[eE][-+]?\d+)?[)Z-]?")
COMMENT = re.compile(r"^[ \t]*(?:#|%|//|```).*", re.MULTILINE)
FRAME_RATE = re.compile(r"\W*(?:frame[ _]?rate|fps)\W+(\d+(?:[.,]\d+)?)\W*(?:fps|hz)?\W*", re.I)


def text_table(path: Path, options: ReadOptions) -> Table:
    _check_bytes(path.stat().st_size, MAX_TEXT_BYTES)
    with path.open("rb") as file:
        sample = file.read(1 << 18)
        if sample.count(b"\n") * path.stat().st_size > MAX_ROWS * len(sample):
            lines = 0
            while block := file.read(BLOCK):
                check_rows(lines := lines + block.count(b"\n"))
    # Whole lines only: half a character would rule out the true encoding.
    sample = sample[: sample.rfind(b"\n") // 2 * 2] if len(sample) == 1 << 18 else sample
    western = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "latin_1"]
    match = charset_normalizer.from_bytes(sample, cp_isolation=western, threshold=1.0).best()
    if match is None or "\0" in str(match):
        raise DataError("This is not a text table. Save the tracks as CSV, Parquet or xlsx.")
    encoding = match.encoding.replace("utf_8", "utf_8_sig")
    return _table(lambda: path.open(encoding=encoding, errors="backslashreplace"), options)


def workbook_table(path: Path, options: ReadOptions) -> Table:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _check_bytes(sum(item.file_size for item in archive.infolist()), MAX_WORKBOOK_BYTES)
    with CalamineWorkbook.from_path(path) as book:
        names = [name for name in book.sheet_names if options.sheet in (None, name)]
        if not names:
            raise DataError(f"--sheet must be one of {listing(map(repr, book.sheet_names))}.")
        sheets = {name: book.get_sheet_by_name(name).to_python(False) for name in names}

    def has_positions(name: str) -> bool:
        cells = {cell for row in sheets[name][:50] for cell in row if isinstance(cell, str)}
        return any(has_role(cell, "x") or cell in options.named_columns for cell in cells)

    names = list(filter(has_positions, names)) or [n for n in names if sheets[n]] or names[:1]
    if len(names) > 1:
        raise DataError(f"The sheets {listing(map(repr, names))} hold data. Choose with --sheet.")
    # As text, a sheet gets the same treatment as its CSV export; repr keeps floats exact.
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(sheets[names[0]])
    table = _table(lambda: io.StringIO(text.getvalue()), options, unit="row")
    table.notes.insert(0, f"The data come from the sheet {names[0]!r}.")
    return table


def _check_bytes(size: int, limit: int) -> None:
    if size > limit:
        raise DataError(
            f"The file holds {size / 1e9:.1f} GB and the limit is {limit / 1e9:.0f} GB. "
            "Keep only the columns of track, time and position, or save it as Parquet."
        )


@dataclass(frozen=True)
class _Shape:
    separator: str
    start: int  # lines above the data
    width: int  # cells in a usual line, perhaps with empty ones after the last column
    columns: list[Column]
    comments: bool  # False if the rows themselves begin like comments, as with the id "#1"
    unit: str


def _table(open_text: Callable[[], TextIO], options: ReadOptions, unit: str = "line") -> Table:
    with open_text() as file:
        head = [line.rstrip("\n") for line in islice(file, HEAD_LINES)]
    shape = _find_shape(head, options, unit)
    notes = [f"The data start at {unit} {shape.start + 1}."] if shape.start > 1 else []

    def load(wanted: list[Column]) -> Rows:
        with open_text() as file:
            return _read_body(file, shape, wanted, notes)

    rates = (FRAME_RATE.fullmatch(line) for line in head[: shape.start])
    rate = next((float(match[1].replace(",", ".")) for match in rates if match), None)
    return Table(shape.columns, load, notes, rate or None)


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _values(cells: list[str]) -> int:
    return sum(bool(VALUE.fullmatch(cell)) for cell in cells)


def _find_shape(head: list[str], options: ReadOptions, unit: str) -> _Shape:
    filled = [line for line in head if re.search(r"\d", line)]
    uncommented = [line for line in filled if not COMMENT.match(line)]
    comments = sum(bool(re.match(r"#\w+[\t;,]", line)) for line in filled) <= len(filled) / 2
    sample = (uncommented if comments else filled)[-20:]

    def regularity(separator: str) -> int:
        """Values in the lines of the commonest width: high only for the true separator."""
        rows = [_split(line, separator) for line in sample]
        values = Counter[int]()
        for row in rows:
            values[len(row)] += _values(row) * (len(row) > 1 or " " not in row[0])
        return max(values.values(), default=0)

    separator = max(SEPARATORS, key=regularity)
    if not regularity(separator):
        raise DataError("The file has no rows of numbers.")
    body = [row for line in sample if _values(row := _split(line, separator))]
    most = max(map(_values, body))
    width = Counter(len(row) for row in body if 2 * _values(row) > most).most_common(1)[0][0]

    def cells(line: str) -> list[str]:
        bare = line.lstrip("#%/ ")
        row = _split(bare if COMMENT.match(line) else line, separator)
        if separator == " " or (COMMENT.match(line) and len(row) == 1):
            # A unit in brackets belongs to the name before it.
            return _split(bare, " ") if '"' in line else re.split(r"\s+(?![(\[])", bare.strip())
        return row[1:] if COMMENT.match(line) and len(row) > width and not row[0] else row

    rows = [cells(line) for line in head]
    is_data = [
        _values(row) > 0 and not (comments and COMMENT.match(line))
        for line, row in zip(head, rows, strict=True)
    ]
    # The data have begun, at the latest, where three full rows of values follow each other.
    full = [
        d and len(r) == width and _values(r) >= most for d, r in zip(is_data, rows, strict=True)
    ]
    end = next((k for k in range(len(head)) if all(full[k : k + 3])), len(head))

    def merit(k: int) -> tuple[bool, int, int, int]:
        known = sum(is_known(cell, options) for cell in rows[k] if cell)
        named = sum(map(bool, rows[k]))
        return known > 0 and len(rows[k]) == width, known, named, -k

    above = [k for k in range(end) if any(rows[k]) and 2 * _values(rows[k]) < len(rows[k])]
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
    return _Shape(separator, start, max(width, len(names)), columns, comments, unit)


def _read_body(file: TextIO, shape: _Shape, wanted: list[Column], notes: list[str]) -> Rows:
    # Cells beyond the header are read too, to be sure that they are empty.
    beyond = range(len(shape.columns), shape.width)
    indices = [*(column.index for column in wanted), *beyond]
    for _ in range(shape.start):
        file.readline()
    first, comments, blocks = shape.start + 1, 0, []
    while text := file.read(BLOCK) + file.readline():
        if shape.comments and any(mark in text for mark in "#%/`"):
            text, found = COMMENT.subn("", text)
            comments += found
        blocks.append(_parse_block(text, first, shape, indices))
        first += len(blocks[-1])
        check_rows(first - shape.start - 1)
    body = pa.concat_tables(blocks)
    if comments:
        notes.append(f"Not used: {count(comments, 'comment line')} among the data.")

    def place(row: int) -> str:
        return f"{shape.unit} {shape.start + 1 + row}"

    for index in beyond:
        if (filled := np.flatnonzero(body[str(index)].to_pandas().str.strip() != "")).size:
            raise _misshapen(place(filled[0]), index + 1, shape)
    return Rows({column: body[str(column.index)].combine_chunks() for column in wanted}, place)


def _parse_block(text: str, first: int, shape: _Shape, indices: list[int]) -> pa.Table:
    """One row of text cells for each line, blank or not, so that rows keep their line numbers."""
    if shape.separator == " ":
        text = re.sub(r"[ \t]{2,}|\t", " ", text).replace(" \n", "\n").replace("\n ", "\n")
        text = text.strip(" ")
    elif ' "' in text:
        text = re.sub(rf'(?<=[{shape.separator}]) +"', '"', text)
    names = [str(index) for index in indices]

    def parse(text: str) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader((text or "\n").encode()),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(shape.width))),
                use_threads=False,
                block_size=4 * len(text) + 4,
            ),
            pyarrow.csv.ParseOptions(delimiter=shape.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                include_columns=names, column_types=dict.fromkeys(names, pa.large_string())
            ),
        )

    try:
        if text.count('"') % 2 == 0:
            return parse(text)
    except pa.ArrowInvalid:
        pass
    return parse(_even_out(text, first, shape))


def _even_out(text: str, first: int, shape: _Shape) -> str:
    """Give every line the same number of cells, or say which line cannot be trusted."""
    even = io.StringIO()
    writer = csv.writer(even, delimiter=shape.separator, lineterminator="\n")
    reader = csv.reader(io.StringIO(text), delimiter=shape.separator, strict=True)
    line = first
    try:
        for cells in reader:
            if len(cells) != shape.width:
                short = len(cells) < len(shape.columns) and _values(cells) > 1
                # Spreadsheets omit empty cells at the end of a row. Without a separator to mark
                # them, or in a last line that just stops, the missing cell could be any.
                cut_off = not text.endswith("\n") and reader.line_num > text.count("\n")
                unmarked = short and (shape.separator == " " or cut_off)
                if unmarked or (any(map(str.strip, cells[shape.width :])) and _values(cells)):
                    raise _misshapen(f"{shape.unit} {line}", len(cells), shape)
            writer.writerow((cells + [""] * shape.width)[: shape.width])
            line = first + reader.line_num
    except csv.Error as error:
        raise DataError(f"A quotation mark in {shape.unit} {line} is out of place.") from error
    return even.getvalue()


def _misshapen(place: str, cells: int, shape: _Shape) -> DataError:
    commas = shape.separator == "," and cells > len(shape.columns)
    return DataError(
        f"There are {cells} cells in {place}, but the table has {len(shape.columns)} columns "
        f"({listing(shape.columns, 8)}). Correct that {shape.unit} or the header."
        + commas
        * " If the numbers have decimal commas, save the file with semicolons."
    )
