"""Keeping a computation right, and its batch spread, under each of JAX's kinds of mesh axis."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from lstm_jax.core.scan import Operands
from lstm_jax.core.types import State


def dividing_axes(mesh: AbstractMesh, names: tuple[str, ...], size: int) -> tuple[str, ...]:
    """Those of the named axes, taken in order, among which `size` rows divide evenly."""
    chosen = []
    for name in names:
        if size and size % mesh.shape[name] == 0:
            chosen.append(name)
            size //= mesh.shape[name]
    return tuple(chosen)


def spread(tree: Any) -> Any:
    """Divides each array's first axis among as many devices of the current mesh as divide it."""
    mesh = jax.sharding.get_abstract_mesh()

    def constrain(leaf: Any) -> Any:
        axes = dividing_axes(mesh, mesh.auto_axes, len(leaf)) if leaf.ndim else ()
        return jax.lax.with_sharding_constraint(leaf, PartitionSpec(axes)) if axes else leaf

    return jax.tree.map(constrain, tree) if mesh.auto_axes else tree


def varying_alike(tree: Any) -> Any:
    """Under `shard_map`, marks every array as differing between devices wherever any one does.

    A loop's state must keep its type. And this cast's transpose is what sums a shared weight's
    gradient over the devices: a native call would silently return one device's share.
    """

    def varying(leaf: Any) -> frozenset[str]:
        return jax.typeof(leaf).manual_axis_type.varying

    def cast(leaf: Any) -> Any:
        missing = tuple(sorted(axes - varying(leaf), key=str))
        return jax.lax.pcast(leaf, missing, to="varying") if missing else leaf

    axes = frozenset[str]().union(*map(varying, jax.tree.leaves(tree)))
    return jax.tree.map(cast, tree)


def with_inferred_shardings(
    run: Callable[[Operands], tuple[State, Any]], operands: Operands, batch_axes: int
) -> tuple[State, Any]:
    """`run(operands)`, with any explicit axes left to the compiler. Results follow the inputs."""
    meshes = (jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(operands))
    if (mesh := next((mesh for mesh in meshes if mesh.explicit_axes), None)) is None:
        return run(operands)
    xs = jax.typeof(jax.tree.leaves(operands.xs)[0])
    by_row = NamedSharding(mesh, PartitionSpec(*xs.sharding.spec[:batch_axes]))

    def of_state(leaf: Any) -> NamedSharding:
        has_rows = leaf.shape[:batch_axes] == xs.shape[:batch_axes]
        return by_row if has_rows else NamedSharding(mesh, PartitionSpec())

    shardings = jax.tree.map(of_state, operands.state), by_row
    return jax.sharding.auto_axes(run, axes=mesh.explicit_axes, out_sharding=shardings)(operands)


def no_mesh() -> contextlib.AbstractContextManager[Any]:
    """A block that traces as on one device."""
    return jax.sharding.use_abstract_mesh(AbstractMesh((), ()))
