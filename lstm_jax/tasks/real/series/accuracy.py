"""Errors by series and by lead. They are kept as sums, so that those of several folds add up."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from lstm_jax.tasks.real.series.encoded import Forecasts
from lstm_jax.tasks.real.series.splits import PARTS
from lstm_jax.tasks.real.series.windowed import Windowed

MODEL = "model"
_BELOW = "below q"


class Sums(NamedTuple):
    """Tables with a row for each target, method, and series or lead."""

    by_series: pd.DataFrame
    by_lead: pd.DataFrame

    @classmethod
    def of(cls, task: Windowed, forecasts: Forecasts) -> Self:
        """Of the model and each baseline, over the forecasts that have a value to compare with."""
        names = pd.Index(task.source.names, name="series")
        leads = pd.RangeIndex(1, task.horizon + 1, name="lead")
        baselines = sorted(forecasts.guesses, key=lambda name: name != task.windows.trivial)
        by_series, by_lead = {}, {}
        for index, target in enumerate(task.roles.targets):
            actual, scales = forecasts.actual[..., index], _naive_errors(task, target)
            # Sums of squares about zero would lose the variance of a series at a high level.
            centres = task.source.values[target].groupby(task.source.owners).mean().to_numpy()
            of_origin = scales[forecasts.owners, None], centres[forecasts.owners, None]
            guesses = {name: forecasts.guesses[name][..., None] for name in baselines}
            for method, made in ({MODEL: forecasts.predicted} | guesses).items():
                of_series, of_lead = {}, {}
                for name, terms in _terms(actual, made[:, :, index], task.quantiles, *of_origin):
                    of_series[name] = np.bincount(forecasts.owners, np.nansum(terms, 1), len(names))
                    of_lead[name] = np.nansum(terms, 0)
                by_series[target, method] = pd.DataFrame(of_series, names).assign(centre=centres)
                by_lead[target, method] = pd.DataFrame(of_lead, leads)
        for table in by_series.values():
            table["level"] = table["actual"] + table["count"] * table.pop("centre")
        return cls(*(pd.concat(own, names=["target", "method"]) for own in (by_series, by_lead)))

    @classmethod
    def together(cls, several: Sequence[Self]) -> Self:
        """Those of forecasts for different rows of one table."""
        tables: list[pd.DataFrame] = [pd.concat(own) for own in zip(*several, strict=True)]
        return cls(*(added(table, *map(str, table.index.names)) for table in tables))


def added(sums: pd.DataFrame, *levels: str) -> pd.DataFrame:
    """With only these levels of its index."""
    return sums.groupby(level=list(levels), sort=False).sum(min_count=1)


def errors(sums: pd.DataFrame) -> pd.DataFrame:
    """For each row that counts anything. Only the model has quantiles."""
    sums = sums[sums["count"] > 0]
    means = sums.div(sums["count"], axis=0)
    table = pd.DataFrame({"count": sums["count"].astype(int), "mae": means["absolute"]})
    table["rmse"], table["bias"] = means["squared"] ** 0.5, means["predicted"] - means["actual"]
    table["mase"] = sums["scaled"] / sums["scalable"]
    return table.join(means.filter(regex=f"^(coverage|{_BELOW})"))


def shares_below(sums: pd.DataFrame) -> np.ndarray:
    """Of all the values, at or under each of the model's quantiles."""
    return errors(added(sums, "method")).loc[MODEL].filter(like=_BELOW).to_numpy(float)


def efficiencies(sums: pd.DataFrame) -> pd.DataFrame:
    """Nash and Sutcliffe's (1970) and Kling and Gupta's (2009), of each series that varies."""
    sums = sums[sums["count"] > 0]
    means = sums.div(sums["count"], axis=0)

    def variance(name: str) -> pd.Series:
        own = means[f"{name} squared"] - means[name] ** 2
        return own.where(own > 1e-10 * means[f"{name} squared"])

    actual, predicted = variance("actual"), variance("predicted").fillna(0)
    covariance = means["product"] - means["actual"] * means["predicted"]
    # A constant counts as uncorrelated, as in Knoben et al. (2019).
    correlation = (covariance / (actual * predicted) ** 0.5).where(predicted > 0, 0)
    bias = (means["predicted"] - means["actual"]) / means["level"].where(means["level"] != 0)
    distance = (correlation - 1) ** 2 + ((predicted / actual) ** 0.5 - 1) ** 2 + bias**2
    return pd.DataFrame({"nse": 1 - means["squared"] / actual, "kge": 1 - distance**0.5})


def _terms(
    actual: np.ndarray,
    made: np.ndarray,
    levels: Sequence[float],
    scale: np.ndarray,
    centre: np.ndarray,
) -> Iterator[tuple[str, np.ndarray]]:
    """What to add up, each `(origins, horizon)`. They come one at a time, since they are large."""
    point, quantiles = made[..., 0], np.moveaxis(made[..., 1:], -1, 0)
    missed = point - actual
    scored = ~np.isnan(missed)
    yield "count", scored
    yield "absolute", abs(missed)
    yield "squared", missed**2
    yield "scaled", abs(missed) / scale
    yield "scalable", scored & ~np.isnan(scale)
    sides = {"actual": actual, "predicted": point}
    sides = {name: np.where(scored, side - centre, 0) for name, side in sides.items()}
    for name, side in sides.items():
        yield name, side
        yield f"{name} squared", side**2
    yield "product", sides["actual"] * sides["predicted"]
    if len(quantiles):
        above = actual >= quantiles[0] if len(quantiles) > 1 else True
        yield "coverage", above & (actual <= quantiles[-1])
        for level, quantile in zip(levels, quantiles, strict=True):
            yield f"{_BELOW}{level:g}", actual <= quantile


def _naive_errors(task: Windowed, target: str) -> np.ndarray:
    """MASE's unit (Hyndman and Koehler 2006): each series' mean change over a season.

    It is of the rows before the test. A series with no such change has NaN.
    """
    owners, values = task.source.owners, task.source.values[target].to_numpy(float)
    tested = pd.Series(task.data["parts"] == PARTS["test"]).groupby(owners).cummax().to_numpy()
    earlier = np.arange(len(owners)) - task.data["seasons"][owners]
    usable = ~tested & (earlier >= np.searchsorted(owners, owners))
    changes = np.where(usable, abs(values - values.take(earlier, mode="clip")), np.nan)
    means = pd.Series(changes).groupby(owners).mean().to_numpy()
    return np.where(means > 0, means, np.nan)
