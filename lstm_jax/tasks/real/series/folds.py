"""How each fold of a back-test divides the rows. Between them, they test the test split once."""

import zlib
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lstm_jax.data.series import Series
from lstm_jax.data.table.labels import folded
from lstm_jax.data.table.stamps import Times
from lstm_jax.tasks.real.series import features
from lstm_jax.tasks.real.series.splits import PARTS, UNUSED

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


def with_own_scales(fitted: dict[str, Any], series: Series, in_time: Parts) -> dict[str, Any]:
    """Where each series has its own scaler, one that is held out gets that of its own past.

    That is how `predict` scales a new series. No other series, and so no weight, depends on it.
    """
    past = in_time == PARTS["training"]
    columns = {
        name: column | {"series": features.fit_each_series(series, name, past)}
        for name, column in fitted["columns"].items()
        if "series" in column
    }
    return fitted | {"columns": fitted["columns"] | columns}
