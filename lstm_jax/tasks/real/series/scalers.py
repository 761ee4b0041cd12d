"""From columns to a model's inputs, with scalers and vocabularies of the training rows alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.data.series import Series
from lstm_jax.data.step import DAY, Step
from lstm_jax.data.table.labels import coded, indices
from lstm_jax.data.table.stamps import Times
from lstm_jax.data.table.times import WEEKS_IN_DIGITS
from lstm_jax.tasks.real.series.reader import Reader, Roles

MAX_CATEGORIES = 200
_YEAR = 365.2425 * DAY
_CYCLES = {"day": DAY, "week": 7 * DAY, "year": _YEAR}
HARMONICS = {"day": 2, "week": 3, "year": 2}  # Three tell any weekday from the others.

Features = NDArray[np.float32]
Rows = NDArray[np.bool_]


def fit(
    reader: Reader, series: Series, steps: list[Step], training: Rows, past: Rows, calendar: bool
) -> dict[str, Any]:
    """What a run saves as `fitted`. `past` has the early rows of series that are held out, too."""
    roles, windows = reader.roles, reader.windows
    columns = {
        name: _fit_column(name, series.values[name][training])
        for name in (*roles.targets, *roles.past, *roles.known, *roles.static)
    }
    # Without the targets' past, a model could not know the scale of a series that is new. With it,
    # one that is held out is scaled as `predict` scales a new one, on which no weight depends.
    if windows.shows_targets and len(series.names) > 1:
        for name in roles.targets:
            columns[name]["series"] = _fit_each_series(series, name, past)
    finest = min(steps, key=lambda step: step.seconds or 0).seconds
    fitted = {
        "columns": columns,
        "cycles": _cycles_in(series.times[training], finest) if calendar else [],
        "files": [] if reader.id else series.names,
        "steps": [step.saved for step in steps],
    } | ({"weeks": True} if series.spelling == WEEKS_IN_DIGITS else {})
    if reader.format_1:
        return fitted
    negative = {
        n: np.unique(series.owners[training & (series.values[n] < 0)]) for n in roles.targets
    }
    signed = {name: [series.names[owner] for owner in own] for name, own in negative.items()}
    return fitted | {"signed": signed, "scale_free": windows.normalize != "none"}


class Scalers(NamedTuple):
    """Applies what `fit` found."""

    roles: Roles
    fitted: dict[str, Any]

    def names(self, series: Series) -> list[str]:
        """As `fitted` knows them. A new file continues a run's only series."""
        return self.fitted["files"] if len(self.fitted["files"]) == 1 else series.names

    def moments(self, names: Sequence[str]) -> np.ndarray:
        """Means and deviations, `(2, series, targets)`: a series' own, or those of all together."""

        def of(column: dict[str, Any]) -> list[np.ndarray]:
            own = column.get("series", {})
            places = indices(names, own.get("names", []))
            return [np.append(own.get(k, []), column[k])[places] for k in ("mean", "deviation")]

        return np.stack([of(self.fitted["columns"][name]) for name in self.roles.targets], axis=-1)

    def signed(self, names: Sequence[str], shows_targets: bool) -> np.ndarray:
        """Which targets were negative in training, by series. A regression pools its series."""
        known = [self.fitted.get("signed", {}).get(name) for name in self.roles.targets]
        if not shows_targets:
            return np.tile([own != [] for own in known], (len(names), 1))
        return np.stack([indices(names, own or []) >= 0 for own in known], axis=-1)

    def standardised(self, series: Series, names: Sequence[str]) -> Features:
        """The targets, or columns that predict them."""
        mean, deviation = self.moments(self.names(series))[:, series.owners]
        return ((series.values[list(names)].to_numpy(float) - mean) / deviation).astype(np.float32)

    def encoded(self, series: Series, names: Sequence[str]) -> Features:
        """Numbers standardised and with a flag for missing, and labels one-hot. Missing is zero."""
        parts: list[np.ndarray] = [np.empty((len(series.times), 0), np.float32)]
        for name in names:
            values, column = series.values[name], self.fitted["columns"][name]
            if "labels" in column:
                codes = coded(pd.Categorical(values), column["labels"])
                if len(unknown := values[(codes < 0) & values.notna()]):
                    note = f"labels in {name!r} such as {unknown.iloc[0]!r} were not trained on"
                    series.notes.append(f"{note}, and count as missing")
                parts.append(codes[:, None] == np.arange(len(column["labels"])))
            else:
                scaled = (values.to_numpy() - column["mean"]) / column["deviation"]
                parts.append(
                    np.stack([np.nan_to_num(scaled), np.isnan(scaled)], 1, dtype=np.float32)
                )
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def calendar(self, times: Times) -> Features:
        """The phase in each cycle, as sines and cosines."""
        waves = [(name, n + 1) for name in self.fitted["cycles"] for n in range(HARMONICS[name])]
        features = np.empty((len(times), 2 * len(waves)), np.float32)
        for index, (name, n) in enumerate(waves):
            angle = 2 * np.pi * n * times.astype("datetime64[s]").astype(float) / _CYCLES[name]
            features[:, 2 * index], features[:, 2 * index + 1] = np.sin(angle), np.cos(angle)
        return features

    def rescaled(self, series: Series, normalize: str) -> Self:
        """A series that is new, or in much smaller units, is scaled by its own past."""
        columns, names = dict(self.fitted["columns"]), self.names(series)
        # Format 1 took a series for new even if it had been tested.
        tested = self.fitted.get("tested", {}).get("names", []) if "signed" in self.fitted else []
        scale_free, named = self.fitted.get("scale_free", False), series._replace(names=names)
        for name, deviation in zip(self.roles.targets, self.moments(names)[1].T, strict=True):
            known = columns[name].get("series", {})
            new = bool(known) & (indices(names, known.get("names", [])) < 0)
            new &= indices(names, tested) < 0
            if new.any():
                series.notes.append(f"series such as {series.names[new.argmax()]!r} are new")
            # No series that was trained on spans less than its deviation.
            groups = series.values[name].groupby(series.owners)
            small = (groups.max() - groups.min()).to_numpy() < deviation
            small &= scale_free or normalize == "mean"
            own = _fit_each_series(named, name, (new | small)[series.owners])
            own = _replaced(own, _fit_flat(named, name)) if scale_free else own
            columns[name] = columns[name] | {"series": _replaced(known, own)}
        return self._replace(fitted=self.fitted | {"columns": columns})


def _fit_column(name: str, values: pd.Series) -> dict[str, Any]:
    """Its mean and deviation, or its labels."""
    if values.isna().all():
        raise ValueError(f"the column {name!r} has no value in the training split")
    if values.dtype == float:
        # Rounding gives a constant column a tiny deviation, by which nothing should be divided.
        deviation = float(values.std(ddof=0)) if values.max() > values.min() else 1.0
        return {"mean": float(values.mean()), "deviation": deviation}
    labels = sorted(values.dropna().unique())
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(
            f"the column {name!r} holds text, such as {labels[0]!r}, with more than the limit of "
            f"{MAX_CATEGORIES} different labels"
        )
    return {"labels": labels}


def _fit_each_series(series: Series, name: str, rows: Rows) -> dict[str, Any]:
    """The mean and deviation of a column in each series where it varies."""
    groups = series.values[name][rows].groupby(series.owners[rows])
    moments = pd.DataFrame({"mean": groups.mean(), "deviation": groups.std(ddof=0)})
    moments = moments[groups.max() > groups.min()]
    names = [series.names[owner] for owner in moments.index]
    return {"names": names, **{key: moments[key].tolist() for key in ("mean", "deviation")}}


def _fit_flat(series: Series, name: str) -> dict[str, Any]:
    """The same for each series where it is constant, which a larger scale would round away."""
    groups = series.values[name].groupby(series.owners)
    levels = groups.max()[groups.max() == groups.min()]
    names = [series.names[owner] for owner in levels.index]
    return {"names": names, "mean": levels.tolist(), "deviation": [abs(x) or 1.0 for x in levels]}


def _replaced(known: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Two results of `_fit_each_series` as one. A series that both have is as in `own`."""
    kept = np.flatnonzero(indices(known.get("names", []), own["names"]) < 0)
    return {key: [known[key][index] for index in kept] + values for key, values in own.items()}


def _cycles_in(times: Times, step_seconds: float | None) -> list[str]:
    """Those that the step resolves, and that the training times go through twice."""
    if step_seconds is None:
        return []
    span = np.ptp(times) / np.timedelta64(1, "s") + step_seconds
    return [name for name, length in _CYCLES.items() if 1.5 * step_seconds < length <= span / 1.99]
