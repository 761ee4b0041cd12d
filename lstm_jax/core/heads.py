"""Widths divided into heads."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lstm_jax.core.ops import narrows


def check_heads(owner: object, features: int, heads: int) -> None:
    """Raises `ValueError` unless the heads are of one width."""
    if features % heads:
        raise ValueError(
            f"{type(owner).__name__}.heads must divide the {features} features; got {heads}"
        )


def split_heads(x: Float[Array, "*batch width"], heads: int) -> Float[Array, "*batch heads d"]:
    """Gives each head its run of the last axis."""
    return x.reshape(*x.shape[:-1], heads, x.shape[-1] // heads)


def merge_heads(x: Float[Array, "*batch heads d"]) -> Float[Array, "*batch width"]:
    """The inverse of `split_heads`."""
    return x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])


def normalized_heads(x: Float[Array, "*batch heads d"]) -> Float[Array, "*batch width"]:
    """Merges the heads, each scaled to a mean square of 1."""
    return merge_heads(x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5))


def per_head(
    x: Float[Array, "*batch width"], kernel: Float[Array, "heads d e"]
) -> Float[Array, "*batch heads e"]:
    """`x` times a block-diagonal matrix, given as its blocks, in the precision of `dense`."""
    x = split_heads(x, len(kernel))
    if narrows(kernel, x):
        x, kernel = x.astype(kernel.dtype).astype(jnp.float32), kernel.astype(jnp.float32)
    return jnp.einsum("...hd,hde->...he", x, kernel)
