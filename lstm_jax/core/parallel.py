"""What parallel forms are built from. Everything here takes its arrays with time first."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lstm_jax.core.scan import where_rows
from lstm_jax.core.types import Flags

Vector = list[Array]
Matrix = list[Vector]


def linear_scan(keep: Array, add: Array, h: Array, flags: Flags) -> tuple[Array, Array]:
    """The last and every `h' = keep * h + add`, by an associative scan that honours `flags`."""
    keep, add = jnp.broadcast_arrays(keep, add)
    (hs,) = coupled_scan([[keep]], [add], [h], flags._replace(initial=[flags.initial]))
    return hs[-1], hs


def coupled_scan(keep: Matrix, add: Vector, h: Vector, flags: Flags) -> Vector:
    """Every `h'[i] = Σ keep[i][j] * h[j] + add[i]`. `keep` and `add` hold arrays of one shape."""
    if flags.reset is not None:
        anew = (
            jax.tree.map(lambda a: jnp.zeros_like(a) * a, keep),
            _mapped(keep, add, flags.initial),
        )
        keep, add = where_rows(flags.reset, anew, (keep, add))
    if flags.mask is not None:
        same = [[jnp.full_like(a, i == j) for j, a in enumerate(row)] for i, row in enumerate(keep)]
        keep, add = where_rows(flags.mask, (keep, add), (same, list(map(jnp.zeros_like, add))))

    def compose(first: tuple[Matrix, Vector], then: tuple[Matrix, Vector]) -> tuple[Matrix, Vector]:
        columns = list(zip(*first[0], strict=True))
        return [[_dot(row, own) for own in columns] for row in then[0]], _mapped(*then, first[1])

    kept, added = jax.lax.associative_scan(compose, (keep, add))
    return _mapped(kept, added, h)


def _mapped(keep: Matrix, add: Vector, h: Vector) -> Vector:
    return [_dot(row, h) + own for row, own in zip(keep, add, strict=True)]


def _dot(left: Sequence[Array], right: Sequence[Array]) -> Array:
    return functools.reduce(jnp.add, map(jnp.multiply, left, right))


def scan_chunks(
    advance: Callable[[Any, Any, Flags], tuple[Any, Any]],
    carry: Any,
    xs: Any,
    flags: Flags,
    size: int,
) -> tuple[Any, Any]:
    """Scans `advance(carry, xs, flags)` over chunks of at most `size` steps, and joins the outputs.

    The backward pass keeps one carry per chunk and recomputes the rest.
    """
    steps = len(jax.tree.leaves(xs)[0])
    if steps <= size:
        return advance(carry, xs, flags)
    count = -(-steps // size)
    size = -(-steps // count)  # The least padding for this many chunks.
    padding = count * size - steps
    mask = flags.mask
    if padding and mask is None:
        mask = jnp.ones(steps if flags.reset is None else flags.reset.shape, bool)

    def split(leaf: Array) -> Array:
        filler = jnp.full_like(leaf, leaf.dtype != bool, shape=(padding, *leaf.shape[1:]))
        return jnp.concatenate([leaf, filler]).reshape(count, size, *leaf.shape[1:])

    def join(leaf: Array) -> Array:
        return leaf.reshape(count * size, *leaf.shape[2:])[:steps]

    def chunk(carry: Any, inputs: Any) -> tuple[Any, Any]:
        xs, mask, reset = inputs
        return advance(carry, xs, Flags(mask, reset, flags.initial))

    chunks = jax.tree.map(split, (xs, mask, flags.reset))
    carry, ys = jax.lax.scan(jax.checkpoint(chunk, prevent_cse=False), carry, chunks)
    return carry, jax.tree.map(join, ys)
