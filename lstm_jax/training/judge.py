"""What every method is given, and how it scores weights."""

import abc
import dataclasses

from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Backend, Count, Params, Shape
from lstm_jax.models import EncoderDecoder, Stack
from lstm_jax.tasks.task import Goal, Scores, Split, Task
from lstm_jax.training.descent import AnyOptimizer
from lstm_jax.training.start import Start


class Judge(Settings, abc.ABC):
    """Scores a model on a task, by its targets or by its rewards.

    Attributes:
        steps: The length of the run, which the schedule needs.
        chunk, backend: As for `unroll`.
    """

    task: Task
    model: Stack | EncoderDecoder
    optimizer: AnyOptimizer
    batch_size: Count
    steps: Count
    chunk: Count | None = None
    backend: Backend = "auto"
    start: Start = dataclasses.field(default_factory=Start)

    @abc.abstractmethod
    def loss(self, params: Params, key: PRNGKeyArray, step: Array) -> Array:
        """On a training batch, from the initial state and with no regulariser."""

    @abc.abstractmethod
    def evaluate(self, params: Params, split: Split) -> Scores:
        """See `Method.evaluate`."""

    def first_params(self, key: PRNGKeyArray) -> Params:
        """Drawn, or those of `start`."""
        return self.start.init(self.model, key, self.feature_shape)

    @property
    def goal(self) -> Goal:
        return self.task.goal

    @property
    def feature_shape(self) -> Shape:
        return self.task.batch_shapes(self.batch_size).inputs.shape[2:]
