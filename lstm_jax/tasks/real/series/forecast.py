"""Forecasting the columns of a table."""

import dataclasses
from typing import Any, Self

import numpy as np

from lstm_jax.core.types import Count, Free
from lstm_jax.data.series import Series, with_empty_rows
from lstm_jax.data.step import Step, spelt
from lstm_jax.data.table.labels import indices
from lstm_jax.data.table.table import as_tuple
from lstm_jax.tasks.application import Answer, Net, Report, Request
from lstm_jax.tasks.real.series import carried, features, presentation, verdicts
from lstm_jax.tasks.real.series.calibration import Memory
from lstm_jax.tasks.real.series.carried import Past
from lstm_jax.tasks.real.series.estimates import Forecasts
from lstm_jax.tasks.real.series.splits import PARTS, split_by_time
from lstm_jax.tasks.real.series.tabular import Names, Roles
from lstm_jax.tasks.real.series.windowed import Windowed
from lstm_jax.tasks.real.series.windows import Normalize, Windows
from lstm_jax.tasks.task import TASKS

# `predict` judges so many of a file's last origins, if it has the least. They are few, and so the
# coverage may be further off than in a test.
_RECENT, _LEAST_RECENT, _RECENT_TOLERANCE = 100, 30, 0.1


@TASKS.register("forecast")
class Forecast(Windowed):
    """Forecast columns of a table from their past.

    Attributes:
        past: Covariates that are known only up to the present.
        future: Covariates that are known over the horizon too.
        independent: Whether each target is forecast alone, by the same weights.
        normalize: Each window less its context's "mean" (Kim et al. 2022) or "last" value, and
            over the context's deviation, so that the model copes with levels that are new.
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
        estimates, scored, judged = self._judged(net)
        return judged.beside(
            presentation.report(self, estimates, scored, max(6 * self.horizon, 200))
        )

    def predict(self, net: Net, request: Request) -> Answer:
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
            made = self._rescaled(series)._continued(net, series, step, ahead[:: self.horizon])
            estimates = made.by_row(series, ahead)
            chart = presentation.chart(self, series, estimates, self.context + 3 * self.horizon)
            answers.append(Answer(presentation.table(self, estimates), chart, series.notes))
        return presentation.combined(answers)

    def _season(self, step: Step) -> int:
        return self.season or (1 if self.uneven else step.season)

    def _tested(self, net: Net) -> tuple[Forecasts, dict[str, Any]]:
        series, parts, test = self.source, self.data["parts"], self._rows("test")
        past = self._past(series, parts == PARTS["training"])
        firsts = np.flatnonzero(~series.follows)
        lasts = np.append(firsts[1:], len(parts)) - 1
        lasts[series.owners[test]] = test
        times = {
            "since": np.minimum(firsts + past.trained, lasts),
            "until": past.last_valued(lasts),
        }
        tested = {name: series.times[rows].astype(str).tolist() for name, rows in times.items()}
        fitted = {"tested": {"names": self._names(series), **tested}}
        if not self.quantiles:
            return self._forecasts(net, series, self.data, test), fitted
        origins = past.origins(np.union1d(self._rows("validation"), test))
        made = self._forecasts(net, series, self.data, origins)
        validation = made.take(parts[origins] <= PARTS["validation"])
        start = carried.typical(past.calibrated(validation, self.quantiles, self._blank(series))[1])
        # As `predict` will read it, since a last digit can turn a hit into a miss.
        start = Memory(*(part.round(6) for part in start))
        made, latest = past.calibrated(made, self.quantiles, start.take(0 * firsts))
        names = [self._names(series)[owner] for owner in np.unique(made.owners)]
        return made, fitted | {"calibration": carried.as_json(names, latest, start)}

    def _continued(self, net: Net, series: Series, step: Step, wanted: np.ndarray) -> Forecasts:
        """The final forecasts up to each series' origin in `wanted`. It notes any caution."""
        trained, continued = self._overlap(series, wanted)
        past, saved = self._past(series, trained), self.fitted.get("calibration")
        origins = past.origins(wanted, np.inf if self.quantiles else _RECENT)
        made = past.unseen(self._forecasts(net, series, self._new_arrays(series, step), origins))
        if self.quantiles:
            names = self._names(series)
            start = carried.recalled(saved, names, continued) if saved else self._blank(series)
            made = past.calibrated(made, self.quantiles, start)[0]
            final = made.predicted[np.searchsorted(origins, wanted)]
            series.notes.extend(verdicts.without_width(final, series.names))
        known = ~np.isnan(made.actual).all(axis=(1, 2))
        recent, cautions = made.take(known & (wanted[made.owners] - origins <= _RECENT)), {}
        if len(recent.origins) >= _LEAST_RECENT:
            where = "in this file's last rows"
            cautions = verdicts.cautions(recent, self.quantiles, where, _RECENT_TOLERANCE)
        series.notes.extend([*self.fitted.get("cautions", {}).values(), *cautions.values()])
        return made

    def _overlap(self, series: Series, origins: np.ndarray) -> tuple[np.ndarray, Any]:
        """Which rows were trained on, and which series are a tail that reaches the test's end."""
        tested = self.fitted.get("tested")
        if tested is None:  # With no record, the file is split as in training.
            try:
                return split_by_time(series.times, {"train_until": self.train_until}) == 0, False
            except ValueError:
                return np.zeros(len(series.times), bool), False
        places = indices(self._names(series), tested["names"])
        since, until = (np.array(tested[n], series.times.dtype)[places] for n in ("since", "until"))
        trained = (places >= 0)[series.owners] & (series.times < since[series.owners])
        return trained, (series.times[~series.follows] > since) & (series.times[origins] > until)

    def _past(self, series: Series, trained: np.ndarray) -> Past:
        counts = np.bincount(series.owners[trained], minlength=len(series.names))
        return Past(self._values(series), series.owners, counts, self.context, self.horizon)

    def _blank(self, series: Series) -> Memory:
        shape = len(series.names), self.horizon, len(self.roles.targets)
        return Memory.blank(shape, len(self.quantiles))

    def _rescaled(self, series: Series) -> Self:
        """A series that is new, or in much smaller units, is scaled by its own past."""
        columns, names = dict(self.fitted["columns"]), self._names(series)
        # Format 1 took a series for new even if it had been tested.
        tested = self.fitted.get("tested", {}).get("names", []) if "signed" in self.fitted else []
        scaled_by_window = self.normalize == "mean" or self.fitted.get("scale_free", False)
        for name in self.roles.targets:
            known = columns[name].get("series", {})
            new = bool(known) & (indices(names, known.get("names", [])) < 0)
            new &= indices(names, tested) < 0
            if new.any():
                series.notes.append(f"series such as {series.names[new.argmax()]!r} are new")
            # No series that was trained on spans less than its deviation.
            groups = series.values[name].groupby(series.owners)
            small = (groups.max() - groups.min()).to_numpy() < features.scalers(
                names, columns[name]
            )[1]
            rows = (new | (small & scaled_by_window))[series.owners]
            own = features.fit_each_series(series._replace(names=names), name, rows)
            if self.fitted.get("scale_free"):
                own = features.replaced(own, features.fit_flat(series._replace(names=names), name))
            columns[name] = columns[name] | {"series": features.replaced(known, own)}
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
