"""Drawing and scoring numbered examples, in one shape of batch."""

import abc
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Free
from lstm_jax.data.table import Reading
from lstm_jax.tasks.batching import in_batches
from lstm_jax.tasks.task import Batch, HeldOut, Split, Task


class Indexed(Task):
    """A task whose `data["splits"]` has the numbers of each split's examples.

    Attributes:
        read: What a file cannot say about itself, such as its encoding.
    """

    read: Free[Reading] = dataclasses.field(default_factory=Reading, kw_only=True)

    fits = keeps_apart = True

    @abc.abstractmethod
    def _batch(self, data: dict[str, Any], examples: Array) -> Batch:
        """Of the task's own `data`, or of a new file's."""

    @abc.abstractmethod
    def _batch_rows(self, data: dict[str, Any]) -> int:
        """How many examples to score or predict at once."""

    @property
    def examples(self) -> int:
        return len(self.data["splits"]["training"])

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        examples = jnp.asarray(self.data["splits"]["training"])
        return self._batch(self.data, jax.random.choice(key, examples, (batch_size,)))

    def held_out(self, split: Split) -> HeldOut:
        examples, rows = jnp.asarray(self.data["splits"][split]), self._batch_rows(self.data)
        return in_batches(len(examples), rows, lambda own: self._batch(self.data, examples[own]))
