"""Estimates as tables and charts, in the file's own names, dates and units."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from lstm_jax.data.series import Series
from lstm_jax.data.step import spelt
from lstm_jax.data.table.table import as_tuple
from lstm_jax.tasks.application import Answer, Content, Report, side_by_side
from lstm_jax.tasks.exhibits import Chart, Panel
from lstm_jax.tasks.real.series import breakdown, verdicts
from lstm_jax.tasks.real.series.accuracy import Sums
from lstm_jax.tasks.real.series.encoded import Estimates, Forecasts
from lstm_jax.tasks.real.series.splits import PARTS
from lstm_jax.tasks.real.series.windowed import Windowed

MOST_PANELS = 4
# Digits below a target's deviation, of which float32 has no more.
_DIGITS = 5
_COVERAGE_TOLERANCE = 0.05


class Tested(NamedTuple):
    """The test rows of a run or of its folds, of which a chart has the last `shown`."""

    task: Windowed
    estimates: Estimates
    sums: Sums
    shown: int

    @property
    def is_fold(self) -> bool:
        return self.task.fold_by == "time"

    @property
    def tested(self) -> str:
        series = self.estimates.series
        if self.task.fold_by == "time":
            return f"{spelt(series.times.min())} to {spelt(series.times.max())}"
        owners = np.unique(series.owners)
        return f"{len(owners)} series, such as {series.names[owners[0]]!r}"

    def pooled(self, folds: Sequence[Self]) -> Report:
        estimates, numbers = _in_order(folds)
        sums = Sums.together([fold.sums for fold in folds])
        return self._replace(estimates=estimates, sums=sums).report(numbers)

    def report(self, folds: np.ndarray | None = None) -> Report:
        """`folds` has the number of each row's."""
        task, estimates = self.task, self.estimates
        predictions = table(task, estimates, with_actual=True)
        if folds is not None:
            predictions.insert(predictions.shape[1], "fold", folds, allow_duplicates=True)
        files: dict[str, Content] = {
            "predictions": predictions,
            "errors": errors(task, estimates),
            "test": chart(task, estimates.series, estimates, self.shown),
        }
        details = breakdown.report(task, self.sums)
        if task.format_1:  # It resumes to the very result that it had.
            details = Report(details.files)
        return details._replace(files=files | dict(details.files), evidence=self)


def report(task: Windowed, made: Forecasts, fitted: dict[str, Any], shown: int) -> Report:
    """Of the final forecasts for the test split, with a chart of its last `shown` rows."""
    scored = task.encoded.scored(made)
    metrics = verdicts.scores(scored, task.quantiles)
    if not task.windows.shows_targets:
        variance = task.data["variances"][PARTS["test"], scored.owners, None]
        missed = (scored.actual - scored.predicted[..., 0]) / scored.deviation
        metrics["nse"] = 1 - np.nanmean(missed**2 / variance)
    cautions = verdicts.cautions(scored, task.quantiles, "in the test", _COVERAGE_TOLERANCE)
    estimates = made.by_row(task.source, task.encoded.rows("test"))
    report = Tested(task, estimates, Sums.of(task, scored), shown).report()
    return report._replace(
        metrics={**report.metrics, **metrics},
        fitted=fitted | {"cautions": cautions},
        notes=list(cautions.values()),
    )


def answer(task: Windowed, series: Series, estimates: Estimates, shown: int) -> Answer:
    """What `predict` gives for one file, with a chart of its last `shown` rows."""
    return Answer(table(task, estimates), chart(task, series, estimates, shown), series.notes)


def _in_order(folds: Sequence[Tested]) -> tuple[Estimates, np.ndarray]:
    """Those of all the folds by series and time, and the number of each row's fold."""
    rows = [np.flatnonzero(fold.task.data["parts"] == PARTS["test"]) for fold in folds]
    order = np.argsort(np.concatenate(rows))

    def merged(arrays: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate(list(arrays))[order]

    each = [fold.estimates for fold in folds]
    estimates = Estimates(
        folds[0].task.source.take(merged(rows)),
        merged(own.predicted for own in each),
        {name: merged(own.guesses[name] for own in each) for name in each[0].guesses},
        merged(own.deviation for own in each),
    )
    return estimates, merged(np.full(len(own), number) for number, own in enumerate(rows, 1))


def keys(task: Windowed, series: Series) -> list[tuple[str, Any]]:
    """The columns that say which series and time a row is of."""
    time = task.time if isinstance(task.time, str) else "time"
    columns = [(time, series.stamps.written())]
    if task.id or len(as_tuple(task.path)) > 1:
        return [(task.id or "series", np.array(series.names, object)[series.owners]), *columns]
    return columns


def table(task: Windowed, estimates: Estimates, with_actual: bool = False) -> pd.DataFrame:
    """A row for each time, and for each target its prediction and quantiles."""
    columns = keys(task, estimates.series)
    for index, name in enumerate(task.roles.targets):
        decimals = _DIGITS - int(np.floor(np.log10(estimates.deviation[:, index].min())))
        names = [name, *(f"{name} q{level:g}" for level in task.quantiles)]
        columns += zip(names, estimates.predicted[:, index].T.round(decimals), strict=True)
        if with_actual:
            columns.append((f"{name} actual", estimates.series.values[name].to_numpy()))
    return side_by_side(columns)


def errors(task: Windowed, estimates: Estimates) -> pd.DataFrame:
    """Of the model and each baseline."""
    lines = []
    for index, name in enumerate(task.roles.targets):
        for method, values in {"model": estimates.predicted[..., 0], **estimates.guesses}.items():
            missed = estimates.series.values[name] - values[:, index]
            sizes = missed.abs().mean(), (missed**2).mean() ** 0.5
            lines.append((name, method, *(float(f"{size:.5g}") for size in sizes)))
    return pd.DataFrame(lines, columns=["target", "method", "mae", "rmse"])


def chart(task: Windowed, series: Series, estimates: Estimates, shown: int) -> Chart:
    """The last rows of the first few series and targets. `estimates` are of their ends."""
    return Chart(list(itertools.islice(_panels(task, series, estimates, shown), MOST_PANELS)))


def _panels(task: Windowed, series: Series, estimates: Estimates, shown: int) -> Iterator[Panel]:
    for owner in np.unique(estimates.series.owners):
        rows = np.flatnonzero(series.owners == owner)[-shown:]
        own = np.flatnonzero(estimates.series.owners == owner)[-shown:]

        def padded(values: np.ndarray, width: int = len(rows)) -> np.ndarray:
            return np.pad(values, (width - len(values), 0), constant_values=np.nan)

        for index, name in enumerate(task.roles.targets):
            predicted = estimates.predicted[own, index].T
            lines = {"actual": series.values[name].to_numpy()[rows], "model": padded(predicted[0])}
            rival = "reference" if task.reference else task.windows.trivial
            if series is estimates.series:
                lines[rival.replace("_", " ")] = estimates.guesses[rival][own, index]
            bands = {}
            if len(task.quantiles) > 1:
                label = f"quantiles {task.quantiles[0]:g} to {task.quantiles[-1]:g}"
                bands[label] = padded(predicted[1]), padded(predicted[-1])
            elif task.quantiles:
                lines[f"quantile {task.quantiles[0]:g}"] = padded(predicted[1])
            title = f"{series.names[owner]}: {name}" if len(series.names) > 1 else name
            yield Panel(title, series.times[rows], lines, bands)


def combined(answers: list[Answer]) -> Answer:
    """Those for several files, as one."""
    content = pd.concat([a.content for a in answers if isinstance(a.content, pd.DataFrame)])
    panels = [p for a in answers if isinstance(a.picture, Chart) for p in a.picture.panels]
    return Answer(content, Chart(panels[:MOST_PANELS]), [n for a in answers for n in a.notes])
