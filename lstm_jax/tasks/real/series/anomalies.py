"""Flagging the stretches of a series that a forecaster gets badly wrong."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from annotated_types import Gt

from lstm_jax.core.types import Count, Free
from lstm_jax.data.location import find_data
from lstm_jax.data.series import Series
from lstm_jax.data.step import spelt
from lstm_jax.data.table.labels import indices
from lstm_jax.tasks.application import Answer, Content, Net, Report, Request, side_by_side
from lstm_jax.tasks.exhibits import Chart, Panel
from lstm_jax.tasks.real.series import alarms, presentation
from lstm_jax.tasks.real.series.estimates import Estimates
from lstm_jax.tasks.real.series.forecast import Forecast
from lstm_jax.tasks.real.series.splits import PARTS
from lstm_jax.tasks.real.series.windows import Normalize
from lstm_jax.tasks.task import TASKS

_NORMAL_SHARE = 0.999


@TASKS.register("anomalies")
class Anomalies(Forecast):
    """Flag where the error of a forecast is far above any in the validation split.

    Attributes:
        smoothing: The rows over which errors are averaged.
        margin: A series' threshold, as a multiple of its validation errors' 99.9th percentile.
        labels: A file of known anomalies. They are only counted, and decide nothing.
    """

    horizon: Free[Count] = 1
    normalize: Normalize = "none"
    train_until: Free[float | str] = 0.25
    validate_until: Free[float | str] = 0.4
    smoothing: Free[Count] = 5
    margin: Free[Annotated[float, Gt(0)]] = 1.25
    labels: Free[str | None] = None

    without: ClassVar = Forecast.without | {"validation": "nothing in them is ever flagged"}

    def validate(self) -> None:
        super().validate()
        if self.quantiles:
            raise ValueError("anomalies takes no quantiles")
        if self.folds > 1:
            raise ValueError(
                "anomalies takes no folds: its thresholds need each series' quiet past"
            )

    def load(self) -> Self:
        task = super().load()
        task._windows()  # A mistake in the labels should not wait for the end of training.
        return task

    def report(self, net: Net) -> Report:
        validation, test = self._rows("validation"), self._rows("test")
        usual = self._estimate(net, self.source, self.data, validation)
        slack = self._slack(net, self.source, self.data, usual, validation)
        thresholds = self._limits(self._errors(usual, self._pasts(self.source)[validation], slack))
        estimates = self._estimate(net, self.source, self.data, test)
        series, windows, pasts = estimates.series, self._windows(), self._pasts(self.source)[test]
        scores = self._errors(estimates, pasts, slack) / thresholds[series.owners]
        notes = list(self._unjudged(series, pasts))
        answer = self._answer(series, scores, windows)
        assert answer.picture is not None
        files: dict[str, Content] = {"anomalies": answer.content, "test": answer.picture}
        known = np.isfinite(thresholds)
        names = np.array(series.names)[known].tolist()
        values = {"values": thresholds[known].tolist(), "slack": slack[known].tolist()}
        fitted = {"thresholds": {"names": names, **values}}
        if windows is None:
            return Report(files, fitted=fitted, notes=notes)
        ours, theirs = (self._tallies(series, s, windows) for s in (scores, self._z_scores()))
        files["detection"] = ours.join(theirs.add_prefix("z_score_").iloc[:, 1:]).reset_index()
        return Report(files, dict(ours.sum()), dict(theirs.sum()), fitted, notes=notes)

    def predict(self, net: Net, request: Request) -> Answer:
        """The flagged intervals of a file. Notes name the rows that cannot be judged."""
        saved = self.fitted.get("thresholds") or self.load().report(net).fitted["thresholds"]
        answers = []
        for path in self._paths(request.file):
            series = self._read(path, optional=self.roles.reference)
            step, only = self._step(series), len(self.fitted["files"]) == 1
            places = indices(self.fitted["files"] if only else series.names, saved["names"])
            lack = f"the run has no threshold for the series {series.names[places.argmin()]!r}"
            if places.max() < 0:
                raise ValueError(f"{lack}, only for {', '.join(saved['names'][:20])}")
            if places.min() < 0:
                series.notes.append(f"{lack}, so none of its rows can be judged")
            series = self._filled(series, step, path)
            rows, pasts = np.arange(len(series.times)), self._pasts(series)
            data = self._new_arrays(series, step)
            estimates = self._estimate(net, series, data, rows)
            if "slack" in saved:
                slack = np.array(saved["slack"])[places]
            else:  # Format 1 saved none, so the file itself has to show it.
                slack = self._slack(net, series, data, estimates, rows)
            thresholds = np.append(saved["values"], np.inf)[places[series.owners]]
            series.notes.extend(self._unjudged(series, pasts))
            answers.append(self._answer(series, self._errors(estimates, pasts, slack) / thresholds))
        return presentation.combined(answers)

    def _windows(self) -> list[np.ndarray] | None:
        if self.labels is None:
            return None
        zone = self.source.stamps.zone()
        return alarms.read_windows(find_data(self.labels), self.source.names, self.read, zone)

    def _estimate(
        self, net: Net, series: Series, data: dict[str, Any], rows: np.ndarray
    ) -> Estimates:
        return self._forecasts(net, series, data, self._horizons(series, rows)).by_row(series, rows)

    def _pasts(self, series: Series) -> np.ndarray:
        """The fewest rows that the forecast of each may have read. With none, it is not judged."""
        present = ~np.isnan(self._values(series)).all(axis=1)
        return (alarms.pasts(present, series.owners, self.context) - self.horizon + 1).clip(0)

    def _slack(
        self, net: Net, series: Series, data: dict[str, Any], whole: Estimates, rows: np.ndarray
    ) -> np.ndarray:
        """For each series, the most that a forecast moves if it reads only 1, 2, 4, ... rows."""
        sizes = self.context.bit_length()
        # Drawn, since taking them in turn could fall in step with a season.
        powers = np.random.default_rng(0).integers(sizes, size=len(series.times))
        cut = self._estimate(net, series, data | {"reach": 2**powers}, rows)
        moved = (abs(cut.predicted - whole.predicted)[..., 0] / whole.deviation).max(axis=1)
        origins = self._horizons(series, rows)
        slack = np.zeros((len(series.names), sizes))
        own = powers[origins[np.searchsorted(origins, rows, "right") - 1]]
        np.maximum.at(slack, (series.owners[rows], own), moved)
        return self.margin * np.maximum.accumulate(slack[:, ::-1], axis=1)[:, ::-1]

    def _errors(self, estimates: Estimates, pasts: np.ndarray, slack: np.ndarray) -> np.ndarray:
        """Smoothed, and less what the lack of a whole context can explain."""
        owners, actual = estimates.series.owners, self._values(estimates.series)
        errors = abs(actual - estimates.predicted[..., 0]) / estimates.deviation
        powers = np.log2(pasts.clip(1, 2 ** (slack.shape[1] - 1))).astype(int)
        excused = np.select([pasts == 0, pasts < self.context], [np.nan, slack[owners, powers]])
        return alarms.smoothed((errors - excused[:, None]).clip(0), owners, self.smoothing)

    def _unjudged(self, series: Series, pasts: np.ndarray) -> Iterator[str]:
        missing = np.isnan(self._values(series)).all(axis=1)
        reasons = {"a value": missing, "earlier values to forecast from": ~missing & (pasts == 0)}
        for lack, rows in reasons.items():
            if count := rows.sum():
                first = rows.argmax()
                own = f" in {series.names[series.owners[first]]!r}" * (len(series.names) > 1)
                which = "1 row, at" if count == 1 else f"{count:,} rows, the first at"
                where = f"{which} {spelt(series.times[first])}{own}"
                yield f"{where}, cannot be judged for lack of {lack}"

    def _limits(self, errors: np.ndarray) -> np.ndarray:
        """For each series, from its validation errors. With none, nothing of it is flagged."""
        owners = self.source.owners[self.data["parts"] == PARTS["validation"]]
        usual = pd.Series(errors).groupby(owners).quantile(_NORMAL_SHARE)
        usual = usual.reindex(range(len(self.source.names))).fillna(np.inf)
        return self.margin * np.maximum(usual.to_numpy(), 1e-6)

    def _z_scores(self) -> np.ndarray:
        """The baseline's test scores, over a threshold that is set as the model's is."""
        owners, parts = self.source.owners, self.data["parts"]
        errors = alarms.z_scores(self.data["targets"], owners, self.context)
        validation, test = (
            alarms.smoothed(errors[rows], owners[rows], self.smoothing)
            for rows in (parts == PARTS["validation"], parts == PARTS["test"])
        )
        return test / self._limits(validation)[owners[parts == PARTS["test"]]]

    def _tallies(self, series: Series, scores: np.ndarray, windows: Sequence) -> pd.DataFrame:
        groups = {owner: series.owners == owner for owner in np.unique(series.owners)}
        tallies = {
            series.names[owner]: alarms.tally(
                series.times[rows], scores[rows] > 1, windows[owner], self.context
            )
            for owner, rows in groups.items()
        }
        return pd.DataFrame(tallies).T.rename_axis("series")

    def _answer(
        self, series: Series, scores: np.ndarray, windows: Sequence | None = None
    ) -> Answer:
        """`scores` are errors over their thresholds."""
        runs = alarms.intervals(scores > 1, series.owners, self.context)
        *owner, (_, times) = presentation.keys(self, series)
        peaks = np.array([np.nanmax(scores[first : last + 1]) for first, last in runs])
        columns = [(name, values[runs[:, 0]]) for name, values in owner]
        columns += [
            ("start", times[runs[:, 0]]),
            ("end", times[runs[:, 1]]),
            ("score", peaks.round(2)),
        ]
        panels, target = [], self.roles.targets[0]
        for index in np.unique(series.owners)[: presentation.MOST_PANELS]:
            rows = series.owners == index
            spans = {"flagged": series.times[runs[rows[runs[:, 0]]]].tolist()}
            spans |= {"labelled": windows[index].tolist()} if windows else {}
            lines = {target: series.values[target].to_numpy()[rows]}
            panels.append(Panel(series.names[index], series.times[rows], lines, spans=spans))
        return Answer(side_by_side(columns), Chart(panels), series.notes)
