"""Experiments 4 and 5: storing real numbers precisely."""

from typing import Annotated

import jax
import jax.numpy as jnp
from annotated_types import Ge
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Free
from lstm_jax.tasks.synthetic.hochreiter.trial import Length, Trial, stretched
from lstm_jax.tasks.task import TASKS, Batch


@TASKS.register("adding-1997")
class Adding1997(Trial):
    """Add two marked values to within 0.04 (Hochreiter and Schmidhuber 1997, task 4).

    Channel 0 is uniform in [-1, 1). Channel 1 is 1 at one of the first ten steps, and at one of
    the first `length` / 2 - 1 others. Unless marked, it is -1 at both ends. A marked first value
    is 0. The target is 0.5 + (X1 + X2) / 4.

    Attributes:
        length: The least number of steps.
    """

    length: Free[Length] = 100

    output_size = 1
    limits = (0.04, 0, 0.01)

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        inputs, marked, lengths = _marked(key, batch_size, self.length, low=-1, neutral=0)
        return Batch(inputs, 0.5 + marked.sum(axis=1, keepdims=True) / 4, lengths=lengths)


@TASKS.register("multiplication")
class Multiplication(Trial):
    """Multiply two marked values to within 0.04 (Hochreiter and Schmidhuber 1997, task 5).

    As `adding-1997`, with values in [0, 1). A marked first value is 1.

    Attributes:
        length: The least number of steps.
        allowed: How many of the 2,000 validation sequences may be wrong. The paper has 139 and 12.
    """

    length: Free[Length] = 100
    allowed: Free[Annotated[int, Ge(0)]] = 139

    output_size = 1

    @property
    def limits(self) -> tuple[float, int, float]:
        return 0.04, self.allowed, jnp.inf

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        inputs, marked, lengths = _marked(key, batch_size, self.length, low=0, neutral=1)
        return Batch(inputs, marked.prod(axis=1, keepdims=True), lengths=lengths)


def _marked(
    key: PRNGKeyArray, rows: int, length: int, low: float, neutral: float
) -> tuple[Array, Array, Array]:
    """The inputs, the two marked values of each row, and the lengths."""
    length_key, value_key = jax.random.split(key)
    lengths, longest = stretched(length_key, rows, length)
    draws, time = jax.random.uniform(value_key, (rows, longest + 2)), jnp.arange(longest)
    first, other = jnp.hsplit((draws[:, :2] * jnp.array([10, length // 2 - 1])).astype(int), 2)
    second = other + (other >= first)
    marks = (time == first) | (time == second)
    values = jnp.where(marks & (time == 0), neutral, low + (1 - low) * draws[:, 2:])
    ends = (time == 0) | (time == lengths[:, None] - 1)
    inputs = jnp.stack([values, jnp.where(marks, 1.0, -1.0 * ends)], axis=-1)
    return inputs, jnp.take_along_axis(values, jnp.hstack([first, second]), axis=1), lengths
