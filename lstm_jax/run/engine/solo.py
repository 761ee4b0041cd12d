"""The loop of a single run."""

from collections.abc import Callable

from lstm_jax.run.config.sections import Config
from lstm_jax.run.engine.loop import Loop
from lstm_jax.run.engine.program import Program
from lstm_jax.run.store.folder import Row, RunFolder
from lstm_jax.run.store.result import Result, conclude, not_finite
from lstm_jax.run.store.weights import save_params
from lstm_jax.tasks.task import Scores
from lstm_jax.training.trainer import TrainState


class Solo(Loop):
    """Writes the metrics and the best weights at each validation.

    Attributes:
        on_row: Called with each new line of the metrics.
        unsound: The held-out scores that were not finite, if that is how the run diverged.
    """

    def __init__(self, config: Config, program: Program, folder: RunFolder, started: float) -> None:
        super().__init__(config, program, program.checked.template, folder, started)
        self._config, self._checked, self._test = config, program.checked, program.test
        self.on_row: Callable[[Row], None] = lambda row: None
        self.unsound: list[str] = []

    def result(self, ended: bool) -> Result:
        """The content of `result.json`. Only a run that came to a good end is tested."""
        metrics = self._test(self.state) if ended and not self.state.diverged else {}
        self.unsound += not_finite(metrics)
        task, batch_size = self._config.task, self._train.batch_size
        repeated = task.repeated_share(batch_size, self.step) if metrics else 0
        shared = self._checked.backend, task.baseline(), repeated, self.seconds
        return conclude(
            self._config, self.state, metrics, *shared, None if ended else "interrupted"
        )

    def save_weights(self) -> None:
        """Writes those that validation has selected, if it has."""
        if self.state.best.step:
            save_params(self._folder, self.state.best.params, self._checked.feature_shape)

    def _record(self, before: TrainState, scores: Scores) -> None:
        if self.state.diverged:
            self.unsound += [] if before.diverged else not_finite(scores)
            return
        row = self._row(before, scores)
        self._folder.append_rows([row])
        self.save_weights()
        self.on_row(row)

    def _save(self, state: TrainState) -> None:
        # A run that diverged keeps its last good checkpoint, to resume from.
        if not self.state.diverged:
            super()._save(state)
