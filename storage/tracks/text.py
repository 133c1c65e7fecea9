"""Delimited text, read block by block so that memory holds only the columns in use."""

import csv
import io
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..encoding import encoding_of
from ..errors import DataError
from .options import ReadOptions
from .shape import COMMENT, Shape, count_values, find_shape
from .table import MAX_ROWS, Column, Rows, Table, check_rows, count, listing

MAX_TEXT_BYTES = 10**10
HEAD_LINES = 500
BLOCK = 1 << 22

FRAME_RATE = re.compile(r"\W*(?:frame[ _]?rate|fps)\W+(\d+(?:[.,]\d+)?)\W*(?:fps|hz)?\W*", re.I)


def text_table(path: Path, options: ReadOptions) -> Table:
    check_bytes(path.stat().st_size, MAX_TEXT_BYTES)
    with path.open("rb") as file:
        sample = file.read(1 << 18)
        if sample.count(b"\n") * path.stat().st_size > MAX_ROWS * len(sample):
            lines = 0
            while block := file.read(BLOCK):
                check_rows(lines := lines + block.count(b"\n"))
    # Whole lines only: half a character would rule out the true encoding.
    sample = sample[: sample.rfind(b"\n") // 2 * 2] if len(sample) == 1 << 18 else sample
    if (encoding := encoding_of(sample)) is None:
        raise DataError(
            "This is not a text table. Save the tracks as CSV (UTF-8), Parquet or xlsx."
        )
    return delimited_table(lambda: path.open(encoding=encoding, errors="backslashreplace"), options)


def check_bytes(size: int, limit: int) -> None:
    if size > limit:
        raise DataError(
            f"The file holds {size / 1e9:.1f} GB and the limit is {limit / 1e9:.0f} GB. "
            "Keep only the columns of track, time and position, or save it as Parquet."
        )


def delimited_table(
    open_text: Callable[[], TextIO], options: ReadOptions, unit: str = "line"
) -> Table:
    with open_text() as file:
        head = [line.rstrip("\n") for line in islice(file, HEAD_LINES)]
    shape = find_shape(head, options, unit)
    notes = [f"The data start at {unit} {shape.start + 1}."] if shape.start > 1 else []

    def load(wanted: list[Column]) -> Rows:
        with open_text() as file:
            return _read_body(file, shape, wanted, notes)

    rates = (FRAME_RATE.fullmatch(line) for line in head[: shape.start])
    rate = next((float(match[1].replace(",", ".")) for match in rates if match), None)
    return Table(shape.columns, load, notes, rate or None)


def _read_body(file: TextIO, shape: Shape, wanted: list[Column], notes: list[str]) -> Rows:
    # Cells beyond the header are read too, to be sure that they are empty.
    beyond = range(len(shape.columns), shape.width)
    indices = [*(column.index for column in wanted), *beyond]
    for _ in range(shape.start):
        file.readline()
    first, comments, blocks, padded = shape.start + 1, 0, [], []
    while text := file.read(BLOCK) + file.readline():
        if shape.comments and any(mark in text for mark in "#%/`"):
            text, found = COMMENT.subn("", text)
            comments += found
        blocks.append(_parse_block(text, first, shape, indices, padded))
        first += len(blocks[-1])
        check_rows(first - shape.start - 1)
    body = pa.concat_tables(blocks)
    blocks.clear()
    if comments:
        notes.append(f"Not used: {count(comments, 'comment line')} among the data.")
    if padded:
        notes.append(
            f"Too few cells in {count(len(padded), shape.unit)} ({listing(padded, 3)}): "
            "the missing ones were taken to be the last."
        )

    def place(row: int) -> str:
        return f"{shape.unit} {shape.start + 1 + row}"

    for index in beyond:
        if (filled := np.flatnonzero(body[str(index)].to_pandas().str.strip() != "")).size:
            raise _misshapen(place(filled[0]), index + 1, shape)
    cells = {}
    for column in wanted:  # one at a time, so that memory never holds the whole text twice
        cells[column] = body[str(column.index)].combine_chunks()
        body = body.drop_columns(str(column.index))
    return Rows(cells, place)


def _parse_block(
    text: str, first: int, shape: Shape, indices: list[int], padded: list[int]
) -> pa.Table:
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
    return parse(_even_out(text, first, shape, padded))


def _even_out(text: str, first: int, shape: Shape, padded: list[int]) -> str:
    """Give every line the same number of cells, noting in `padded` those that had too few."""
    even = io.StringIO()
    writer = csv.writer(even, delimiter=shape.separator, lineterminator="\n")
    reader = csv.reader(io.StringIO(text), delimiter=shape.separator, strict=True)
    line = first
    try:
        for cells in reader:
            if len(cells) != shape.width:
                short = len(cells) < len(shape.columns) and count_values(cells) > 1
                # Spreadsheets omit empty cells at the end of a row. Without a separator to mark
                # them, or in a last line that just stops, the missing cell could be any.
                cut_off = not text.endswith("\n") and reader.line_num > text.count("\n")
                unmarked = short and (shape.separator == " " or cut_off)
                if unmarked or (any(map(str.strip, cells[shape.width :])) and count_values(cells)):
                    raise _misshapen(f"{shape.unit} {line}", len(cells), shape)
                padded += [line] * short
            writer.writerow((cells + [""] * shape.width)[: shape.width])
            line = first + reader.line_num
    except csv.Error as error:
        raise DataError(f"A quotation mark in {shape.unit} {line} is out of place.") from error
    return even.getvalue()


def _misshapen(place: str, cells: int, shape: Shape) -> DataError:
    commas = shape.separator == "," and cells > len(shape.columns)
    return DataError(
        f"There are {cells} cells in {place}, but the table has {len(shape.columns)} columns "
        f"({listing(shape.columns, 8)}). Correct that {shape.unit} or the header."
        + commas
        * " If the numbers have decimal commas, save the file with semicolons."
    )
