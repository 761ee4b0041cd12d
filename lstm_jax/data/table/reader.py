"""From a file to the cells of the columns asked for. The other columns are never held."""

import functools
import itertools
import reprlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa  # type: ignore[import-untyped]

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
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of 2 GiB")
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
    rows = itertools.islice(enumerate(grid.rows(), 1), index + 1, None)
    filled = ((number, row) for number, row in rows if "".join(row).strip())
    for count in itertools.count(0, _CHUNK_ROWS):
        chunk = list(itertools.islice(filled, _CHUNK_ROWS))
        _check_rows(path, count + len(chunk))
        cells = pd.DataFrame(
            {
                name: [row[place].strip() if place < len(row) else "" for _, row in chunk]
                for name, place in columns.items()
            },
            np.array([number for number, _ in chunk], np.int64),
            dtype="str",
        )
        if grid.separator is not None:
            cells[_RAGGED] = np.array(
                [len(row) < named or any(map(str.strip, row[len(header) :])) for _, row in chunk],
                bool,
            )
        yield cells
        if len(chunk) < _CHUNK_ROWS:
            return


def _parquet(path: Path, names: Sequence[str], optional: Sequence[str], reading: Reading) -> Table:
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            _check_rows(path, file.metadata.num_rows)
            header = file.schema_arrow.names
            texts = {
                name: file.read([header[place]]).column(0).cast(pa.large_string()).fill_null("")
                for name, place in places(path, header, names, optional).items()
            }
    except pa.ArrowException as error:
        raise ValueError(f"{path} is damaged, or is no Parquet table of values: {error}") from error
    cells = pd.DataFrame({name: pd.Series(t, dtype="str").str.strip() for name, t in texts.items()})
    cells.index += 1
    return Table(path, cells[(cells != "").any(axis=1)], reading, None, pd.Series(dtype="str"), [])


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
