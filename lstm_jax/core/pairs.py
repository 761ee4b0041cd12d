"""Complex arrays as pairs of real ones, for all that knows only real numbers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Pair(NamedTuple):
    """The two parts of a complex array."""

    real: Any
    imag: Any


def is_complex(leaf: Any) -> bool:
    """Whether an array, or its type, is of complex numbers."""
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.complexfloating)


def has_complex(tree: Any) -> bool:
    """Whether any of its arrays is complex."""
    return any(map(is_complex, jax.tree.leaves(tree)))


def as_pairs(tree: Any) -> Any:
    """`tree`, with a `Pair` in the place of each complex array."""
    return jax.tree.map(lambda a: Pair(a.real, a.imag) if is_complex(a) else a, tree)


def from_pairs(tree: Any) -> Any:
    """The inverse of `as_pairs`."""

    def joined(node: Any) -> Any:
        return jax.lax.complex(*node) if isinstance(node, Pair) else node

    return jax.tree.map(joined, tree, is_leaf=lambda node: isinstance(node, Pair))


def on_pairs(step: Callable[..., Any]) -> Callable[..., Any]:
    """`step(weights, state, x)`, for a state, an input and results that are `as_pairs`."""
    return lambda weights, state, x: as_pairs(step(weights, *from_pairs((state, x))))


def gradients_as_pairs(gradients: Any) -> Any:
    """The gradients of `as_pairs(weights)`, from those that JAX gives for `weights`.

    JAX's is ∂/∂real - i ∂/∂imag, so a step against it would climb in the imaginary part.
    """
    return jax.tree.map(lambda a: Pair(a.real, -a.imag) if is_complex(a) else a, gradients)
