"""Going through a whole split, so many rows at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lstm_jax.tasks.task import Batch, HeldOut


def in_batches(count: int, most_rows: int, batch: Callable[[Array], Batch]) -> HeldOut:
    """Items 0 to `count`, each scored once. `batch` takes their numbers."""
    rows = min(count, most_rows)

    def nth(index: Array) -> Batch:
        items = index * rows + jnp.arange(rows)
        made, fresh = batch(items % count), items < count
        return made._replace(scored=fresh if made.scored is None else (made.scored.T & fresh).T)

    return HeldOut(-(-count // rows), nth, count)


def mapped(function: Callable[[Any, Array], Any], data: Any, items: np.ndarray, rows: int) -> Any:
    """`function(data, items)`, computed so many rows at a time and gathered on the host."""
    compiled, data, rows = jax.jit(function), jax.device_put(data), min(rows, len(items))

    def parts() -> Iterator[Any]:
        for start in range(0, len(items), rows):
            yield jax.device_get(compiled(data, np.resize(items[start : start + rows], rows)))

    return jax.tree.map(lambda *part: np.concatenate(part)[: len(items)], *parts())
