"""Compiling for every device of a job at once."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding

from lstm_jax.core.sharding import dividing_axes


def mesh() -> Mesh | None:
    """All devices, or None if there is one, or if `jax.default_device` has chosen one.

    It has an axis for each prime factor, so that any batch can use as many as divide it.
    """
    devices = jax.devices()
    if len(devices) == 1 or (jax.default_device.value and jax.process_count() == 1):
        return None
    sizes = _prime_factors(len(devices))
    names = tuple(f"devices_{index}" for index in range(len(sizes)))
    return Mesh(np.reshape(np.array(devices), sizes), names, (AxisType.Auto,) * len(sizes))


def count() -> int:
    """How many devices share the work."""
    return 1 if (own := mesh()) is None else own.size


def count_for(rows: int) -> int:
    """Among how many devices so many rows are divided."""
    if (own := mesh()) is None:
        return 1
    axes = dividing_axes(own.abstract_mesh, own.axis_names, rows)
    return int(np.prod([own.shape[axis] for axis in axes]))


def copied_to_all(tree: Any) -> Any:
    """Arrays that every process has alike, whole on each device."""
    if (own := mesh()) is None:
        return jax.device_put(tree)
    whole = NamedSharding(own, jax.P())
    return jax.tree.map(
        lambda leaf: jax.make_array_from_process_local_data(whole, np.asarray(leaf)), tree
    )


def lowered(function: Callable[..., Any], *arguments: Any) -> Any:
    """Ready to compile. Its arguments and results are whole on each device, whatever it spreads."""
    own = mesh()
    whole = None if own is None else NamedSharding(own, jax.P())
    options: dict[str, Any] = {"in_shardings": whole, "out_shardings": whole} if whole else {}
    with contextlib.nullcontext() if own is None else jax.set_mesh(own):
        return jax.jit(function, **options).lower(*arguments)


def by_member(function: Callable[..., Any], axes: Any) -> Callable[..., Any]:
    """`jax.vmap(function, axes)`, where each device takes an equal share. An axis is 0 or None."""
    mapped = jax.vmap(function, axes)
    if (own := mesh()) is None:
        return mapped
    shares = jax.P(own.axis_names)
    specs = jax.tree.map(
        lambda a: jax.P() if a is None else shares, axes, is_leaf=lambda a: a is None
    )
    # Members exchange nothing, so there is no sum over devices for the check to guard.
    return jax.shard_map(mapped, mesh=own, in_specs=specs, out_specs=shares, check_vma=False)


def _prime_factors(number: int) -> list[int]:
    factor = next(factor for factor in range(2, number + 1) if number % factor == 0)
    return [factor, *(_prime_factors(number // factor) if number > factor else [])]
