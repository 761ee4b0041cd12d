"""The gradient through time.

A cell's memory is the first array of its state: c in an LSTM, and h where there is nothing else.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from lstm_jax.core.cell import Cell
from lstm_jax.core.types import Params

MAX_UNITS = 128
"""Of a larger memory or output, this many evenly spaced units stand for all."""

FlatStep = Callable[[Array, Any], tuple[Array, Array]]


class GradientFlow(NamedTuple):
    """For each lag from 0, how strongly the last step depends on the state so long before it.

    Each is the root mean square, over units at the last step, of the length of a unit's gradient.
    They are float64, so that they hold what would vanish or explode in float32.
    """

    output: np.ndarray
    """From the output to the whole state. Lag 0 is the state that the last step reads."""
    memory: np.ndarray
    """From memory to memory, by every path: the full Jacobian. At lag 0 it is 1."""
    direct: np.ndarray
    """The same by the path that never leaves its unit, which in an LSTM is ∏ f."""


def gradient_flow(cell: Cell, params: Params, xs: Any) -> GradientFlow:
    """Follows the gradient back through one sequence `xs`, of shape `(time, *features)`.

    A cell's memory is the first array of its state. Of more than 128 units, so many evenly spaced
    ones stand for all.
    """
    step, states, memory_size = _walk(cell, params, xs)
    units, last = _spaced(memory_size), jax.tree.map(lambda leaf: leaf[-1], (states, xs))
    output, pull_back = jax.vjp(lambda state: step(state, last[1])[1], last[0])
    from_output = jax.vmap(pull_back)(_one_hot(_spaced(output.size), output))[0]
    earlier_xs = jax.tree.map(lambda leaf: leaf[:-1], xs)
    with np.errstate(divide="ignore", over="ignore"):
        logs = 2 * np.log(np.abs(_retention(step, states, xs, units)))[::-1].cumsum(axis=0)
        direct = np.exp((np.logaddexp.reduce(logs, axis=1) - np.log(len(units))) / 2)
        return GradientFlow(
            output=_norms(step, states[:-1], earlier_xs, from_output, states.shape[1]),
            memory=_norms(step, states, xs, _one_hot(units, last[0]), memory_size)[:-1],
            direct=np.append(1, direct[:-1]),
        )


def memory_times(cell: Cell, params: Params, xs: Any) -> np.ndarray:
    """For each unit, the steps in which its direct path shrinks by e, over one sequence.

    In an LSTM that is -1 / mean(ln f). It is infinite for a unit that loses nothing. The arguments
    and the units are those of `gradient_flow`.
    """
    step, states, memory_size = _walk(cell, params, xs)
    with np.errstate(divide="ignore"):
        kept = _retention(step, states, xs, _spaced(memory_size))
        # The first step has nothing to remember, and an sLSTM discards what is there.
        rates = -np.log(np.abs(kept[1:] if len(kept) > 1 else kept)).mean(axis=0)
        return 1 / np.where(rates <= 0, 0, rates)


def _walk(cell: Cell, params: Params, xs: Any) -> tuple[FlatStep, Array, int]:
    """The step on flat states, the state before each step, and the size of the memory."""
    xs = jax.tree.map(jnp.asarray, xs)
    shape = jax.tree.leaves(xs)[0].shape
    if len(shape) != 1 + cell.num_feature_axes or not shape[0]:
        raise ValueError(
            f"expected one sequence, (time, *features), of a step or more; got {shape}"
        )
    first = jax.tree.map(lambda leaf: leaf[0], xs)
    initial = cell.initial_state((), shape[1:])
    if not jax.tree.leaves(initial):
        raise ValueError(f"{type(cell).__name__} has no state for a gradient to flow through")
    settled = jax.eval_shape(cell.step, params, initial, first)[0]
    start, unflatten = ravel_pytree(jax.tree.map(lambda a, b: a.astype(b.dtype), initial, settled))

    def step(state: Array, x: Any) -> tuple[Array, Array]:
        after, y = cell.step(params, unflatten(state), x)
        return ravel_pytree(after)[0], ravel_pytree(y)[0]

    _, states = jax.lax.scan(lambda state, x: (step(state, x)[0], state), start, xs)
    return step, states, jax.tree.leaves(initial)[0].size


def _norms(step: FlatStep, states: Array, xs: Any, rows: Array, columns: int) -> np.ndarray:
    """The size of the first `columns` of `rows`, and after each step that they are pulled back."""

    def log_size(rows: Array) -> Array:
        return jnp.log(jnp.square(rows[:, :columns]).sum() / len(rows)) / 2

    def back(rows: Array, each: tuple[Array, Any]) -> tuple[Array, tuple[Array, Array]]:
        _, pull_back = jax.vjp(lambda state: step(state, each[1])[0], each[0])
        (rows,) = jax.vmap(pull_back)(rows)
        peak = jnp.abs(rows).max()
        scale = jnp.where(peak > 0, peak, 1)
        return rows / scale, (jnp.log(scale), log_size(rows / scale))

    _, logs = jax.lax.scan(back, rows, (states, xs), reverse=True)
    scales, sizes = np.array(logs, np.float64)[:, ::-1]
    return np.exp(np.append(log_size(rows), scales.cumsum() + sizes))


def _retention(step: FlatStep, states: Array, xs: Any, units: np.ndarray) -> np.ndarray:
    """For each step, the derivative of each of the `units` by its own last value."""

    def diagonal(each: tuple[Array, Any]) -> Array:
        _, push = jax.linearize(lambda state: step(state, each[1])[0][units], each[0])
        return jnp.diagonal(jax.vmap(push)(_one_hot(units, each[0])))

    return np.array(jax.lax.map(diagonal, (states, xs)), np.float64)


def _spaced(size: int) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, MAX_UNITS)).astype(int)


def _one_hot(units: np.ndarray, like: Array) -> Array:
    return jax.nn.one_hot(units, like.size, dtype=like.dtype)
