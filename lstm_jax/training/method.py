"""What a way of training must provide. The loop around it is `Trainer`, for all of them."""

import abc
import dataclasses
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.registry import Registry
from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Params
from lstm_jax.tasks.task import Batch, Goal, Scores, Split
from lstm_jax.training.tallies import Tally


class Learner(NamedTuple):
    """Everything that an update changes."""

    params: Params
    memory: Any
    """The method's own: an optimiser's moments, a carried state, a population."""


class Update(NamedTuple):
    """The outcome of one step."""

    learner: Learner
    loss: Array
    skipped: Array
    """Whether the weights were left alone because their update was not finite."""
    scalars: Mapping[str, Array] = MappingProxyType({})
    """For the log: one for each of the method's `tallies`. NaN stands for one that is unknown."""


class Method(Settings, abc.ABC):
    """A way to improve weights, as pure functions. Any float setting may be a tracer."""

    @property
    @abc.abstractmethod
    def goal(self) -> Goal:
        """Which of the scores from `evaluate` selects the weights."""

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray) -> Learner:
        """The learner before the first step."""

    @abc.abstractmethod
    def update(self, learner: Learner, key: PRNGKeyArray, step: Array) -> Update:
        """Takes step number `step`, counted from 0."""

    @abc.abstractmethod
    def evaluate(self, params: Params, split: Split) -> Scores:
        """Scores `params` on data that `update` never sees."""

    def score(self, params: Params, batch: Batch) -> tuple[Any, Scores, Scores]:
        """For a batch from a task's `host`: the outputs, their scores, and each one's weight."""
        raise ValueError(f"{type(self).__name__} cannot score a task that the host feeds")

    def tallies(self) -> dict[str, Tally]:
        """An empty one for each of an update's `scalars`."""
        return {}

    def weights(self, learner: Learner) -> Params:
        """Those to validate and keep, which need not be those that the next update starts from."""
        return learner.params


class MethodConfig(Settings, abc.ABC):
    """The `method` section of a config. It registers beside the method that it builds.

    Attributes:
        regularizes: Whether dropout and the like act in it.
        remedy: What to tell the user when it diverges.
    """

    regularizes: ClassVar[bool] = True
    remedy: ClassVar[str] = "Try a lower optimizer.learning_rate, or optimizer.clip_norm"

    @abc.abstractmethod
    def build(self, **shared: Any) -> Method:
        """The method, given what the other sections decide."""

    def shared_out(self, batch_size: int) -> tuple[str, int]:
        """The key of what devices divide among them, and its value."""
        return "train.batch_size", batch_size

    def own_settings(self) -> dict[str, Any]:
        """The fields by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


METHODS: Registry[MethodConfig] = Registry("method", MethodConfig)
