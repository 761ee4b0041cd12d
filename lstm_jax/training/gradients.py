"""Clipping and finiteness checks that hold for gradients of any size."""

from typing import Any

import jax
import jax.numpy as jnp
import optax  # type: ignore[import-untyped]
from jaxtyping import Array

from lstm_jax.core.pairs import as_pairs

_LARGE = 2**20


def all_finite(tree: Any) -> Array:
    """Whether no array in `tree` has a NaN or an infinity."""
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def stayed_finite(after: Any, before: Any) -> Array:
    """Whether all that was finite still is. An optimiser's best loss so far starts at infinity."""
    each = jax.tree.map(lambda new, old: jnp.isfinite(new) | ~jnp.isfinite(old), after, before)
    return jnp.array([leaf.all() for leaf in jax.tree.leaves(each)]).all()


def global_norm(gradients: Any) -> Array:
    """Like optax's, whose square overflows above 1e19."""
    leaves = jax.tree.leaves(as_pairs(gradients))
    # A small model's time goes by the number of reductions, and a large one's by its copies.
    if sum(leaf.size for leaf in leaves) < _LARGE:
        leaves = [jnp.concatenate([leaf.ravel() for leaf in leaves])]
    scaled, unit = _scaled(leaves)
    return optax.tree.norm(scaled) * unit


def clip_by_global_norm(limit: float) -> optax.GradientTransformation:
    """Like optax's, which zeroes a gradient whose squared norm overflows."""

    def clip(gradients: Any, params: Any) -> Any:
        scaled, unit = _scaled(gradients)
        norm = optax.tree.norm(scaled)
        too_long = norm * unit > limit
        return jax.tree.map(
            lambda leaf, small: jnp.where(too_long, small * (limit / norm), leaf), gradients, scaled
        )

    return optax.stateless(clip)


def _scaled(gradients: Any) -> tuple[Any, Array]:
    """In a unit that keeps their squares finite, and that unit."""
    peak = jnp.array([jnp.abs(leaf).max(initial=0) for leaf in jax.tree.leaves(gradients)])
    # The cap keeps the unit's reciprocal, by which XLA multiplies, from flushing to zero.
    unit = jnp.clip(peak.max(), 1, 1e30)
    return jax.tree.map(lambda leaf: leaf / unit, gradients), unit
