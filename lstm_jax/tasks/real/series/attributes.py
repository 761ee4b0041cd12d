"""What describes each series, from a table with one row for each."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lstm_jax.data.series import Columns, Series
from lstm_jax.data.table import Reading, is_numeric, labels, numbers, read_table
from lstm_jax.data.table.labels import coded, folded


def with_attributes(series: Series, path: Path, columns: Columns, reading: Reading) -> Series:
    """With the `columns` of the file, whose rows are matched by the series' names."""
    assert columns.id is not None
    names = [*columns.numbers, *columns.labels, *columns.either]
    table = read_table(path, [columns.id, *names], reading)

    def column(name: str) -> Any:
        numeric = name in columns.numbers or (name in columns.either and is_numeric(table, name))
        return numbers(table, name) if numeric else labels(table, name, required=False)

    ids = labels(table, columns.id, exact=len(set(map(folded, series.names))) < len(series.names))
    values = pd.DataFrame({name: column(name) for name in names})
    distinct = ~values.set_index(ids.codes).reset_index(allow_duplicates=True).duplicated()
    table.refuse(
        columns.id,
        distinct & pd.Series(ids.codes).duplicated(),
        "has a second row with other values; if they change with time, set task.join.time",
    )
    owners = coded(ids, series.names)
    lacking = np.setdiff1d(np.arange(len(series.names)), owners)
    if len(lacking) == len(series.names):
        raise ValueError(
            f"{path} has none of the series, such as {series.names[0]!r}; its column "
            f"{columns.id!r} starts with {ids[0]!r}"
        )
    if lacking.size:
        first = series.names[lacking[0]]
        table.note(f"{lacking.size} series, such as {first!r}, have no row, and count as missing")
    by_owner = values.set_axis(owners)[distinct.to_numpy() & (owners >= 0)]
    added = by_owner.reindex(series.owners).reset_index(drop=True)
    return series._replace(values=series.values.join(added), notes=series.notes + table.notes)
