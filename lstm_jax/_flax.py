"""What the linen and NNX adapters share."""

from typing import TypedDict

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from lstm_jax.core.cell import Cell
from lstm_jax.core.operands import conform_state
from lstm_jax.core.params import check_params
from lstm_jax.core.types import Backend, Outputs, Params, Shape, State
from lstm_jax.core.watch import Unrolled, note


class Options(TypedDict, total=False):
    """The options of `unroll`."""

    mask: ArrayLike | None
    reset: ArrayLike | None
    reverse: bool
    time_major: bool
    chunk: int | None
    outputs: Outputs
    backend: Backend
    initial_state: State | None


def split_shape(cell: Cell, input_shape: Shape) -> tuple[Shape, Shape]:
    """The batch shape and the feature shape of one step's input."""
    batch_axes = len(input_shape) - cell.num_feature_axes
    if batch_axes < 0:
        raise ValueError(
            f"expected an input with {cell.num_feature_axes} feature axis or axes; "
            f"got the shape {input_shape}"
        )
    return tuple(input_shape[:batch_axes]), tuple(input_shape[batch_axes:])


def step_carry(cell: Cell, params: Params, carry: State, x: Array) -> tuple[State, Array]:
    """`cell.step`, returning the type of carry it was given, as Flax's scan requires."""
    x = jnp.asarray(x)
    batch_shape, feature_shape = split_shape(cell, x.shape)
    check_params(cell, params, feature_shape)
    note(Unrolled(cell, params, jnp.expand_dims(x, len(batch_shape)), False))
    template = cell.initial_state(batch_shape, feature_shape)
    state, y = cell.step(params, conform_state("carry", carry, template, batch_shape), x)
    return jax.tree.unflatten(jax.tree.structure(carry), jax.tree.leaves(state)), y


def require_cell(cell: object) -> None:
    """Refuses a model, which has no single step, and anything else that is not a cell."""
    if not isinstance(cell, Cell):
        raise TypeError(f"expected a cell (a model goes inside lstm_jax's RNN); got {cell!r}")
