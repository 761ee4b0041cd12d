"""Forecasting the columns of a table."""

import dataclasses
from typing import Self

import numpy as np

from lstm_jax.core.types import Count, Free
from lstm_jax.data.series import Series, with_empty_rows
from lstm_jax.data.step import Step, spelt
from lstm_jax.data.table.labels import indices
from lstm_jax.data.table.table import as_tuple
from lstm_jax.tasks.application import Answer, Net, Report, Request
from lstm_jax.tasks.real.series import features, presentation
from lstm_jax.tasks.real.series.tabular import Names, Roles
from lstm_jax.tasks.real.series.windowed import Windowed
from lstm_jax.tasks.real.series.windows import Normalize, Windows
from lstm_jax.tasks.task import TASKS


@TASKS.register("forecast")
class Forecast(Windowed):
    """Forecast columns of a table from their past.

    Attributes:
        past: Covariates that are known only up to the present.
        future: Covariates that are known over the horizon too.
        independent: Whether each target is forecast alone, by the same weights.
        normalize: Each window by its context's "mean" and deviation (Kim et al. 2022), or by
            subtracting its "last" value, so that the model copes with levels that are new.
        season: The seasonal baseline's period in rows. By default a day, week or year.
    """

    past: Names = ()
    future: Names = ()
    independent: bool = False
    normalize: Normalize = "mean"
    season: Free[Count | None] = None

    trivial = "seasonal_naive"

    @property
    def roles(self) -> Roles:
        return super().roles._replace(past=as_tuple(self.past), known=as_tuple(self.future))

    @property
    def windows(self) -> Windows:
        group = 1 if self.independent else len(self.roles.targets)
        return Windows(self.context, self.horizon, self.patch, group, self.normalize, True)

    def report(self, net: Net) -> Report:
        shown = max(6 * self.horizon, 200)
        estimates = self._estimate_split(net, "test")
        return presentation.report(self, estimates, self.test_forecasts(net), shown)

    def apply(self, net: Net, request: Request) -> Answer:
        """One horizon past each series' last target. Later rows may give the `future` columns."""
        answers = []
        for path in self._paths(request.file):
            series = self._read(path, optional=self.roles.reference)
            step = self._step(series)
            series, ahead = self._extended(self._filled(series, step, path), step)
            rows = np.bincount(series.owners) - self.horizon
            if rows.min() < self.context:
                series.notes.append(
                    f"{series.names[rows.argmin()]!r} has {rows.min()} rows, where the model was "
                    f"trained to read {self.context}; its forecast is the less reliable"
                )
            estimates = self._scaling_new(series)._estimate_new(net, series, step, ahead)
            chart = presentation.chart(self, series, estimates, self.context + 3 * self.horizon)
            answers.append(Answer(presentation.table(self, estimates), chart, series.notes))
        return presentation.combined(answers)

    def _season(self, step: Step) -> int:
        return self.season or (1 if self.uneven else step.season)

    def _scaling_new(self, series: Series) -> Self:
        """A series that training never saw is scaled by its own past, as the others were."""
        columns = dict(self.fitted["columns"])
        for name in self.roles.targets:
            known = columns[name].get("series")
            if known and (new := indices(series.names, known["names"]) < 0).any():
                own = features.fit_each_series(series, name, new[series.owners])
                columns[name] = columns[name] | {"series": {k: known[k] + own[k] for k in known}}
                series.notes.append(f"series such as {series.names[new.argmax()]!r} are new")
        return dataclasses.replace(self, fitted=self.fitted | {"columns": columns})

    def _extended(self, series: Series, step: Step) -> tuple[Series, np.ndarray]:
        """The series, each ending one horizon after its last target, and those horizons' rows."""
        given, ends = series, ~np.append(series.follows[1:], False)
        series = with_empty_rows(series, step, ends * self.horizon)
        present = series.values[list(self.roles.targets)].notna().any(axis=1).to_numpy()
        last = np.full(len(series.names), -1)
        np.maximum.at(last, series.owners[present], np.flatnonzero(present))
        if last.min() < 0:
            raise ValueError(f"{series.names[last.argmin()]!r} has no value to forecast from")
        ahead = np.arange(len(present)) - last[series.owners]
        series, ahead = series.take(ahead <= self.horizon), ahead[ahead <= self.horizon]
        made_up = ~np.isin(series.times[ahead > 0], given.times)
        if self.uneven and made_up.any() and not given.is_even(step):
            series.notes.append(
                f"the times keep to no calendar, so this forecast is for times {step} apart; to "
                f"choose them, end the file with {self.horizon} rows whose targets are empty"
            )
        for name in self.roles.known:
            if (unknown := series.values[name].isna().to_numpy() & (ahead > 0)).any():
                raise ValueError(
                    f"{name!r} is missing at {spelt(series.times[unknown.argmax()])}; end the file "
                    f"with {self.horizon} rows that have it, and whose targets are empty"
                )
        return series, np.flatnonzero(ahead > 0)
