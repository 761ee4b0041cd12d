"""Which split each row belongs to. Splits go by time, alike for all series."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.data.table.stamps import Times

PARTS = {"training": 0, "validation": 1, "test": 2}
UNUSED = 3


def split_by_time(times: Times, ends: Mapping[str, float | str]) -> NDArray[np.int8]:
    """One of `PARTS` for each time, or `UNUSED`. `ends` are the three settings, by name."""
    distinct = np.unique(times)
    counts = [_count(distinct, name, end) for name, end in ends.items()]
    for (name, end), count, before in zip(ends.items(), counts, [0, *counts], strict=False):
        if count <= before:
            raise ValueError(
                f"{name} is {end}, which leaves its split empty; the times run from "
                f"{pd.Index(distinct)[0]} to {pd.Index(distinct)[-1]}"
            )
    return np.searchsorted(distinct[np.array(counts) - 1], times).astype(np.int8)


def _count(times: Times, name: str, end: float | str) -> int:
    """How many of the times there are up to a share, a number, or the end of a day or month."""
    if isinstance(end, float | int) and 0 < end <= 1:
        return round(end * len(times))
    text = str(end).removesuffix(".0")
    try:
        if times.dtype.kind != "M":
            return int(np.searchsorted(times, float(text), "right"))
        if text[:4].isdigit():  # Any other order would be a guess.
            with warnings.catch_warnings(action="ignore"):
                last = pd.Period(text).end_time.to_datetime64().astype(times.dtype)
            return int(np.searchsorted(times, last, "right"))
    except ValueError:
        pass
    example = (
        "a date such as 2020-12-31" if times.dtype.kind == "M" else "a number, as the times are"
    )
    raise ValueError(f"{name} must be a share up to 1, or {example}; got {end!r}")
