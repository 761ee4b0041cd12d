"""Experiment 6: the order of symbols that lie far apart."""

from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Free
from lstm_jax.tasks.synthetic.hochreiter.trial import Trial, stretched
from lstm_jax.tasks.task import TASKS, Batch

X, Y, START, TRIGGER = range(4, 8)
# Each relevant symbol comes at one of eleven steps, from these on. The paper counts from 1.
_EARLIEST = {2: (9, 49), 3: (9, 32, 65)}


@TASKS.register("temporal-order")
class TemporalOrder(Trial):
    """Name the order of X and Y among distractors (Hochreiter and Schmidhuber 1997, task 6).

    A sequence has 100 to 110 one-hot symbols: a start, four kinds of distractor, and a trigger.

    Attributes:
        relevant: How many symbols are X or Y: 2 in task 6a, and 3 in task 6b.
    """

    relevant: Free[Literal[2, 3]] = 2

    limits = (0.3, 0, 0.1)

    @property
    def output_size(self) -> int:
        return 2**self.relevant

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        length_key, symbol_key = jax.random.split(key)
        lengths, longest = stretched(length_key, batch_size, 100)
        draws = jax.random.uniform(symbol_key, (batch_size, longest + 2 * self.relevant))
        offsets, choices, noise = jnp.split(draws, [self.relevant, 2 * self.relevant], axis=1)
        places = jnp.array(_EARLIEST[self.relevant]) + (11 * offsets).astype(int)
        is_y, rows = (choices < 0.5).astype(int), jnp.arange(batch_size)
        symbols = (4 * noise).astype(int).at[rows[:, None], places].set(X + is_y)
        symbols = symbols.at[:, 0].set(START).at[rows, lengths - 1].set(TRIGGER)
        order = is_y @ 2 ** jnp.arange(self.relevant)[::-1]
        targets = jax.nn.one_hot(order, self.output_size)
        return Batch(jax.nn.one_hot(symbols, TRIGGER + 1), targets, lengths=lengths)
