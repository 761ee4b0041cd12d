"""Keeping padded steps out of the gradients, when a `custom_vjp` makes something of nothing.

A padded row's results are dropped, so its cotangents are zeros. That is enough for every
derivative but one written by hand, such as a rule that adds a penalty.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lstm_jax.core.rules import keeps_zeros
from lstm_jax.core.traced import TracedStep, custom_vjps
from lstm_jax.core.types import State


def leaks(step: TracedStep) -> bool:
    """Whether the step might make gradients out of zero cotangents."""
    return not all(map(keeps_zeros, custom_vjps(step.jaxpr.eqns)))


def sealed(
    step: Callable[..., Any], weights: Sequence[Array], state: State, x: Any, valid: Array
) -> Any:
    """`step`, with no gradient from the rows that are not `valid`. Their results are arbitrary.

    A weight's gradient is summed over the rows, perhaps inside the rule, so no row's part can be
    masked. Instead each padded row repeats a valid one, and their share of what a whole batch of
    such rows adds is taken off again. A penalty on the weights alone counts by the valid share.
    """
    if valid.size == 0:
        return step(weights, state, x)

    def where_valid(own: Array, other: Array) -> Array:
        return jnp.where(jnp.expand_dims(valid, tuple(range(valid.ndim, own.ndim))), own, other)

    def repeated(leaf: Array) -> Array:
        row = leaf.reshape(valid.size, *leaf.shape[valid.ndim :])[jnp.argmax(valid.ravel())]
        return jnp.broadcast_to(jax.lax.stop_gradient(row), leaf.shape)

    weights = [jnp.where(valid.any(), own, jax.lax.stop_gradient(own)) for own in weights]
    filler = jax.tree.map(repeated, (state, x))
    results = step(weights, *jax.tree.map(where_valid, (state, x), filler))
    if valid.size == 1:
        return results
    share = jnp.mean(~valid, dtype=float)
    opposed = [_scale_gradient(w, -share) if _is_inexact(w) else w for w in weights]
    # Its results stand where they will be dropped, so that it gets cotangents of zero.
    return jax.tree.map(where_valid, results, step(opposed, *filler))


def _is_inexact(weight: Array) -> bool:
    return jnp.issubdtype(weight.dtype, jnp.inexact)


@jax.custom_jvp
def _scale_gradient(weight: Array, factor: Array) -> Array:
    return weight


@_scale_gradient.defjvp
def _(primals: Any, tangents: Any) -> Any:
    weight, factor = primals
    return weight, tangents[0] * factor.astype(weight.dtype)
