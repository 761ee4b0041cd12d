"""Lowering a native call so that each device runs its own members and rows.

The compiler cannot see into the call, and would otherwise gather the whole batch on every device.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, AxisType
from jaxtyping import Array

from lstm_jax.core.sharding import dividing_axes, no_mesh


def lower_per_device(
    function: Callable[..., list[Array]],
    weights: int,
    gradients: int,
    context: Any,
    *arguments: Any,
) -> Any:
    """Every array starts with members and rows, but for the weights and their gradients.

    Args:
        weights: How many of the arguments, from the first, have no axis of rows.
        gradients: How many of the results, from the first, are sums over the rows.
    """

    def plain(types: Any) -> list[Any]:
        return [jax.core.ShapedArray(own.shape, own.dtype) for own in types]

    mesh = max((own.sharding.mesh for own in context.avals_in), key=lambda mesh: mesh.size)
    if mesh.size > 1 and not mesh.manual_axes:  # Under `shard_map` they are one device's already.
        function = _mapped(function, mesh, weights, gradients, len(context.avals_out))
    context = context.replace(avals_in=plain(context.avals_in), avals_out=plain(context.avals_out))
    with no_mesh():
        return mlir.lower_fun(function)(context, *arguments)


def _mapped(
    function: Callable[..., list[Array]], mesh: Any, weights: int, gradients: int, results: int
) -> Callable[..., list[Array]]:
    mesh = AbstractMesh(mesh.axis_sizes, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names))

    def mapped(*arguments: Array) -> list[Array]:
        members, rows = arguments[weights].shape[:2]
        of_members = dividing_axes(mesh, mesh.axis_names, members)
        left = tuple(name for name in mesh.axis_names if name not in of_members)
        of_rows = dividing_axes(mesh, left, rows)

        def specs(without_rows: int, count: int) -> list[Any]:
            return [jax.P(*(of_members, of_rows)[: 1 + (i >= without_rows)]) for i in range(count)]

        def on_one_device(*arguments: Array) -> list[Array]:
            own = function(*arguments)
            return [*jax.lax.psum(own[:gradients], of_rows), *own[gradients:]]

        return jax.shard_map(
            on_one_device,
            mesh=mesh,
            in_specs=tuple(specs(weights, len(arguments))),
            out_specs=specs(gradients, results),
            check_vma=False,
        )(*arguments)

    return mapped
