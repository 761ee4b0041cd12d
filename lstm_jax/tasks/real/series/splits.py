"""Which split each row belongs to. Splits go by time, and folds test the test split once."""

import warnings
import zlib
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.data.series import Series
from lstm_jax.data.table.labels import folded
from lstm_jax.data.table.stamps import Times

PARTS = {"training": 0, "validation": 1, "test": 2}
UNUSED = 3

FoldBy = Literal["time", "series"]
Parts = NDArray[np.int8]


class Fold(NamedTuple):
    """One of `total` folds, counted from 1.

    With no `number`, it is the run that has the most to learn from: the last in time, or one that
    holds out no series.
    """

    total: int
    by: FoldBy
    number: int | None

    def validate(self) -> None:
        """Raises `ValueError` unless the settings fit together."""
        if self.by == "series" and self.total == 1:
            raise ValueError("fold_by is series, so folds must be 2 or more")
        if self.number and self.number > self.total:
            raise ValueError(f"fold must be at most folds, {self.total}; got {self.number}")

    @property
    def others(self) -> range:
        """The numbers of the folds that the run with no number needs besides."""
        return range(0) if self.number else range(1, self.total + (self.by == "series"))

    def in_time(self, times: Times, parts: Parts) -> Parts:
        """It tests one stretch of the test split. Validation moves up to it, and training grows."""
        if self.by != "time" or self.total == 1:
            return parts
        distinct, firsts = np.unique(times, return_index=True)
        training, validation, test = np.bincount(parts[firsts])[:UNUSED]
        if test < self.total:
            raise ValueError(f"folds is {self.total}, but the test split has only {test} times")
        number = self.number or self.total
        start, end = (test * n // self.total for n in (number - 1, number))
        counts = training + np.array([start, validation + start, validation + end])
        return np.searchsorted(distinct[counts - 1], times).astype(np.int8)

    def of_series(self, series: Series, parts: Parts) -> Parts:
        """Only its own series are tested, and only the others are trained and validated on."""
        if self.by != "series":
            return parts
        tested = parts == PARTS["test"]
        owners = np.unique(series.owners[tested]).tolist()
        if len(owners) < self.total:
            raise ValueError(
                f"folds is {self.total}, but the test split has only {len(owners)} series to hold "
                "out; lower it, name their column in id, or fold by time"
            )
        if self.number is None:
            return parts
        # Shuffled, since neighbours by name are often alike, and the same way for every seed.
        owners.sort(key=lambda owner: zlib.crc32(folded(series.names[owner]).encode()))
        held_out = np.isin(series.owners, owners[self.number - 1 :: self.total])
        return np.where(held_out == tested, parts, UNUSED).astype(np.int8)


def split_by_time(times: Times, ends: Mapping[str, float | str]) -> Parts:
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
