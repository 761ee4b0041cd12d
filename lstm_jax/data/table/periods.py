"""The periods of pandas, which Parquet holds as counts from 1970."""

import json
from typing import Any

import pandas as pd
import pyarrow as pa  # type: ignore[import-untyped]

from lstm_jax.data.table.table import Reading


def parquet_texts(field: Any, column: Any, reading: Reading) -> pd.Series:
    """The text of each cell. A period is a month, a calendar quarter, or else its start."""
    if (frequency := _frequency(field)) and reading.dates != "number" and not reading.format_1:
        counts = column.cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
        periods = pd.PeriodIndex.from_ordinals(counts, freq=frequency)
        times = periods if frequency in ("M", "Q-DEC") else periods.to_timestamp()
        column = pa.array(times.astype(str).to_numpy(object), mask=periods.isna())
    return pd.Series(column.cast(pa.large_string()).fill_null(""), dtype="str").str.strip()


def _frequency(field: Any) -> str | None:
    """It is in the type once pandas has registered that with Arrow, and else in the metadata."""
    about = field.metadata or {}
    if about.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(about[b"ARROW:extension:metadata"])["freq"])
    return getattr(field.type, "freq", None)
