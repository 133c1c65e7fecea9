"""Cells as people write them, turned into numbers, times and labels."""

import re
import unicodedata
import warnings
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from ..errors import DataError
from .options import ReadOptions
from .table import Column, Rows
from .tracks import Floats, Integers

pc: Any = pyarrow.compute  # its functions are generated at import, out of a type checker's sight

MISSING = ["", "-", "--", "–", "?", ".", "na", "n/a", "nan", "nat", "none", "null", "<na>"]
MISSING += ["#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#nv"]
NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
CLOCK = r"^\d+:\d\d(:\d\d)?([.,]\d+)?$"
STAMP = r"\d:\d\d|^\d{1,4}[-/.]\w+[-/.]\d{2,4}$|[A-Za-z]{3}.* \d{4}$|^\d{8}T\d"


def is_text(cells: pa.Array) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def blank_rows(rows: Rows) -> NDArray[np.bool_]:
    """Which rows of a text table have nothing in the columns that were read."""
    blank = np.full(len(next(iter(rows.cells.values()))), all(map(is_text, rows.cells.values())))
    for cells in rows.cells.values():
        if blank.any():
            empty = pc.equal(pc.ascii_trim_whitespace(cells.filter(blank)), "")
            blank[blank] = empty.fill_null(True).to_numpy(zero_copy_only=False)
    return blank


def read_numbers(
    rows: Rows, columns: list[Column], decimal: str | None, notes: list[str]
) -> dict[Column, Floats]:
    """Floats for each column, NaN where a cell is empty or says that it has no value."""
    numbers: dict[Column, Floats] = {}
    for column in columns:
        cells = rows.cells[column]
        if pa.types.is_temporal(cells.type):
            raise DataError(f"{column} holds dates or durations, where numbers are needed.")
        try:
            cells = pc.if_else(pc.equal(cells, ""), None, cells) if is_text(cells) else cells
            numbers[column] = _floats(cells)
        except pa.ArrowInvalid:
            continue
    texts = {column: rows.cells[column] for column in columns if is_text(rows.cells[column])}
    pointed = any(_matches(cells[:1000], _proof(".")).any() for cells in texts.values())
    if len(numbers) == len(columns) and decimal != "," and (decimal or pointed):
        return numbers

    texts = {column: _tidy(cells, column) for column, cells in texts.items()}
    decimal = decimal or _decimal_mark(texts, rows.place)
    if decimal == ",":
        notes.append("The numbers have decimal commas.")
    wrong = {}
    for column, cells in texts.items():
        if column not in numbers or decimal == ",":
            numbers[column], wrong[column] = _parse(cells, decimal)
    # Text below the last row of data is a footer; anywhere else it may hide a value.
    filled = np.any([np.isfinite(values) for values in numbers.values()], axis=0)
    end = len(filled) - filled[::-1].argmax()
    for column, unread in wrong.items():
        if unread[:end].any():
            raise _bad_cell(rows, column, int(unread.argmax()), "a number")
    return numbers


def _floats(cells: pa.Array) -> Floats:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    found = pc.match_substring_regex(cells, pattern).fill_null(False)
    return found.to_numpy(zero_copy_only=False)


def _tidy(cells: pa.Array, column: Column) -> pa.Array:
    """Trimmed text, null where it marks a missing value or repeats the header."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    cells = pc.ascii_trim(cells, " \t'")
    headings = [unicodedata.normalize("NFKC", cell).lower() for cell in column.headings]
    absent = MISSING + [cell for cell in headings if not re.match(r"[-+.,]?\d", cell)]
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(absent, cells.type)), None, cells)


def _proof(mark: str) -> str:
    """The pattern of a number in which the mark cannot be separating thousands."""
    before = rf"0?|\d{{4,}}|\d[\d.,' ]*[^\d{mark}]\d{{3}}"
    after = r"\d{1,2}|\d{4,}|\d+[eE].*"
    return rf"^[-+]?(({before})[{mark}]\d+|\d+[{mark}]({after}))$"


def _decimal_mark(texts: dict[Column, pa.Array], place: Callable[[int], str]) -> str:
    def example(pattern: str, beside: str | None = None) -> str | None:
        for column, cells in texts.items():
            found = _matches(cells, pattern)
            if found.any() and (not beside or _matches(cells, beside).any()):
                row = int(found.argmax())
                return f"{cells[row].as_py()!r} ({column}, {place(row)})"
        return None

    # A point is taken for decimal, except as in a column of 998, 999, 1.000 and 1.001.
    doubtful = example(r"^[-+\d.' ]*,\d") or example(r"^-?[1-9]\.\d{3}$", beside=r"^-?\d{3}$")
    if not doubtful:
        return "."
    comma, point = example(_proof(",")), example(_proof("."))
    if comma and point:
        raise DataError(f"The decimal mark is a comma in {comma} and a point in {point}. Use one.")
    if not comma and not point:
        raise DataError(
            f"The mark in {doubtful} could separate decimals or thousands. "
            "Give the decimal mark with --decimal ',' or --decimal '.'."
        )
    return "," if comma else "."


def _parse(cells: pa.Array, decimal: str) -> tuple[Floats, NDArray[np.bool_]]:
    """The numbers, and which cells hold something else."""
    thousands = "[.' ]" if decimal == "," else "[,' ]"
    grouped = _matches(cells, rf"^[-+]?[1-9]\d{{0,2}}({thousands}\d{{3}})+(\{decimal}\d*)?$")
    if grouped.any():
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, thousands, ""), cells)
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    try:
        return _floats(cells), np.zeros(len(cells), bool)
    except pa.ArrowInvalid:
        valid = _matches(pc.ascii_lower(cells), NUMBER)
        present = cells.is_valid().to_numpy(zero_copy_only=False)
        return _floats(pc.if_else(valid, cells, None)), present & ~valid


def _bad_cell(rows: Rows, column: Column, row: int, expected: str) -> DataError:
    return DataError(
        f"{column} holds {rows.cells[column][row].as_py()[:60]!r} in {rows.place(row)}, which is "
        f"not {expected}. Correct the cell, or empty it to leave that row out."
    )


def read_timestamps(
    rows: Rows, column: Column, date: Column | None, options: ReadOptions
) -> Floats | None:
    """Seconds since the earliest time, or None if the column holds plain numbers."""
    cells = rows.cells[column]
    if pa.types.is_temporal(cells.type):
        return _elapsed(cells.to_pandas())
    if not is_text(cells):
        return None
    sample = _tidy(cells[:: len(cells) // 1000 + 1], column).drop_null()
    if not options.time_format and 2 * _matches(sample, STAMP).sum() <= len(sample):
        return None
    cells = pc.replace_substring_regex(_tidy(cells, column), r"(:\d\d),(\d)", r"\1.\2")
    clock = not options.time_format and 2 * _matches(sample, CLOCK).sum() > len(sample)
    if date and (clock or options.time_format):
        days = _tidy(rows.cells[date].cast(cells.type), date)
        cells = pc.binary_join_element_wise(days, cells, pa.scalar(" ", cells.type))
        clock = False
    # Particles share their times, so each distinct text is parsed once.
    codes, distinct = pd.factorize(cells.to_pandas())
    texts = pd.Series(distinct)
    seconds = _clock_seconds(texts, column) if clock else _date_seconds(texts, column, options)
    if (unread := np.isnan(seconds)).any():
        row = int(np.argmax(codes == unread.argmax()))
        raise _bad_cell(rows, column, row, "a time like the others (see --time-format)")
    return np.append(seconds, np.nan)[codes]


def _elapsed(times: pd.Series) -> Floats:
    return ((times - times.min()) / pd.Timedelta(seconds=1)).to_numpy(float, na_value=np.nan)


def _clock_seconds(texts: pd.Series, column: Column) -> Floats:
    short = texts.str.count(":") == 1
    if short.any() and not texts[short].str.contains(".", regex=False).any():
        raise DataError(
            f"{texts[short].iloc[0]!r} in {column} could be hours and minutes or minutes and "
            "seconds. Give --time-format %H:%M or --time-format %M:%S."
        )
    seconds = _elapsed(pd.to_timedelta(texts.mask(short, "0:" + texts), errors="coerce"))
    cycle = 3600 if short.all() else 86400
    if 0.95 * cycle < np.nanmax(seconds) < cycle and (np.diff(np.sort(seconds)) > cycle / 2).any():
        raise DataError(
            f"The clock times in {column} seem to start again from zero, as at midnight. "
            "Add the date, or give elapsed times."
        )
    return seconds


def _date_seconds(texts: pd.Series, column: Column, options: ReadOptions) -> Floats:
    first = cast(str, texts.iloc[0]) if len(texts) else ""
    if options.time_format or re.match(r"\d{4}[-/.]?\d\d", first):
        forms = [options.time_format or "ISO8601"]
    else:
        with warnings.catch_warnings(action="ignore"):
            guesses = [guess_datetime_format(first, dayfirst) for dayfirst in (True, False)]
        forms = list(dict.fromkeys(filter(None, guesses)))
    if not forms:
        raise DataError(f"Give the form of {first!r} in {column} with --time-format.")

    def parse(form: str) -> Floats:
        stamps = texts
        if "%S" in form and not options.time_format:  # whole seconds often come without ".000"
            stamps = texts.str.replace(r"(:\d\d:\d\d)($|[^.\d])", r"\1.0\2", regex=True)
            form = re.sub(r"%S(\.%f)?", "%S.%f", form)
        try:
            return _elapsed(pd.to_datetime(stamps, format=form, utc=True, errors="coerce"))
        except (ValueError, re.error) as error:
            raise DataError(f"--time-format {form!r} cannot be used: {error}.") from error

    best, *others = sorted(map(parse, forms), key=lambda seconds: np.isnan(seconds).sum())
    if others and not np.isnan(others[0]).any() and not np.array_equal(best, others[0]):
        raise DataError(
            f"{first!r} in {column} could have the day or the month first. "
            f"Give --time-format {forms[0]!r} or {forms[1]!r}."
        )
    return best


def read_labels(cells: pa.Array) -> tuple[Integers, list[str]]:
    """Codes (-1 for a missing label) and labels, in natural order whatever the order of rows."""
    encoded = cells.dictionary_encode()
    texts = [label_text(value) for value in encoded.dictionary.to_pylist()]
    labels = sorted({text for text in texts if text.lower() not in MISSING}, key=_natural)
    position = {label: code for code, label in enumerate(labels)}
    codes = np.array([*(position.get(text, -1) for text in texts), -1])
    return codes[encoded.indices.fill_null(-1).to_numpy()], labels


def label_text(value: object) -> str:
    """The label 7, whether it was saved as 7, 7.0 or 7.000e+00."""
    text = unicodedata.normalize("NFC", str(value)).strip()
    text = re.sub(r"^'(?=[-+=@])", "", text)  # the mark that keeps it from being a formula
    if re.fullmatch(r"-?\d+[.,](0{1,2}|0{4,}|\d+[eE][-+]?\d\d?)", text):
        number = float(text.replace(",", "."))
        return str(int(number)) if number.is_integer() else text
    return text


def _natural(label: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), label), label
