"""The standard LSTM through cuDNN, by way of `jax.experimental.rnn`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lstm_jax.cells.lstm import LSTM, LSTMState
from lstm_jax.core.scan import Loop, Operands, scan, where_rows, without_padding
from lstm_jax.core.types import Params
from lstm_jax.kernels.cuda import gpu


def obstacle(loop: Loop, operands: Operands) -> str | None:
    """Why cuDNN cannot run this loop, or None if it can."""
    cell, _ = loop.cell_and_params(operands.weights)
    if type(cell) is not LSTM or _functions(cell) != _functions(LSTM(1)):
        return "cuDNN runs only the standard LSTM, with no regulariser inside its step"
    arrays = jax.tree.leaves((operands.weights, operands.state, operands.xs))
    if other := next((leaf.dtype for leaf in arrays if leaf.dtype != jnp.float32), None):
        return f"JAX calls cuDNN in float32 only, not in {other}"
    if (precision := jax.default_matmul_precision.value) in ("default", "bfloat16"):
        return f"JAX calls cuDNN with TF32 or float32 products, not at the precision {precision!r}"
    if operands.reset is not None or loop.chunk is not None:
        return "cuDNN takes neither reset nor chunk"
    # Its results carry no mark of varying between devices, so a gradient would be silently wrong.
    if not all(jax.typeof(leaf).sharding.mesh.empty for leaf in arrays):
        return "cuDNN runs on one device, and not under a mesh"
    return None if gpu.kind() else "cuDNN needs an NVIDIA GPU, and pip install 'lstm-jax[cuda]'"


def _functions(cell: LSTM) -> tuple[str, ...]:
    return cell.gate_activation, cell.activation, cell.output_activation


def packed(params: Params) -> Array:
    """The weights as cuDNN's one vector. It has a second bias, which stays zero."""
    parts = params["input_kernel"].T, params["recurrent_kernel"].T, params["bias"]
    return jnp.concatenate([*map(jnp.ravel, parts), jnp.zeros_like(params["bias"])])


@functools.partial(jax.jit, static_argnums=0)
def run(loop: Loop, operands: Operands) -> tuple[LSTMState, Any]:
    """Runs the loop, and returns the final state and the outputs."""
    if not operands.xs.size:
        return scan(loop, operands)
    _, params = loop.cell_and_params(operands.weights)
    *batch, steps, width = operands.xs.shape
    xs = operands.xs.reshape(-1, steps, width)
    state = jax.tree.map(lambda leaf: leaf.reshape(len(xs), -1), operands.state)
    if loop.reverse:
        xs = xs[:, ::-1]
    if operands.mask is None:
        state, ys = _lstm(params, state, xs, jnp.full(len(xs), steps, jnp.int32))
        last = state.h
    else:
        mask = operands.mask.reshape(-1, steps)[:, :: -1 if loop.reverse else 1]
        state, ys = _masked_lstm(params, state, xs, mask)
        last = jnp.where(mask.any(1, keepdims=True), state.h, 0)
    ys = last if loop.outputs == "last" else ys[:, ::-1] if loop.reverse else ys
    return jax.tree.map(lambda leaf: leaf.reshape(*batch, *leaf.shape[1:]), (state, ys))


def _masked_lstm(params: Params, state: LSTMState, xs: Array, mask: Array) -> tuple[Any, Array]:
    """cuDNN knows only lengths, of at least 1, so each row's valid steps move to its front."""
    order, lengths = jnp.argsort(~mask, 1, stable=True), mask.sum(1, dtype=jnp.int32)
    xs = jnp.take_along_axis(without_padding(mask, xs), order[..., None], 1)
    new, ys = _lstm(params, state, xs, jnp.maximum(lengths, 1))
    ys = jnp.take_along_axis(ys, jnp.argsort(order, 1)[..., None], 1)
    return where_rows(lengths > 0, new, state), where_rows(mask, ys, jnp.zeros_like(ys))


def _lstm(params: Params, state: LSTMState, xs: Array, lengths: Array) -> tuple[LSTMState, Array]:
    from jax.experimental import rnn

    sizes = xs.shape[-1], state.h.shape[-1]
    ys, h, c = rnn.lstm(
        xs, state.h[None], state.c[None], packed(params), lengths, *sizes, 1, 0.0, False
    )
    return LSTMState(c[0], h[0]), ys
