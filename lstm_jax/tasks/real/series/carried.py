"""Calibrating from a file's past, and what a run saves of it for a short file or an export.

A saved memory is in units of a context's deviation, so that it suits a series of any size.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from lstm_jax.data.table.labels import indices
from lstm_jax.tasks.real.series import calibration
from lstm_jax.tasks.real.series.calibration import Memory, ratio
from lstm_jax.tasks.real.series.encoded import Encoded, Forecasts, ages

# A saved memory counts for so many errors, which a series' own soon outweigh.
_WEIGHT = 10


class Past(NamedTuple):
    """The rows of some series.

    Attributes:
        values: Of the targets.
        owners: The series of each row.
        trained: How many of each series' first rows the model was trained on.
    """

    values: np.ndarray
    owners: np.ndarray
    trained: np.ndarray
    context: int
    horizon: int
    levels: tuple[float, ...]

    @classmethod
    def of(cls, encoded: Encoded, trained: np.ndarray) -> Self:
        """`trained` marks the rows that the model was trained on."""
        owners, windows = encoded.series.owners, encoded.windows
        counts = np.bincount(owners[trained], minlength=len(encoded.series.names))
        return cls(
            encoded.values, owners, counts, windows.context, windows.horizon, windows.quantiles
        )

    def origins(self, wanted: np.ndarray, most: float = np.inf) -> np.ndarray:
        """Those `wanted`, and up to `most` before them that have an error to learn from."""
        rows, last = np.arange(len(self.owners)), np.full(len(self.trained), -1)
        last[self.owners[wanted]] = wanted
        first = np.maximum(self.trained - self.horizon + 1, self.context)
        before = last[self.owners] - rows
        earlier = (ages(self.owners) >= first[self.owners]) & (before >= 0) & (before <= most)
        return np.union1d(wanted, rows[earlier])

    def unseen(self, made: Forecasts) -> Forecasts:
        """Without the actual values that the model was trained on."""
        firsts = np.searchsorted(self.owners, made.owners) + self.trained[made.owners]
        return made.scoring(made.rows >= firsts[:, None])

    def calibrated(self, made: Forecasts, start: Memory | None = None) -> tuple[Forecasts, Memory]:
        """From any saved memory of each series, to that of each in `made` after its last origin."""
        if start is None:
            start = Memory.blank((len(self.trained), *made.actual.shape[1:]), len(self.levels))
        made = self.unseen(made)
        # An error says little of later ones while the context is not whole, so each starts anew.
        anew = (np.diff(made.owners, prepend=-1) > 0) | (
            ages(self.owners)[made.origins] <= self.context
        )
        runs, lasts = np.cumsum(anew) - 1, np.diff(made.owners, append=-1) != 0
        spreads = self._spreads(made.origins[anew] - 1, made.owners[anew])
        start = start.take(made.owners[anew]).times(spreads)
        predicted, memory = calibration.calibrated(
            made.predicted, made.actual, made.floors, runs, self.levels, start
        )
        memory = memory.take(runs[lasts])
        # A context that is all but flat is no measure of the errors.
        least = memory.usual.mean(axis=1, keepdims=True) / 10
        ends = self.last_valued(made.origins[lasts])
        unit = np.maximum(self._spreads(ends, made.owners[lasts]), least)
        memory = memory._replace(counts=np.minimum(memory.counts, _WEIGHT))
        return made._replace(predicted=predicted), memory.times(ratio(np.ones(()), unit))

    def last_valued(self, rows: np.ndarray) -> np.ndarray:
        """The last row up to each of those that has a value, or else its series' first."""
        valued = ~np.isnan(self.values).all(axis=1) | (ages(self.owners) == 0)
        return np.maximum.accumulate(valued * np.arange(len(valued)))[rows]

    def _spreads(self, ends: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """The deviation of the context that ends at each of those rows, `(ends, 1, targets)`."""
        rows = ends[:, None] - np.arange(self.context)
        inside = rows >= np.searchsorted(self.owners, owners)[:, None]
        window = np.where(inside[..., None], self.values[rows.clip(0)], np.nan)
        return np.ma.masked_invalid(window).std(axis=1, keepdims=True).filled(0)


def typical(memory: Memory) -> Memory:
    """That of a middling series among those that have had errors, with no bias."""

    def median(part: np.ndarray) -> np.ndarray:
        unknown = np.broadcast_to(memory.counts.T == 0, part.T.shape).T
        return np.ma.median(np.ma.array(part, mask=unknown), axis=0, keepdims=True).filled(0)

    counts, usual, _, bias, shifts = map(median, memory)
    return Memory(counts, usual, usual, 0 * bias, shifts)


def as_json(names: Sequence[str], latest: Memory, otherwise: Memory) -> dict[str, Any]:
    """The memories of those series, and last the one for any other."""
    parts = zip(Memory._fields, latest, otherwise, strict=True)
    return {"names": list(names)} | {n: np.vstack(both).round(6).tolist() for n, *both in parts}


def recalled(saved: dict[str, Any], names: Sequence[str], continued: Any = True) -> Memory:
    """For each series, its own if it is `continued` from there, or else the one for any other."""
    places = np.where(continued, indices(names, saved["names"]), -1)
    return Memory(*(np.array(saved[name]) for name in Memory._fields)).take(places)


def corrections(
    saved: dict[str, Any], names: Sequence[str], levels: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """As `Memory.correction`, for each series. Those of a regression are fixed offsets."""
    if "offsets" in saved:
        offsets = np.tile(saved["offsets"], (len(names), 1, 1, 1))
        return np.ones_like(offsets), offsets
    return recalled(saved, names).correction(calibration.normal_quantiles(levels))
