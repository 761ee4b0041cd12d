"""The parallel backend: the options of `unroll`, around a cell's form for one sequence."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lstm_jax.core.cell import Cell
from lstm_jax.core.parallel import scan_chunks
from lstm_jax.core.scan import Loop, Operands, scan, where_rows, without_padding
from lstm_jax.core.sharding import no_mesh
from lstm_jax.core.types import Flags, State

_MIN_STEPS = 8
_MIN_STATE_PER_OUTPUT = 8


def has_parallel_form(cell: Cell) -> bool:
    """Whether `cell` defines `parallel`. One inherited from above its `step` does not count."""
    owner = next(cls for cls in type(cell).__mro__ if {"step", "parallel"} & vars(cls).keys())
    return "parallel" in vars(owner)


def obstacle(loop: Loop, operands: Operands) -> str | None:
    """Why this loop cannot take a parallel form, or None if it can."""
    cell, _ = loop.step.join(operands.weights)
    if not has_parallel_form(cell):
        return f"{type(cell).__name__} has no `parallel` method beside its `step`"
    *batch, steps = jax.tree.leaves(operands.xs)[0].shape[: loop.batch_axes + 1]
    if not isinstance(steps, int):
        return "a parallel form needs a concrete length"
    if any(leaf.shape[: len(batch)] != tuple(batch) for leaf in jax.tree.leaves(operands.state)):
        return "a part of the state does not start with the batch axes"
    return None


def pays(loop: Loop, operands: Operands, on_cpu: bool) -> bool:
    """Whether there is a parallel form, and it is likely to beat the scan."""
    steps = _length(loop, operands)
    if obstacle(loop, operands) or min(steps, loop.chunk or steps) < _MIN_STEPS:
        return False
    if not on_cpu:
        return True
    # A CPU has no idle cores to fill. It gains only by not storing a large state at every step.
    with no_mesh():
        types = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), operands)
        state, ys = scan.eval_shape(dataclasses.replace(loop, outputs="last"), types)
    return _size(state) >= _MIN_STATE_PER_OUTPUT * _size(ys)


@functools.partial(jax.jit, static_argnums=0)
def run(loop: Loop, operands: Operands) -> tuple[State, Any]:
    """Runs the cell's parallel form, and returns the final state and the outputs."""
    if _length(loop, operands) == 0:
        return scan(loop, operands)
    rows: Any = functools.partial(_row, loop, operands.weights)
    for _ in range(loop.batch_axes):
        rows = jax.vmap(rows)
    # On a CPU, jaxlib 0.10.2 can fuse a product with a constant state so that it reads unwritten
    # memory in the state's place.
    states = jax.lax.optimization_barrier((operands.state, operands.initial))
    return rows(*states, *operands[3:])


def _row(
    loop: Loop, weights: Any, state: State, initial: State, xs: Any, mask: Any, reset: Any
) -> tuple[State, Any]:
    cell, params = loop.step.join(weights)
    if mask is not None:
        xs, reset = without_padding(mask, xs), None if reset is None else reset & mask
    if loop.reverse:
        xs, mask, reset = _flipped((xs, mask, reset))

    def advance(carry: tuple[State, Any], xs: Any, flags: Flags) -> tuple[tuple[State, Any], Any]:
        state, last = carry
        new, ys = cell.parallel(params, state, xs, flags)
        new = jax.tree.map(lambda leaf, old: leaf.astype(old.dtype), new, state)
        if loop.outputs == "last":
            return (new, _last_valid(ys, flags.mask, last)), None
        return (new, None), ys if flags.mask is None else where_rows(flags.mask, ys, _zeros(ys))

    last = None
    if loop.outputs == "last":
        last = _zeros(cell.step(params, state, jax.tree.map(lambda leaf: leaf[0], xs))[1])
    size = loop.chunk or len(jax.tree.leaves(xs)[0])
    (state, last), ys = scan_chunks(advance, (state, last), xs, Flags(mask, reset, initial), size)
    if loop.outputs == "last":
        return state, last
    return state, _flipped(ys) if loop.reverse else ys


def _last_valid(ys: Any, mask: Array | None, otherwise: Any) -> Any:
    if mask is None:
        return jax.tree.map(lambda leaf: leaf[-1], ys)
    index = len(mask) - 1 - jnp.argmax(mask[::-1])
    return where_rows(mask.any(), jax.tree.map(lambda leaf: leaf[index], ys), otherwise)


def _length(loop: Loop, operands: Operands) -> int:
    return jax.tree.leaves(operands.xs)[0].shape[loop.batch_axes]


def _size(tree: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def _flipped(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[::-1], tree)


def _zeros(tree: Any) -> Any:
    return jax.tree.map(jnp.zeros_like, tree)
