"""A user's `xs` and `ys` as a pool. An array is not copied, so that a memory map stays on disk."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from lstm_jax.tasks.arrays.pools import Pool, chunks, ragged

NUMBERS = "biuf"
_LARGEST = np.finfo(np.float32).max


def _inputs(xs: Any, name: str) -> Pool:
    """Sequences of one length become one array."""
    pool = _pooled(xs, name)
    if pool.xs.dtype.kind not in NUMBERS:
        raise ValueError(f"{name} must hold real numbers or integer tokens; got {pool.xs.dtype}")
    if pool.xs.ndim < pool.step_axes or 0 in pool.xs.shape:
        raise ValueError(
            f"{name} must have the shape (sequences, time, ...), with no empty axis; got "
            f"{pool.xs.shape}"
        )
    _require_finite(pool, pool.xs, name, per_step=True)
    return pool


def read_pair(xs: Any, ys: Any, per_step: bool | None, of: str = "") -> tuple[Pool, bool]:
    """The pool, and whether it has a target for each step. Unless told, the shapes say so."""
    pool, name = _inputs(xs, f"xs{of}"), f"ys{of}"
    targets = _pooled(ys, name)
    if targets.size != pool.size:
        raise ValueError(f"xs{of} has {pool.size} sequences, but {name} has {targets.size} targets")
    lengths, values = pool.all_lengths(), targets.xs
    own = targets.all_lengths() if values.ndim >= targets.step_axes else np.zeros(pool.size, int)
    if per_step is None:
        per_step = targets.lengths is not None or bool((own == lengths).all() and own.max() > 1)
    if per_step and (own != lengths).any():
        index = (own != lengths).argmax()
        raise ValueError(
            f"sequence {index} of xs{of} has {lengths[index]} steps, but {name} has "
            f"{own[index] or 'one target, and no'} steps for it"
        )
    if not per_step and targets.lengths is not None:
        raise ValueError(f"{name} must have targets of one shape, one for each sequence")
    if values.dtype.kind not in NUMBERS + "US" or 0 in values.shape:
        raise ValueError(f"{name} must hold numbers or labels; got {values.dtype}{values.shape}")
    _require_finite(pool, values, name, per_step)
    return pool._replace(ys=values), per_step


def require(
    pool: Pool, values: np.ndarray, per_step: bool, good: Callable[[np.ndarray], Any], message: str
) -> None:
    """Raises `ValueError` for the first value that is not `good`, with {value} and {sequence}."""
    for start, chunk in chunks(values):
        if not (verdicts := good(chunk)).all():
            place = np.unravel_index(verdicts.argmin(), chunk.shape)
            row = start + place[0]
            if per_step and pool.lengths is not None:
                row = np.searchsorted(pool.starts, row, "right") - 1
            raise ValueError(message.format(value=repr(chunk[place].item()), sequence=row))


def _require_finite(pool: Pool, values: np.ndarray, name: str, per_step: bool) -> None:
    if values.dtype.kind == "f":
        message = name + " has {value} in sequence {sequence}; every value must be a finite float32"
        require(pool, values, per_step, lambda chunk: np.abs(chunk) <= _LARGEST, message)


def _pooled(values: Any, name: str) -> Pool:
    if values is None or isinstance(values, str | Mapping | Iterator) or callable(values):
        raise ValueError(f"{name} must be an array or a list; got {type(values).__name__}")
    if not isinstance(values, list | tuple):
        values = _array(values, name)
        if not values.ndim:
            raise ValueError(f"{name} must be an array or a list; got {values}")
        if values.dtype != object:
            return Pool(values)
    if not len(values):
        raise ValueError(f"{name} is empty")
    each = [_array(item, f"item {index} of {name}") for index, item in enumerate(values)]
    each = [_array(a.tolist(), name) if a.dtype == object else a for a in each]
    first = each[0]
    for index, own in enumerate(each):
        if own.dtype == object:
            raise ValueError(f"item {index} of {name} is neither numbers nor text: {own}")
        if not own.size:
            raise ValueError(f"sequence {index} of {name} is empty")
        alike = (own.dtype.kind in NUMBERS) == (first.dtype.kind in NUMBERS)
        if not alike or (own.ndim, own.shape[1:]) != (first.ndim, first.shape[1:]):
            raise ValueError(
                f"the items of {name} may differ only in length, but item 0 is "
                f"{first.dtype}{first.shape} and item {index} is {own.dtype}{own.shape}"
            )
    if all(own.shape == first.shape for own in each):
        return Pool(np.stack(each))
    return ragged(np.concatenate(each), np.array([len(own) for own in each]))


def _array(values: Any, name: str) -> np.ndarray:
    if isinstance(values, jax.core.Tracer):
        raise ValueError(f"{name} is traced, but Arrays needs its values; compute it with NumPy")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values; fill them in, or leave them out")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None
    # NumPy does not count bfloat16 and its kin as floats.
    narrow = array.dtype.kind == "V" and jax.dtypes.issubdtype(array.dtype, np.floating)
    return array.astype(np.float32) if narrow else array
