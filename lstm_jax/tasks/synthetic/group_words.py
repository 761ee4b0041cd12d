"""The word problem of a finite group."""

import functools
import itertools
import math
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Count, Free
from lstm_jax.tasks.scores import accuracy, label_scores
from lstm_jax.tasks.task import TASKS, Batch, Goal, Scores, Task, batchwise


@TASKS.register("group-words")
class GroupWords(Task):
    """Give the product of a word's elements so far (Merrill, Petty and Sabharwal 2024).

    The elements are uniform, and come as tokens. A5 and S5, the even and all permutations of five
    things, are not solvable, so a cell with a diagonal, linear recurrence is expected to need more
    layers for longer words. Z60, which commutes, and A4xZ5, which is solvable, are controls of
    A5's size. `accuracy` is over all prefixes, and `whole_word` is that of the last alone.

    Attributes:
        group: Whose elements are multiplied.
        length: The number of elements in a word.
    """

    group: Literal["A5", "S5", "Z60", "A4xZ5"] = "A5"
    length: Free[Count] = 20

    objective = "cross_entropy"
    goal = Goal("accuracy", maximize=True, solved=0.99)

    @property
    def vocabulary(self) -> int:
        return len(_products(self.group))

    @property
    def output_size(self) -> int:
        return self.vocabulary

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        table = jnp.asarray(_products(self.group))
        words = jax.random.randint(key, (batch_size, self.length), 0, len(table))
        return Batch(words, jax.lax.associative_scan(lambda a, b: table[a, b], words, axis=1))

    @batchwise
    def score(self, predictions: Array, batch: Batch) -> Scores:
        whole_word = accuracy(predictions[:, -1], batch.targets[:, -1])
        return {**label_scores(predictions, batch.targets), "whole_word": whole_word}

    def baseline(self) -> dict[str, float]:
        """With no memory: the first product is the input, and the others are left to chance."""
        chance, later = 1 / self.vocabulary, 1 - 1 / self.length
        return {
            "cross_entropy": later * math.log(self.vocabulary),
            "accuracy": 1 - later * (1 - chance),
            "whole_word": chance if later else 1.0,
        }


@functools.cache
def _products(group: str) -> np.ndarray:
    """The number of `a` followed by `b`, at `[a, b]`."""
    elements = _permutations(group)
    numbers = {element: number for number, element in enumerate(elements)}
    return np.array([[numbers[tuple(b[i] for i in a)] for b in elements] for a in elements], "i4")


def _permutations(group: str) -> list[tuple[int, ...]]:
    """The elements, in lexical order. The factors of a product permute different things."""
    if "x" in group:
        pairs = itertools.product(*map(_permutations, group.split("x")))
        return [(*first, *(len(first) + i for i in second)) for first, second in pairs]
    kind, things = group[0], range(int(group[1:]))
    if kind == "Z":
        return [(*things[shift:], *things[:shift]) for shift in things]
    return [
        order
        for order in itertools.permutations(things)
        if kind == "S" or sum(a > b for a, b in itertools.combinations(order, 2)) % 2 == 0
    ]
