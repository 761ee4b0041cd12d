"""Checking the sequences and options of a call, so that a mistake is named here and no deeper."""

import numbers
import typing
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from lstm_jax.core.types import Backend, Outputs, Shape


class Sequences(NamedTuple):
    """Checked inputs, with the batch axes first and time next. `mask` includes the lengths."""

    xs: Any
    mask: Array | None
    reset: Array | None
    batch_shape: Shape


def check_options(chunk: int | None, outputs: Outputs, backend: Backend) -> None:
    """Raises `ValueError`, naming the option, if one has a value that means nothing."""
    for name, value, kind in (("outputs", outputs, Outputs), ("backend", backend, Backend)):
        if value not in typing.get_args(kind):
            raise ValueError(f"{name} must be one of {typing.get_args(kind)}; got {value!r}")
    if chunk is not None and not (isinstance(chunk, numbers.Integral) and chunk > 0):
        raise ValueError(f"chunk must be a positive whole number or None; got {chunk!r}")


def check_count(name: str, value: int) -> None:
    """Raises `ValueError`, naming the argument, unless it is a positive whole number."""
    if not (isinstance(value, numbers.Integral) and value > 0):
        raise ValueError(f"{name} must be a positive whole number; got {value!r}")


def read_sequences(
    xs: Any,
    feature_axes: int,
    lengths: ArrayLike | None,
    mask: ArrayLike | None,
    reset: ArrayLike | None,
    time_major: bool,
) -> Sequences:
    """Checks the shapes of a call's sequences against each other, and makes them batch-major."""
    xs = jax.tree.map(jnp.asarray, xs, is_leaf=lambda node: isinstance(node, list))
    batch_axes = _count_batch_axes(xs, feature_axes)
    shape = jax.tree.leaves(xs)[0].shape[: batch_axes + 1]
    mask, reset = _step_flags("mask", mask, shape), _step_flags("reset", reset, shape)
    if time_major:
        xs, mask, reset = move_axis((xs, mask, reset), 0, batch_axes)
        shape = (*shape[1:], shape[0])
    if lengths is not None:
        within = _within(lengths, shape)
        mask = within if mask is None else within & mask
    return Sequences(xs, mask, reset, shape[:-1])


def move_axis(tree: Any, source: int, destination: int) -> Any:
    """`jnp.moveaxis` on every array of `tree`."""
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, source, destination), tree)


def _count_batch_axes(xs: Any, feature_axes: int) -> int:
    shapes = [leaf.shape for leaf in jax.tree.leaves(xs)]
    batch_axes = len(shapes[0]) - feature_axes - 1 if shapes else -1
    if batch_axes < 0 or len({shape[: batch_axes + 1] for shape in shapes}) > 1:
        raise ValueError(
            f"expected xs of shape (*batch, time, *features) with {feature_axes} feature "
            f"axis or axes; got {', '.join(map(str, shapes))}"
        )
    return batch_axes


def _step_flags(name: str, flags: ArrayLike | None, shape: Shape) -> Array | None:
    if flags is None:
        return None
    flags = jnp.asarray(flags)
    if flags.shape != shape:
        raise ValueError(f"expected {name} of shape {shape}, one flag per step; got {flags.shape}")
    return flags.astype(bool)


def _within(lengths: ArrayLike, shape: Shape) -> Array:
    """`lengths` as a mask. Traced lengths outside `0..time` cannot raise, and act as if clamped."""
    *batch, steps = shape
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(lengths))
    given = jnp.asarray(lengths) if traced else np.asarray(lengths)
    if given.shape != tuple(batch):
        raise ValueError(f"expected lengths of shape {tuple(batch)}; got {given.shape}")
    if given.size and not jnp.issubdtype(given.dtype, jnp.integer):
        raise ValueError(f"lengths must be integers; got {given.dtype}")
    if not traced and given.size and not 0 <= given.min() <= given.max() <= steps:
        wrong = given.min() if given.min() < 0 else given.max()
        raise ValueError(f"lengths must lie between 0 and the {steps} steps of xs; got {wrong}")
    return jnp.arange(steps) < jnp.asarray(given)[..., None]
