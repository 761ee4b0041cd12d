"""Which bucket of lengths a training step draws from."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

# 2³² over the golden ratio, whose multiples fill the range more evenly than random draws do.
_GOLDEN = np.uint32(2_654_435_769)


def bucket_at(step: Array, sizes: Sequence[int]) -> Array:
    """An index into `sizes`, each of which comes up in proportion. It is alike for every seed."""
    ends = (np.cumsum(sizes)[:-1] / sum(sizes) * 2**32).astype(np.uint32)
    return (furthest(step).astype(jnp.uint32) * _GOLDEN >= ends).sum()


@jax.custom_batching.custom_vmap
def furthest(step: Array) -> Array:
    """One step for all members of a sweep, or else each would compute every bucket.

    Those that are still running are in step, and the updates of the others are discarded.
    """
    return step


@furthest.def_vmap
def _(size: int, batched: Sequence[bool], steps: Array) -> tuple[Array, bool]:
    return furthest(steps.max(0)), False
