"""Checking the state given to `unroll`, so that a wrong shape is named here and goes no deeper."""

from typing import Any

import chex  # type: ignore[import-untyped]
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from lstm_jax.core.scan import Operands
from lstm_jax.core.sharding import varying_alike
from lstm_jax.core.step import CellStep
from lstm_jax.core.traced import TracedStep
from lstm_jax.core.types import Shape, State


def conform_state(name: str, given: State, template: State, batch_shape: Shape) -> State:
    """`given` with the structure and shapes of `template`. It may leave out the batch axes."""
    leaves, structure = jax.tree.flatten(template)
    given_leaves = jax.tree.leaves(given)
    # A plain tuple may stand for a NamedTuple, as when a carry comes from Flax.
    plain = isinstance(template, tuple) and type(given) in (tuple, list)
    if len(given_leaves) != len(leaves) or not (plain or _same_structure(given, template)):
        raise ValueError(f"expected {name} like {_shapes(template)}; got {_shapes(given)}")

    def conform(leaf: ArrayLike, expected: Array) -> Array:
        leaf = jnp.asarray(leaf)
        if leaf.shape not in (expected.shape, expected.shape[len(batch_shape) :]):
            raise ValueError(f"expected {name} like {_shapes(template)}; got {_shapes(given)}")
        if jnp.issubdtype(expected.dtype, jnp.inexact):
            # Lengths given in the state's place have its shape when the batch is as wide.
            if leaf.shape == batch_shape != () and not jnp.issubdtype(leaf.dtype, jnp.inexact):
                raise ValueError(f"expected {name} of floats; pass lengths by name, as lengths=")
            leaf = leaf.astype(jnp.promote_types(leaf.dtype, expected.dtype))
        return jnp.broadcast_to(leaf, expected.shape)

    return jax.tree.unflatten(structure, map(conform, given_leaves, leaves))


def trace_step(
    step: CellStep, operands: Operands, batch_shape: Shape
) -> tuple[TracedStep, Operands]:
    """Traces the step, checks that it preserves the state, and gives that its lasting dtypes."""
    weights, state, initial, xs, mask, reset = operands = varying_alike(operands)
    axes = len(batch_shape)
    flagged = mask is not None or reset is not None
    if flagged and any(leaf.shape[:axes] != batch_shape for leaf in jax.tree.leaves(state)):
        raise ValueError(
            f"lengths, masks and resets need every array of the state to start with the batch "
            f"shape {batch_shape}; got {_shapes(state)}"
        )
    x = jax.tree.map(lambda leaf: _one_step(leaf, axes), xs)
    state = jax.tree.map(_widen, state, state)
    # float64 may take several steps to reach every part of a state.
    while True:
        traced = TracedStep(step, weights, state, x)
        new = traced.results[0]
        try:
            chex.assert_trees_all_equal_shapes(new, state)
        except AssertionError:
            like = f"{_shapes(state)}; got {_shapes(new)}"
            raise ValueError(f"step must return a state like {like}") from None
        widened = jax.tree.map(_widen, state, new)
        if _dtypes(widened) == _dtypes(state):
            break
        state = widened
    if initial is not None:
        initial = jax.tree.map(lambda leaf, like: leaf.astype(like.dtype), initial, state)
    return traced, operands._replace(state=state, initial=initial)


def _one_step(xs: Array, time: int) -> Any:
    """The type of one step's input, with its mesh."""
    own = jax.typeof(xs)
    spec = [axes for axis, axes in enumerate(own.sharding.spec) if axis != time]
    sharding = own.sharding.update(spec=jax.P(*spec))
    return own.update(shape=own.shape[:time] + own.shape[time + 1 :], sharding=sharding)


def _widen(leaf: Array, new: Any) -> Array:
    if not jnp.issubdtype(new.dtype, jnp.inexact):
        return leaf
    dtype = jnp.promote_types(jnp.promote_types(leaf.dtype, new.dtype), jnp.float32)
    return leaf if dtype == leaf.dtype and not jax.typeof(leaf).weak_type else leaf.astype(dtype)


def _same_structure(*trees: Any) -> bool:
    return len(set(map(jax.tree.structure, trees))) == 1


def _shapes(tree: Any) -> Any:
    return jax.tree.map(np.shape, tree)


def _dtypes(tree: Any) -> list[Any]:
    return [leaf.dtype for leaf in jax.tree.leaves(tree)]
