"""Experiment 1: the embedded Reber grammar."""

import dataclasses
from typing import Annotated, Self

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Free
from lstm_jax.tasks.scores import half_squared_error
from lstm_jax.tasks.synthetic import reber_grammar as grammar
from lstm_jax.tasks.task import TASKS, Batch, Goal, HeldOut, Scores, Split, Task

_STRINGS = 256
# Enough for two more sets of strings that are not in the first, and long enough for nearly all.
_POOL, _LONGEST = 16_384, 48


@TASKS.register("reber")
class Reber(Task):
    """Predict the embedded Reber grammar (Hochreiter and Schmidhuber 1997, task 1).

    A string such as B T BPVVE T E repeats its second symbol before its end. It is `wrong` unless
    the legal next symbols have the highest outputs at every step. As in the paper, success is
    judged on the 256 training strings and 256 others. The test has 256 that are not trained on,
    though short strings are so few that some are also among the others.

    Attributes:
        data_seed: Chooses the strings.
    """

    data_seed: Free[Annotated[int, Ge(0)]] = 0

    objective = "squared_error"
    output_size = len(grammar.SYMBOLS)
    goal = Goal("wrong", solved=0)
    predicts_inputs = True

    def load(self) -> Self:
        def walk(state: Array, draw: Array) -> tuple[Array, Array]:
            state, symbol = grammar.follow(state, draw)
            return state, jnp.stack([symbol, state], axis=-1)

        draws = jax.random.uniform(jax.random.key(self.data_seed), (_LONGEST, _POOL))
        _, by_step = jax.lax.scan(walk, jnp.full(_POOL, grammar.START), draws)
        walks = np.array(by_step).swapaxes(0, 1)
        over = np.maximum.accumulate(walks[..., 1] == grammar.START, axis=1)
        walks[:, 1:][over[:, :-1]] = 0
        training, others = np.split(walks[over[:, -1]], [_STRINGS])
        seen = {string.tobytes() for string in training}
        unseen = others[[string.tobytes() not in seen for string in others]]
        validation, test, _ = np.split(unseen, [_STRINGS, 2 * _STRINGS])
        data = {"training": training, "validation": np.vstack([training, validation]), "test": test}
        return dataclasses.replace(self, data=data)

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        rows = jax.random.randint(key, (batch_size,), 0, _STRINGS)
        return _batch(jnp.asarray(self.data["training"])[rows])

    def held_out(self, split: Split) -> HeldOut:
        return HeldOut(1, lambda index: _batch(jnp.asarray(self.data[split])))

    def score(self, predictions: Array, batch: Batch) -> Scores:
        following, legal = batch.targets
        valid = legal.any(axis=-1, keepdims=True)
        errors = jax.nn.sigmoid(predictions) - jax.nn.one_hot(following, self.output_size)
        lowest_legal = jnp.where(legal, predictions, jnp.inf).min(axis=-1)
        right = lowest_legal > jnp.where(legal, -jnp.inf, predictions).max(axis=-1)
        return {
            "squared_error": half_squared_error(jnp.where(valid, errors, 0)),
            "wrong": jnp.mean(~right.all(axis=1)),
        }

    def baseline(self) -> dict[str, float]:
        """Knowing the grammar, and guessing the repeated symbol."""
        return {"wrong": 0.5}


def _batch(walks: Array) -> Batch:
    """From each step's symbol and the state after it, which is the start once a string is over."""
    symbols, states = walks[..., 0], walks[:, :-1, 1]
    valid = states != grammar.START
    inputs = jax.nn.one_hot(symbols[:, :-1], len(grammar.SYMBOLS))
    legal = valid[..., None] & (grammar.legal(states) > 0)
    return Batch(inputs, (symbols[:, 1:], legal), lengths=valid.sum(axis=1))
