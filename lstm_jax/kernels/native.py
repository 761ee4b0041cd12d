"""The native backend: whether a loop can take it, and running the loop there."""

import dataclasses
import functools
import math
from typing import Any

import jax

from lstm_jax.core.scan import Loop, Operands
from lstm_jax.core.sharding import no_mesh
from lstm_jax.core.types import State
from lstm_jax.kernels import primitives
from lstm_jax.kernels.call import Call, Target
from lstm_jax.kernels.cpu import library
from lstm_jax.kernels.graph.kernel import Kernel, derive
from lstm_jax.kernels.graph.signature import Signature

# Each call packs the weights. Past this many, that takes several steps to repay.
_CHEAP_TO_PACK = 1 << 15
_STEPS_TO_REPAY, _STEPS_FOR_A_LONE_ROW = 8, 32


def find_kernel(loop: Loop, operands: Operands) -> Kernel | str:
    """The kernel for this loop, or why there is none."""
    if problem := library.load().problem:
        return problem
    if not all(isinstance(size, int) for leaf in jax.tree.leaves(operands) for size in leaf.shape):
        return "the kernel needs concrete shapes"
    batch_shape = jax.tree.leaves(operands.xs)[0].shape[: loop.batch_axes]
    if any(
        leaf.shape[: loop.batch_axes] != batch_shape for leaf in jax.tree.leaves(operands.state)
    ):
        return "a part of the state does not start with the batch axes"

    def types(tree: Any, skipped: int) -> Any:
        return jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[skipped:], a.dtype), tree)

    axes = loop.batch_axes
    weights, state, x = (
        types(operands.weights, 0),
        types(operands.state, axes),
        types(operands.xs, axes + 1),
    )
    with no_mesh():
        return derive(Signature.of(loop.step, weights, state, x), batch_shape)


def pays(loop: Loop, operands: Operands, kernel: Kernel) -> bool:
    """Whether the kernel is likely to beat the scan, which XLA reduces to nothing for one step."""
    *batch_shape, steps = jax.tree.leaves(operands.xs)[0].shape[: loop.batch_axes + 1]
    if kernel.weight_floats <= _CHEAP_TO_PACK:
        return steps > 1
    return steps >= (_STEPS_TO_REPAY if math.prod(batch_shape) > 1 else _STEPS_FOR_A_LONE_ROW)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def run(loop: Loop, kernel: Kernel, target: Target, operands: Operands) -> tuple[State, Any]:
    """Runs the loop natively, and returns the final state and the outputs."""
    axes = loop.batch_axes
    batch_shape = jax.tree.leaves(operands.xs)[0].shape[:axes]
    weights = [weight[None] for weight in operands.weights]
    rows = jax.tree.map(
        lambda leaf: leaf.reshape(1, math.prod(batch_shape), *leaf.shape[axes:]),
        operands._replace(weights=[]),
    )
    leaves, structure = jax.tree.flatten(rows._replace(weights=weights))
    call = Call(dataclasses.replace(loop, batch_axes=1), kernel, structure, target)
    results = primitives.forward.bind(*leaves, call=call, taping=False)
    return jax.tree.unflatten(
        jax.tree.structure((operands.state, kernel.traced.output_types)),
        [result.reshape(*batch_shape, *result.shape[2:]) for result in results],
    )
