"""The scores of a whole split, from predictions that are made one batch at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lstm_jax.tasks.task import Batch, HeldOut, Scores, Task

Predictor = Callable[[HeldOut, Callable[[Any, Batch], Any]], Any]
"""Goes through some batches, and stacks what a function keeps of each with its predictions."""


def split_scores(task: Task, parts: Sequence[HeldOut], predictor: Predictor) -> Scores:
    """What `task.score` gives for all the rows at once."""
    if getattr(task.score, "batchwise", False):
        return task.from_means(_weighted_means(task, task.score, parts, predictor)[0])
    return task.score(*as_one_batch(parts, predictor))


def as_one_batch(parts: Sequence[HeldOut], predictor: Predictor) -> tuple[Any, Batch]:
    """The predictions and the rows of all batches. Narrower ones are padded with zeros."""

    def rows_of(part: HeldOut) -> tuple[Any, Batch]:
        stacked = predictor(part, lambda *both: both)
        leading = stacked[1].inputs.shape[:2]
        for path, leaf in jax.tree.leaves_with_path(stacked[1]):
            if leaf.shape[:2] != leading:
                raise ValueError(
                    f"every array of a Batch must start with the batch axis, of {leading[1]} rows; "
                    f"Batch{jax.tree_util.keystr(path)} has the shape {leaf.shape[1:]}"
                )
        return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[: part.rows], stacked)

    def joined(*leaves: Array) -> Array:
        widest = [max(sizes) for sizes in zip(*(leaf.shape[1:] for leaf in leaves), strict=True)]

        def padded(leaf: Array) -> Array:
            lacking = (wide - own for wide, own in zip(widest, leaf.shape[1:], strict=True))
            return jnp.pad(leaf, [(0, size) for size in (0, *lacking)])

        return jnp.concatenate(list(map(padded, leaves)))

    return jax.tree.map(joined, *map(rows_of, parts))


def guess_scores(
    task: Task, parts: Sequence[HeldOut], guess: Callable[[Batch], Any]
) -> dict[str, float]:
    """The scores of predictions that need no model, as a baseline's."""
    scores = split_scores(task, parts, _guessing(guess))
    return {name: float(score) for name, score in scores.items()}


def mean_scores(
    task: Task, parts: Sequence[HeldOut], score: Callable[[Batch], Scores]
) -> dict[str, float]:
    """For a baseline that a model's outputs cannot express. A mean of nothing is left out."""
    means, counts = _weighted_means(task, lambda _, b: score(b), parts, _guessing(lambda _: None))
    return {name: float(mean) for name, mean in means.items() if counts[name]}


def _guessing(guess: Callable[[Batch], Any]) -> Predictor:
    def through(part: HeldOut, keep: Callable[[Any, Batch], Any]) -> Any:
        def kept(index: Array) -> Any:
            batch = part.batch(index)
            return keep(guess(batch), batch)

        return jax.lax.map(kept, jnp.arange(part.batches))

    return through


def _weighted_means(
    task: Task,
    score: Callable[[Any, Batch], Scores],
    parts: Sequence[HeldOut],
    predictor: Predictor,
) -> tuple[Scores, Scores]:
    """The means of the batches' own, and how many values each is of."""

    def keep(predictions: Any, batch: Batch) -> tuple[Scores, Scores]:
        scores = score(predictions, batch)
        return scores, {name: jnp.float32(task.score_weight(batch, name)) for name in scores}

    def mean(values: Array, counts: Array) -> Array:
        values = jnp.where(counts > 0, values, values[counts.argmax()])
        average = (values * counts).sum() / jnp.maximum(counts.sum(), 1)
        # Without the clip, rounding can keep a perfect score from meeting a goal of exactly 1.
        return jnp.clip(average, values.min(), values.max())

    each = (predictor(part, keep) for part in parts)
    scores, counts = jax.tree.map(lambda *values: jnp.concatenate(values), *each)
    return jax.tree.map(mean, scores, counts), jax.tree.map(jnp.sum, counts)
