"""Spreadsheets. A sheet is read as its text export would be, so the two cannot differ."""

import csv
import io
import zipfile
from contextlib import suppress
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, MergedCellsNotSupported

from ..errors import DataError
from .columns import has_role
from .options import ReadOptions
from .table import Table, listing
from .text import check_bytes, delimited_table

MAX_UNPACKED_BYTES = 2 * 10**9


def workbook_table(path: Path, options: ReadOptions) -> Table:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_bytes(sum(item.file_size for item in archive.infolist()), MAX_UNPACKED_BYTES)
    with CalamineWorkbook.from_path(path) as book:
        names = [name for name in book.sheet_names if options.sheet in (None, name)]
        if not names:
            raise DataError(f"--sheet must be one of {listing(map(repr, book.sheet_names))}.")
        sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in names]

    def has_positions(sheet: CalamineSheet) -> bool:
        cells = {str(cell) for row in sheet.to_python(nrows=50) for cell in row}
        return any(has_role(cell, "x") or cell in options.named_columns for cell in cells)

    found = list(filter(has_positions, sheets)) or [sheet for sheet in sheets if sheet.height]
    if len(found) > 1:
        choices = listing(repr(sheet.name) for sheet in found)
        raise DataError(f"The sheets {choices} hold data. Choose one with --sheet.")
    sheet = (found or sheets)[0]
    text = _as_text(sheet)
    table = delimited_table(lambda: io.StringIO(text), options, unit="row")
    table.notes.insert(0, f"The data come from the sheet {sheet.name!r}.")
    return table


def _as_text(sheet: CalamineSheet) -> str:
    rows = sheet.to_python(skip_empty_area=False)
    # An id that is merged down its track's rows belongs to each of them.
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            for row in rows[top : bottom + 1]:
                for column in range(left, min(right + 1, len(row))):
                    row[column] = rows[top][left]
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)  # floats stay exact
    # A whole number says nothing about the decimal mark of numbers that are stored as text.
    return text.getvalue().replace(".0\t", "\t").replace(".0\n", "\n")
