"""Rows of text from delimited files and workbooks. One file can be read in several ways."""

import codecs
import contextlib
import csv
import datetime
import io
import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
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
_SEPARATORS = ",;\t| "
NO_SEPARATOR = "\x1f"
_SPACE_BEFORE_CLOCK = re.compile(r"(?<!\S)(\d+[-/.]\w+[-/.]\d+) +(?=\d\d?:\d\d)")


class Grid(NamedTuple):
    """One way to read a file: a separator, or a sheet. `head` is the first of its `rows`."""

    separator: str | None
    head: list[list[str]]
    rows: Callable[[], Iterator[list[str]]]


@contextlib.contextmanager
def text_grids(path: Path, reading: Reading) -> Iterator[Iterable[Grid]]:
    """A grid for each separator."""
    advice = f"{path} is not {reading.encoding} text; set {option('encoding')}, such as to cp1252"
    try:
        with _opened(path, reading) as file:
            start = file.read(MAX_LINE)
        if "\0" in start:
            raise UnicodeError
        if not start.strip():
            raise ValueError(f"{path} is empty")
        yield (
            Grid(mark, _head(start, mark, reading), partial(delimited_rows, path, mark, reading))
            for mark in _SEPARATORS
        )
    except UnicodeError as error:
        raise ValueError(f"{advice} or utf-16") from error


def delimited_rows(path: Path, separator: str, reading: Reading) -> Iterator[list[str]]:
    """Every row. Quotation marks that do not pair up are an error, for they swallow rows."""
    with _opened(path, reading) as file:
        done = 0
        try:
            for row in _split(_lines(file, path), separator, reading, strict=True):
                done += 1
                yield row
        except csv.Error as error:
            raise ValueError(
                f"{path}, row {done + 1}: {error}; if its quotation marks are plain text, set "
                "task.read.quotes to false (or --no-quotes)"
            ) from error


@contextlib.contextmanager
def sheet_grids(path: Path, reading: Reading) -> Iterator[Iterable[Grid]]:
    """A grid for each sheet. A formula gives the value that was saved with it."""
    import openpyxl  # Slow to import.

    check_zip(path, _WORKBOOK, MAX_BYTES)
    # The warnings are of styles, which are not read.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        with parsing(path, _WORKBOOK):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        wanted = reading.sheet and reading.sheet.casefold()
        sheets = [s for s in book.worksheets if wanted in (None, s.title.casefold())]
        if wanted is not None and not sheets:
            known = ", ".join(book.sheetnames)
            raise ValueError(f"{path} has no sheet {reading.sheet!r}; it has {known}")
        readers = (partial(_sheet_rows, path, sheet) for sheet in sheets)
        yield (Grid(None, list(itertools.islice(r(), HEAD_ROWS)), r) for r in readers)


def _opened(path: Path, reading: Reading) -> Any:
    try:
        marked = codecs.lookup(reading.encoding).name == "utf-8"
        return path.open(encoding="utf-8-sig" if marked else reading.encoding)
    except LookupError as error:
        raise ValueError(f"unknown text encoding {reading.encoding!r}") from error


def _lines(file: Any, path: Path) -> Iterator[str]:
    while line := file.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise ValueError(f"{path} has a line of more than the limit of {MAX_LINE:,} characters")
        yield line


def _split(lines: Iterable[str], separator: str, reading: Reading, strict: bool) -> Any:
    if separator == " ":
        lines = (_SPACE_BEFORE_CLOCK.sub(r"\1T", ln.replace("\t", " ").strip()) for ln in lines)
    quoting: Any = csv.QUOTE_MINIMAL if reading.quotes else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict
    )


def _head(start: str, separator: str, reading: Reading) -> list[list[str]]:
    head: list[list[str]] = []
    with contextlib.suppress(csv.Error):  # A wrong separator can make one huge cell.
        rows = _split(io.StringIO(start), separator, reading, strict=False)
        head += itertools.islice(rows, HEAD_ROWS)
    return head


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
    return "" if cell is None else str(cell)
