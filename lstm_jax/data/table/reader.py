"""From a file to the cells of the columns asked for. The other columns are never held."""

import functools
import itertools
import reprlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa  # type: ignore[import-untyped]

from lstm_jax.data.checks import check_size, parsing
from lstm_jax.data.table import formats
from lstm_jax.data.table.formats import MAX_BYTES, Grid
from lstm_jax.data.table.header import find_header, places
from lstm_jax.data.table.table import Reading, Table

MAX_ROWS = 20_000_000
_CHUNK_ROWS = 20_000
# How many rows that are not data may stand below the header, and at the end.
_MOST_ABOVE, _MOST_BELOW = 3, 20
_UNREAD = (".xls", ".ods", ".numbers", ".gz", ".zip", ".json")
_RAGGED = "\0ragged"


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
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(f"{path} is a {suffix} file; save it as CSV, .xlsx or Parquet")
    check_size(path, path.stat().st_size, MAX_BYTES)
    if suffix in (".parquet", ".pq"):
        table = _parquet(path, names, optional, reading)
    else:
        table = _rows(path, names, optional, reading, times)
    table = _trimmed(table, names[0], is_data)
    if _RAGGED in table.cells and (ragged := table.cells.pop(_RAGGED)).any():
        raise ValueError(
            f"{path}, row {ragged.idxmax()}: it does not have as many cells as the header; put "
            f"quotes around a cell that holds the separator {table.separator!r}"
        )
    return table


def _rows(
    path: Path,
    names: Sequence[str],
    optional: Sequence[str],
    reading: Reading,
    times: Sequence[str],
) -> Table:
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    with (formats.sheet_grids if is_workbook else formats.text_grids)(path, reading) as grids:
        grid, index = find_header(path, grids, names)
        if len(grid.head[index]) == 1 and not is_workbook:  # Then a comma separates nothing.
            whole = functools.partial(formats.delimited_rows, path, formats.NO_SEPARATOR, reading)
            grid = grid._replace(rows=whole)
        columns = places(path, grid.head[index], names, optional)
        cells = pd.concat(_chunks(path, grid, index, columns))
    mute = [columns[name] for name in times if name in columns]
    first = (c for row in grid.head[index + 1 :] for i, c in enumerate(row) if i not in mute)
    sample = pd.Series([cell.strip() for cell in first], dtype="str")
    return Table(path, cells, reading, grid.separator, sample, [])


def _chunks(path: Path, grid: Grid, index: int, columns: dict[str, int]) -> Iterator[pd.DataFrame]:
    header = grid.head[index]
    named = max(place for place, cell in enumerate(header, 1) if cell.strip())
    rows, size = itertools.islice(enumerate(grid.rows(), 1), index + 1, None), 0
    for count in itertools.count(0, _CHUNK_ROWS):
        texts: dict[str, list[str]] = {name: [] for name in columns}
        numbers, ragged, seen = [], [], 0
        for number, row in itertools.islice(rows, _CHUNK_ROWS):
            seen += 1
            if any(map(str.strip, row)):
                numbers.append(number)
                ragged.append(len(row) < named or any(map(str.strip, row[len(header) :])))
                for name, place in columns.items():
                    texts[name].append(row[place].strip() if place < len(row) else "")
        _check_rows(path, count + seen)
        # A workbook stores a text once, however many cells show it.
        size += sum(sum(map(len, column)) for column in texts.values())
        check_size(path, size, MAX_BYTES, "unpacks to more")
        cells = pd.DataFrame(texts, np.array(numbers, np.int64), dtype="str")
        if grid.separator is not None:
            cells[_RAGGED] = np.array(ragged, bool)
        yield cells
        if seen < _CHUNK_ROWS:
            return


def _parquet(path: Path, names: Sequence[str], optional: Sequence[str], reading: Reading) -> Table:
    from pyarrow import parquet

    parsed = functools.partial(parsing, path, "Parquet table of values")
    with path.open("rb") as stream:
        with parsed():
            about = parquet.read_metadata(stream)
            header = about.schema.to_arrow_schema().names
        columns = places(path, header, names, optional)
        wanted = [header[place] for place in columns.values()]
        with parsed():
            groups = [about.row_group(index) for index in range(about.num_row_groups)]
            parts = (group.column(i) for group in groups for i in range(group.num_columns))
            size = sum(p.total_uncompressed_size for p in parts if p.path_in_schema in wanted)
            # Texts stay in their dictionaries until it is known how much they would take.
            file = parquet.ParquetFile(stream, read_dictionary=wanted)
        _check_rows(path, max(about.num_rows, sum(group.num_rows for group in groups)))
        check_size(path, size, MAX_BYTES, "unpacks to more")
        with parsed():
            stored = file.read(wanted).select(wanted)
            stored.validate(full=True)
            size = sum(_text_bytes(chunk) for column in stored for chunk in column.chunks)
    check_size(path, size, MAX_BYTES, "unpacks to more")
    with parsed():
        texts = (column.cast(pa.large_string()).fill_null("") for column in stored)
        cells = pd.DataFrame(
            {n: pd.Series(t, dtype="str").str.strip() for n, t in zip(columns, texts, strict=True)}
        )
    cells.index += 1
    return Table(path, cells[(cells != "").any(axis=1)], reading, None, pd.Series(dtype="str"), [])


def _text_bytes(chunk: Any) -> int:
    from pyarrow import compute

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

    column = table.cells[key]
    if column.empty:
        raise ValueError(f"{table.path} has a header, but no rows")
    start = margin(column.iloc[: _MOST_ABOVE + 1])
    end = len(column) - margin(column.iloc[::-1].iloc[: _MOST_BELOW + 1])
    for cut in (column.iloc[:start], column.iloc[end:]):
        if len(cut):
            rows = f"row {cut.index[0]}" + f" and {len(cut) - 1} more" * (len(cut) > 1)
            table.note(f"left out {rows}, where {key!r} is {reprlib.repr(cut.iloc[0])}")
    return table._replace(cells=table.cells.iloc[start:end])
