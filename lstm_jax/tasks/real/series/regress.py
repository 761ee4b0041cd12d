"""Predicting columns of a table from others that drive them."""

from typing import Any

import numpy as np

from lstm_jax.core.types import Count, Free
from lstm_jax.data.table.table import as_tuple
from lstm_jax.tasks.application import Answer, Net, Report, Request
from lstm_jax.tasks.real.series import presentation
from lstm_jax.tasks.real.series.calibration import bounded
from lstm_jax.tasks.real.series.estimates import Forecasts
from lstm_jax.tasks.real.series.tabular import Names, Roles
from lstm_jax.tasks.real.series.windowed import Windowed
from lstm_jax.tasks.task import TASKS

_SHOWN = 730


@TASKS.register("regress")
class Regress(Windowed):
    """Predict columns of a table from the inputs so far, and never from their own past.

    Attributes:
        inputs: The driving columns.
        horizon: The rows that are scored, after `context` rows have warmed the state up.
    """

    inputs: Names = ()
    horizon: Free[Count] = 96

    trivial = "mean"
    predicts_inputs = True

    def validate(self) -> None:
        super().validate()
        if not self.inputs:
            raise ValueError("inputs must name the columns that drive the targets")
        if self.patch > 1:
            raise ValueError("patch must be 1, or a prediction would read later inputs")

    @property
    def roles(self) -> Roles:
        return super().roles._replace(known=as_tuple(self.inputs))

    def report(self, net: Net) -> Report:
        estimates, scored, judged = self._judged(net)
        return judged.beside(presentation.report(self, estimates, scored, _SHOWN))

    def predict(self, net: Net, request: Request) -> Answer:
        """For every row. The file needs no targets."""
        answers = []
        for path in self._paths(request.file):
            series = self._read(path, optional=(*self.roles.targets, *self.roles.reference))
            step = self._step(series)
            series = self._filled(series, step, path)
            rows, data = np.arange(len(series.times)), self._new_arrays(series, step)
            made = self._forecasts(net, series, data, self._horizons(series, rows))
            estimates = self._calibrated(made, self.fitted).by_row(series, rows)
            series.notes.extend(self.fitted.get("cautions", {}).values())
            chart = presentation.chart(self, series, estimates, _SHOWN)
            answers.append(Answer(presentation.table(self, estimates), chart, series.notes))
        return presentation.combined(answers)

    def _tested(self, net: Net) -> tuple[Forecasts, dict[str, Any]]:
        """No target is known in use, so each quantile moves once, by its errors in validation."""
        fitted = {}
        if self.quantiles:
            made = self._forecasts(net, self.source, self.data, self.data["origins"]["validation"])
            made = self._scored(made, "validation")
            errors = (made.actual[..., None] - made.predicted[..., 1:]) / made.deviation[..., None]
            errors[0, 0] = np.where(np.isnan(errors).all(axis=(0, 1)), 0, errors[0, 0])
            offsets = np.nanquantile(errors, self.quantiles, axis=(0, 1)).diagonal(0, 0, 2)
            fitted["calibration"] = {"offsets": offsets.tolist()}
        origins = self._horizons(self.source, self._rows("test"))
        made = self._forecasts(net, self.source, self.data, origins)
        return self._calibrated(made, fitted), fitted

    def _calibrated(self, made: Forecasts, fitted: dict[str, Any]) -> Forecasts:
        if not self.quantiles:
            return made
        offsets = np.array(fitted.get("calibration", {}).get("offsets", 0))
        point, moved = made.predicted[..., :1], made.predicted[..., 1:]
        moved = bounded(
            moved + made.deviation[..., None] * offsets, point, made.floors, self.quantiles
        )
        return made._replace(predicted=np.concatenate([point, moved], axis=-1))
