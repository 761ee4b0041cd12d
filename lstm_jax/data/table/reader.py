"""From a file to the cells of the columns asked for. The other columns are never held."""

import itertools
import re
import reprlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa  # type: ignore[import-untyped]
from pyarrow import compute, parquet

from lstm_jax.data.checks import check_size, parsing
from lstm_jax.data.table import formats
from lstm_jax.data.table.formats import MAX_BYTES, NO_SEPARATOR, SEPARATORS, Grid, Stored
from lstm_jax.data.table.header import find_header, places
from lstm_jax.data.table.numbers import shown_marks
from lstm_jax.data.table.periods import parquet_texts
from lstm_jax.data.table.table import Reading, Table

MAX_ROWS = 20_000_000
_CHUNK_ROWS = 20_000
# How many rows that are not data may stand below the header, and at the end.
_MOST_ABOVE, _MOST_BELOW = 3, 20
_UNREAD = (".xls", ".ods", ".numbers", ".gz", ".zip", ".json")
_RAGGED = "\0ragged"
_NUMBER, _CONTENT = re.compile(r"\W*\d[\W\d]*"), re.compile(rf"[^\s{SEPARATORS}]")


def read_table(
    path: Path,
    names: Sequence[str],
    reading: Reading,
    optional: Sequence[str] = (),
    is_data: Callable[[pd.Series], pd.Series] = lambda cells: cells != "",
    times: Sequence[str] = (),
) -> Table:
    """The columns `names` of a delimited file, a workbook or Parquet, and any of the `optional`.

    `is_data` tells from the first of `names` where a row of units ends and a footer begins.
    The columns in `times` say nothing of how numbers are written.
    """
    if (suffix := path.suffix.lower()) in _UNREAD:
        raise ValueError(f"{path} is a {suffix} file; save it as CSV, .xlsx or Parquet")
    check_size(path, path.stat().st_size, MAX_BYTES)
    if suffix in (".parquet", ".pq"):
        return _trimmed(_parquet(path, names, optional, reading), names[0], is_data)
    grids = formats.sheet_grids if suffix in (".xlsx", ".xlsm") else formats.text_grids
    with warnings.catch_warnings(action="ignore"):  # Of a workbook's styles, which are not read.
        grid, index = find_header(path, grids(path, reading), names)
        if len(grid.head[index]) == 1 and grid.separator:  # Then a comma separates nothing.
            grid = grid._replace(rows=partial(formats.delimited_rows, path, NO_SEPARATOR, reading))
        columns = places(path, grid.head[index], names, optional)
        stored: dict[str, list[int]] = {name: [] for name in columns}
        cells = pd.concat(_chunks(path, grid, index, columns, stored))
    texts = _texts(grid, index, [columns.get(name) for name in times], reading.format_1)
    marks, ragged = cache(partial(shown_marks, texts, reading)), cells.pop(_RAGGED)
    table = Table(path, cells, reading, grid.separator, stored, marks, [])
    table = _trimmed(table, names[0], is_data)
    if grid.separator and (ragged := ragged[table.cells.index]).any():
        raise ValueError(
            f"{path}, row {ragged.idxmax()}: it does not have as many cells as the header; write "
            f"{grid.separator!r} for an empty cell too, and put quotes around a cell that holds it"
        )
    return table


def _texts(grid: Grid, index: int, mute: list[Any], format_1: bool) -> Iterator[tuple[int, str]]:
    """The place and text of every cell that someone spelt. Format 1 took all of the first rows."""
    with warnings.catch_warnings(action="ignore"):
        for row in itertools.islice(grid.head if format_1 else grid.rows(), index + 1, None):
            spelt = ((p, c) for p, c in enumerate(row) if format_1 or not isinstance(c, Stored))
            yield from ((place, cell.strip()) for place, cell in spelt if place not in mute)


def _chunks(
    path: Path, grid: Grid, index: int, columns: dict[str, int], stored: dict[str, list[int]]
) -> Iterator[pd.DataFrame]:
    header, size = grid.head[index], 0
    named = [place for place, cell in enumerate(header) if _CONTENT.search(cell)]
    # A row may stop before remarks that are not read. If it lacks a number, who knows which?
    numeric = {p for row in grid.head[index:] for p, c in enumerate(row) if _NUMBER.fullmatch(c)}
    last = max([*columns.values(), *(p for p in named if p in numeric or grid.separator == " ")])
    rows = itertools.islice(enumerate(grid.rows(), 1), index + 1, None)
    for first in itertools.chain([(index, [])], rows):  # An empty row, so that there is a chunk.
        texts: dict[str, list[str]] = {name: [] for name in columns}
        ragged = {}
        for number, row in itertools.chain([first], itertools.islice(rows, _CHUNK_ROWS)):
            if _CONTENT.search("".join(row)):
                ragged[number] = len(row) <= last or any(map(_CONTENT.search, row[len(header) :]))
                for name, place in columns.items():
                    texts[name].append((cell := row[place] if place < len(row) else "").strip())
                    if isinstance(cell, Stored):
                        stored[name].append(number)
        _check_rows(path, number - index - 1)
        # A workbook stores a text once, however many cells show it.
        size += sum(sum(map(len, column)) for column in texts.values())
        check_size(path, size, MAX_BYTES, "unpacks to more")
        cells = pd.DataFrame(texts, np.array(list(ragged), np.int64), dtype="str")
        yield cells.assign(**{_RAGGED: np.array(list(ragged.values()), bool)})


def _parquet(path: Path, names: Sequence[str], optional: Sequence[str], reading: Reading) -> Table:
    parsed = partial(parsing, path, "Parquet table of values")
    with path.open("rb") as stream:
        with parsed():
            about = parquet.read_metadata(stream)
            header = about.schema.to_arrow_schema().names
            groups = [about.row_group(index) for index in range(about.num_row_groups)]
            parts = [group.column(i) for group in groups for i in range(group.num_columns)]
            sizes = [(part.path_in_schema, part.total_uncompressed_size) for part in parts]
        columns = places(path, header, names, optional)
        wanted = [header[place] for place in columns.values()]
        _check_rows(path, max(about.num_rows, sum(group.num_rows for group in groups)))
        check_size(path, sum(n for c, n in sizes if c in wanted), MAX_BYTES, "unpacks to more")
        with parsed():  # Texts stay in their dictionaries until it is known how much they take.
            read = parquet.ParquetFile(stream, read_dictionary=wanted).read(wanted).select(wanted)
            read.validate(full=True)
            size = sum(_text_bytes(chunk) for column in read for chunk in column.chunks)
    check_size(path, size, MAX_BYTES, "unpacks to more")
    with parsed():
        texts = (parquet_texts(*pair, reading) for pair in zip(read.schema, read, strict=True))
        cells = pd.DataFrame(dict(zip(columns, texts, strict=True)))
    cells.index += 1
    kinds = zip(columns, map(str, read.schema.types), strict=True)
    stored = {name: cells.index for name, kind in kinds if re.match("float|double|decimal", kind)}
    return Table(path, cells[(cells != "").any(axis=1)], reading, None, stored, list, [])


def _text_bytes(chunk: Any) -> int:
    if not pa.types.is_dictionary(chunk.type):
        return chunk.nbytes
    lengths = compute.binary_length(chunk.dictionary.cast(pa.large_string()))
    return lengths.take(chunk.indices).sum().as_py() or 0


def _check_rows(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"{path} has more than the limit of {MAX_ROWS:,} rows")


def _trimmed(table: Table, key: str, is_data: Callable[[pd.Series], pd.Series]) -> Table:
    def margin(cells: pd.Series) -> int:
        # With no data in sight, nothing is cut, and the column's own reader names the bad cell.
        return int(np.argmax(is_data(cells))) if len(cells) else 0

    if (column := table.cells[key]).empty:
        raise ValueError(f"{table.path} has a header, but no rows")
    start = margin(column.iloc[: _MOST_ABOVE + 1])
    end = len(column) - margin(column.iloc[::-1].iloc[: _MOST_BELOW + 1])
    for cut in (column.iloc[:start], column.iloc[end:]):
        if len(cut):
            rows = f"row {cut.index[0]}" + f" and {len(cut) - 1} more" * (len(cut) > 1)
            table.note(f"left out {rows}, where {key!r} is {reprlib.repr(cut.iloc[0])}")
    return table._replace(cells=table.cells.iloc[start:end])
