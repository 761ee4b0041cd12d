"""Going through a whole split, so many rows at a time."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lstm_jax.tasks.task import Batch, HeldOut, Scores


def in_batches(count: int, most_rows: int, batch: Callable[[Array], Batch]) -> HeldOut:
    """Items 0 to `count`, each scored once. `batch` takes their numbers."""
    rows = min(count, most_rows)

    def nth(index: Array) -> Batch:
        items = index * rows + jnp.arange(rows)
        made, fresh = batch(items % count), items < count
        return made._replace(scored=fresh if made.scored is None else (made.scored.T & fresh).T)

    return HeldOut(-(-count // rows), nth)


def mapped(function: Callable[[Any, Array], Any], data: Any, items: np.ndarray, rows: int) -> Any:
    """`function(data, items)`, computed so many rows at a time and gathered on the host."""
    compiled, data, rows = jax.jit(function), jax.device_put(data), min(rows, len(items))

    def parts() -> Iterator[Any]:
        for start in range(0, len(items), rows):
            yield jax.device_get(compiled(data, np.resize(items[start : start + rows], rows)))

    return jax.tree.map(lambda *part: np.concatenate(part)[: len(items)], *parts())


def mean_scores(parts: Sequence[HeldOut], score: Callable[[Batch], Scores]) -> dict[str, float]:
    """Over a whole split, weighted as a model's scores are. Empty if nothing is scored."""

    def weighted(held_out: HeldOut, index: Array) -> tuple[Scores, Array]:
        batch = held_out.batch(index)
        assert batch.scored is not None
        return score(batch), batch.scored.sum()

    each = (jax.lax.map(functools.partial(weighted, p), jnp.arange(p.batches)) for p in parts)
    scores, weights = jax.tree.map(lambda *values: np.concatenate(values), *each)
    if not weights.any():
        return {}
    return {name: float(np.average(values, weights=weights)) for name, values in scores.items()}
