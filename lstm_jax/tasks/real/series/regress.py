"""Predicting columns of a table from others that drive them."""

import numpy as np

from lstm_jax.core.types import Count, Free
from lstm_jax.data.table.table import as_tuple
from lstm_jax.tasks.application import Answer, Net, Report, Request
from lstm_jax.tasks.real.series import presentation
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
        estimates = self._estimate_split(net, "test")
        return presentation.report(self, estimates, self.test_forecasts(net), _SHOWN)

    def apply(self, net: Net, request: Request) -> Answer:
        """For every row. The file needs no targets."""
        answers = []
        for path in self._paths(request.file):
            series = self._read(path, optional=(*self.roles.targets, *self.roles.reference))
            step = self._step(series)
            series = self._filled(series, step, path)
            estimates = self._estimate_new(net, series, step, np.arange(len(series.times)))
            chart = presentation.chart(self, series, estimates, _SHOWN)
            answers.append(Answer(presentation.table(self, estimates), chart, series.notes))
        return presentation.combined(answers)
