"""Rows of text from delimited files and workbooks. One file can be read in several ways."""

import contextlib
import csv
import datetime
import io
import itertools
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lstm_jax.data.checks import check_zip, parsing
from lstm_jax.data.table.table import Reading, option

HEAD_ROWS = 100
MAX_BYTES = 2**31
MAX_LINE = 2**22
_SHEET_ROWS = 2**20
_WORKBOOK = ".xlsx workbook"
# Spaces come last, since they also divide the words of a title.
SEPARATORS = ",;\t| "
NO_SEPARATOR = "\x1f"
_SPACE_BEFORE_CLOCK = re.compile(r"(?<!\S)(\d+[-/.]\w+[-/.]\d+) +(?=\d\d?:\d\d)")


class Stored(str):
    """The text of a cell that a workbook holds as a number."""


class Grid(NamedTuple):
    """One way to read a file: a separator, or a sheet. `head` is the first of its `rows`."""

    separator: str | None
    head: list[list[str]]
    rows: Callable[[], Iterator[list[str]]]


def text_grids(path: Path, reading: Reading) -> Iterator[Grid]:
    """A grid for each separator."""
    for mark in SEPARATORS:
        head: list[list[str]] = []
        with contextlib.suppress(csv.Error):  # A wrong separator can make one huge cell.
            head += itertools.islice(_split(path, mark, reading, strict=False), HEAD_ROWS)
        yield Grid(mark, head, partial(delimited_rows, path, mark, reading))


def delimited_rows(path: Path, separator: str, reading: Reading) -> Iterator[list[str]]:
    """Every row. Quotation marks that do not pair up are an error, for they swallow rows."""
    done = 0
    try:
        for row in _split(path, separator, reading, strict=True):
            done += 1
            yield row
    except csv.Error as error:
        raise ValueError(
            f"{path}, row {done + 1}: {error}; if its quotation marks are plain text, set "
            "task.read.quotes to false (or --no-quotes)"
        ) from error


def sheet_grids(path: Path, reading: Reading) -> Iterator[Grid]:
    """A grid for each sheet. A formula gives the value that was saved with it."""
    import openpyxl  # Slow to import.

    check_zip(path, _WORKBOOK, MAX_BYTES)
    with parsing(path, _WORKBOOK):
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    wanted = reading.sheet and reading.sheet.casefold()
    if not (sheets := [s for s in book.worksheets if wanted in (None, s.title.casefold())]):
        raise ValueError(f"{path} has no sheet {reading.sheet!r}; it has {book.sheetnames}")
    for rows in (partial(_sheet_rows, path, sheet) for sheet in sheets):
        yield Grid(None, list(itertools.islice(rows(), HEAD_ROWS)), rows)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding) as file:
            while line := file.readline(MAX_LINE + 1):
                if len(line) > MAX_LINE:
                    raise ValueError(f"{path} has a line past the limit of {MAX_LINE:,} characters")
                yield line.removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        advice = f"set {option('encoding')}, such as to cp1252 or utf-16"
        raise ValueError(f"{path} is not {encoding} text; {advice}") from error


def _split(path: Path, mark: str, reading: Reading, strict: bool) -> Iterator[list[str]]:
    lines = _lines(path, reading.encoding)
    if mark == " ":
        lines = (_SPACE_BEFORE_CLOCK.sub(r"\1T", ln.replace("\t", " ").strip()) for ln in lines)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    quote = '"' if reading.quotes else None
    return csv.reader(lines, delimiter=mark, quotechar=quote, skipinitialspace=True, strict=strict)


def _sheet_rows(path: Path, sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs write wrong ones.
    with parsing(path, _WORKBOOK):
        for index, row in enumerate(sheet.iter_rows(values_only=True)):
            if index == _SHEET_ROWS:  # openpyxl makes up every row before a number that it meets.
                raise ValueError(f"a sheet cannot have more than {_SHEET_ROWS:,} rows")
            yield [_as_text(cell) for cell in row]


def _as_text(cell: object) -> str:
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return "" if cell is None else Stored(cell) if isinstance(cell, float) else str(cell)
