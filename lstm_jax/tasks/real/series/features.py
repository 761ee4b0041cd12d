"""From columns to a model's inputs, with scalers and vocabularies of the training rows alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.data.series import Series
from lstm_jax.data.step import DAY
from lstm_jax.data.table.labels import coded, indices
from lstm_jax.data.table.stamps import Times

MAX_CATEGORIES = 200
_YEAR = 365.2425 * DAY
_CYCLES = {"day": DAY, "week": 7 * DAY, "year": _YEAR}
HARMONICS = {"day": 2, "week": 3, "year": 2}  # Three tell any weekday from the others.

Features = NDArray[np.float32]


def fit_column(name: str, values: pd.Series) -> dict[str, Any]:
    """Its mean and deviation, or its labels."""
    if values.isna().all():
        raise ValueError(f"the column {name!r} has no value in the training split")
    if values.dtype == float:
        return {"mean": float(values.mean()), "deviation": _deviation(values)}
    labels = sorted(values.dropna().unique())
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(
            f"the column {name!r} holds text, such as {labels[0]!r}, with more than the limit of "
            f"{MAX_CATEGORIES} different labels"
        )
    return {"labels": labels}


def fit_each_series(series: Series, name: str, training: NDArray[np.bool_]) -> dict[str, Any]:
    """The mean and deviation of a column in each series where it varies."""
    groups = series.values[name][training].groupby(series.owners[training])
    moments = pd.DataFrame({"mean": groups.mean(), "deviation": groups.std(ddof=0)})
    moments = moments[groups.max() > groups.min()]
    names = [series.names[owner] for owner in moments.index]
    return {"names": names, **{key: moments[key].tolist() for key in ("mean", "deviation")}}


def fit_flat(series: Series, name: str) -> dict[str, Any]:
    """The same for each series where it is constant, which a larger scale would round away."""
    groups = series.values[name].groupby(series.owners)
    levels = groups.max()[groups.max() == groups.min()]
    names = [series.names[owner] for owner in levels.index]
    return {"names": names, "mean": levels.tolist(), "deviation": [abs(x) or 1.0 for x in levels]}


def replaced(known: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Two results of `fit_each_series` as one. A series that both have is as in `own`."""
    kept = np.flatnonzero(indices(known.get("names", []), own["names"]) < 0)
    return {key: [known[key][index] for index in kept] + values for key, values in own.items()}


def signed(series: Series, name: str, rows: NDArray[np.bool_]) -> list[str]:
    """The series in which a column is negative in any of those rows."""
    negative = rows & (series.values[name] < 0).to_numpy()
    return [series.names[owner] for owner in np.unique(series.owners[negative])]


def scalers(names: Sequence[str], column: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """A target's mean and deviation for each series: its own, or else those of all together."""
    own = column.get("series", {})
    places = indices(names, own.get("names", []))
    mean, deviation = (np.append(own.get(k, []), column[k])[places] for k in ("mean", "deviation"))
    return mean, deviation


def encoded(series: Series, names: Sequence[str], columns: dict[str, Any]) -> Features:
    """Numbers standardised and with a flag for missing, and labels one-hot. Missing is zero."""
    parts: list[np.ndarray] = [np.empty((len(series.times), 0), np.float32)]
    for name in names:
        values, column = series.values[name], columns[name]
        if "labels" in column:
            codes = coded(pd.Categorical(values), column["labels"])
            if len(unknown := values[(codes < 0) & values.notna()]):
                note = f"labels in {name!r} such as {unknown.iloc[0]!r} were not trained on"
                series.notes.append(f"{note}, and count as missing")
            parts.append(codes[:, None] == np.arange(len(column["labels"])))
        else:
            scaled = (values.to_numpy() - column["mean"]) / column["deviation"]
            parts.append(np.stack([np.nan_to_num(scaled), np.isnan(scaled)], 1, dtype=np.float32))
    return np.concatenate(parts, axis=1, dtype=np.float32)


def cycles_in(times: Times, step_seconds: float | None) -> list[str]:
    """Those that the step resolves, and that the training times go through twice."""
    if step_seconds is None:
        return []
    span = np.ptp(times) / np.timedelta64(1, "s") + step_seconds
    return [name for name, length in _CYCLES.items() if 1.5 * step_seconds < length <= span / 1.99]


def calendar(times: Times, cycles: Sequence[str]) -> Features:
    """The phase in each cycle, as sines and cosines."""
    features = np.empty((len(times), 2 * sum(HARMONICS[name] for name in cycles)), np.float32)
    waves = ((name, harmonic + 1) for name in cycles for harmonic in range(HARMONICS[name]))
    for index, (name, harmonic) in enumerate(waves):
        angle = 2 * np.pi * harmonic * times.astype("datetime64[s]").astype(float) / _CYCLES[name]
        features[:, 2 * index], features[:, 2 * index + 1] = np.sin(angle), np.cos(angle)
    return features


def _deviation(values: pd.Series) -> float:
    # Rounding gives a constant column a tiny deviation, by which nothing should be divided.
    return float(values.std(ddof=0)) if values.max() > values.min() else 1.0
