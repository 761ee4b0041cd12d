"""Rules for the primitives that only move elements about. They act on addresses, in NumPy."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn

from lstm_jax.kernels.graph.nodes import Graph, Rows, Unfit, Value, as_rows, one_row

_MIXES_ROWS = "it mixes the rows of a batch"


def translate(graph: Graph, equation: JaxprEqn, inputs: Sequence[Value]) -> list[Rows]:
    """Applies the rule in `RULES` to an equation."""
    shapes = [variable.aval.shape for variable in equation.outvars]  # type: ignore[attr-defined]
    row_shapes = [one_row(shape) for shape in shapes]
    results = [
        as_rows(np.empty(row, int), shape) for row, shape in zip(row_shapes, shapes, strict=True)
    ]
    arrays = [graph.addresses(value) for value in inputs]
    axis = inputs[0].axis if isinstance(inputs[0], Rows) else None
    moved = RULES[equation.primitive.name](arrays, axis, results, **equation.params)
    moved = moved if isinstance(moved, list) else [moved]
    if [array.shape for array in moved] != row_shapes:
        raise Unfit(_MIXES_ROWS)
    return [as_rows(array, shape) for array, shape in zip(moved, shapes, strict=True)]


Arrays = list[np.ndarray]


def _broadcast_in_dim(
    arrays: Arrays,
    axis: int | None,
    like: list[Rows],
    broadcast_dimensions: Sequence[int],
    **_: Any,
) -> np.ndarray:
    shape = like[0].addresses.shape
    sizes = dict(zip(broadcast_dimensions, arrays[0].shape, strict=True))
    return np.broadcast_to(arrays[0].reshape([sizes.get(i, 1) for i in range(len(shape))]), shape)


def _reshape(
    arrays: Arrays, axis: int, like: list[Rows], dimensions: Sequence[int] | None = None, **_: Any
) -> np.ndarray:
    array, (result, result_axis) = arrays[0], like[0]
    if dimensions is not None:
        array, axis = array.transpose(dimensions), list(dimensions).index(axis)
    if math.prod(array.shape[:axis]) != math.prod(result.shape[:result_axis]):
        raise Unfit(_MIXES_ROWS)
    return array.reshape(result.shape)


def _slice(
    arrays: Arrays,
    axis: int,
    like: list[Rows],
    start_indices: Sequence[int],
    limit_indices: Sequence[int],
    strides: Sequence[int] | None,
) -> np.ndarray:
    steps = strides or [1] * len(start_indices)
    return arrays[0][tuple(map(slice, start_indices, limit_indices, steps))]


def _pad(
    arrays: Arrays, axis: int, like: list[Rows], padding_config: Sequence[tuple[int, int, int]]
) -> np.ndarray:
    array, padding = arrays
    if any(padding_config[axis]):
        raise Unfit(_MIXES_ROWS)
    result: Any = np.full(like[0].addresses.shape, padding)
    places = [
        low + (interior + 1) * np.arange(size)
        for (low, _, interior), size in zip(padding_config, array.shape, strict=True)
    ]
    # Negative padding cuts elements off.
    kept = [(at >= 0) & (at < size) for at, size in zip(places, result.shape, strict=True)]
    inside = [at[keep] for at, keep in zip(places, kept, strict=True)]
    result[np.ix_(*inside)] = array[np.ix_(*kept)]
    return result


def _rev(arrays: Arrays, axis: int, like: list[Rows], dimensions: Sequence[int]) -> np.ndarray:
    if axis in dimensions:
        raise Unfit(_MIXES_ROWS)
    return np.flip(arrays[0], tuple(dimensions))


def _same(arrays: Arrays, *_: Any, **__: Any) -> np.ndarray:
    return arrays[0]


RULES: dict[str, Callable[..., np.ndarray | Arrays]] = {
    "broadcast_in_dim": _broadcast_in_dim,
    "reshape": _reshape,
    "slice": _slice,
    "pad": _pad,
    "rev": _rev,
    "squeeze": lambda arrays, _, __, dimensions: arrays[0].squeeze(tuple(dimensions)),
    "transpose": lambda arrays, _, __, permutation: arrays[0].transpose(permutation),
    "concatenate": lambda arrays, _, __, dimension: np.concatenate(arrays, dimension),
    "split": lambda arrays, _, __, sizes, axis: np.split(arrays[0], np.cumsum(sizes)[:-1], axis),
    "stack": lambda arrays, _, __, axis: np.stack(arrays, axis),
    "unstack": lambda arrays, _, __, axis: list(np.moveaxis(arrays[0], axis, 0)),
    "tile": lambda arrays, _, __, reps: np.tile(arrays[0], reps),
    "copy": _same,
    "name": _same,
    "stop_gradient": _same,
}
