"""A kernel's programs for the interpreter, and the JAX computation of what they read."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from lstm_jax.kernels.cpu.encode import PADDING, Constants, Ports, Program, encode, padded
from lstm_jax.kernels.graph.deferred import evaluate
from lstm_jax.kernels.graph.kernel import Kernel
from lstm_jax.kernels.graph.nodes import Node, View, elements_of


class Programs(NamedTuple):
    """What one call to the kernel runs."""

    forward: Program
    backward: Program | None
    constants: Constants


def forward(kernel: Kernel, saving: bool) -> Programs:
    """The forward pass, which is `saving` values for a backward one or not."""
    traced, constants = kernel.traced, Constants()
    saved = kernel.saved if saving else []
    ports = Ports(_views(traced.state), traced.new_state, _views(traced.inputs), traced.outputs)
    results = _nodes(*traced.new_state, *traced.outputs) + saved
    program = encode(ports, traced.state + traced.inputs, results, saved, constants)
    return Programs(program, None, constants)


def backward(kernel: Kernel, weights: Sequence[bool], inputs: Sequence[bool]) -> Programs:
    """The backward pass, for the gradients of the flagged `weights` and `inputs`."""
    traced = kernel.traced
    first, _, constants = forward(kernel, saving=True)
    ports = Ports(
        state_in=_views(traced.new_state_cotangents),
        state_out=traced.state_gradients,
        inputs=_views(traced.inputs),
        outputs=_views(traced.output_cotangents),
        input_gradients=[
            view if wanted else None
            for view, wanted in zip(traced.input_gradients, inputs, strict=True)
        ],
    )
    known = traced.new_state_cotangents + traced.output_cotangents + traced.inputs + kernel.saved
    results = _nodes(*traced.state_gradients, *itertools.compress(traced.input_gradients, inputs))
    results += kernel.sums_for(weights)
    return Programs(first, encode(ports, known, results, kernel.saved, constants), constants)


def prepare(kernel: Kernel, constants: Constants, weights: Sequence[Array]) -> list[Array]:
    """Computes the packed vectors, and then each matrix, that the programs read."""
    sources = [node.detail[0] for node in constants.vectors]
    sources += [matrix.weights for matrix in constants.matrices]
    values = iter(evaluate(sources, dict(zip(kernel.traced.weights, weights, strict=True))))
    vectors = [_padded(elements_of(node, next(values))) for node in constants.vectors]
    matrices = [matrix.select(next(values)) for matrix in constants.matrices]
    return [jnp.concatenate([*vectors, jnp.zeros(PADDING, jnp.float32)]), *matrices]


def summed(program: Program, sums: Array, outer_products: Sequence[Array]) -> dict[Node, Array]:
    """What a backward program added up, by node."""
    vectors = {node: sums[at : at + node.width] for node, at in program.sum_offsets.items()}
    return vectors | dict(zip(program.outer_products, outer_products, strict=True))


def _padded(vector: Array) -> Array:
    """A single element is repeated, to serve as a splat too."""
    if vector.size == 1:
        return jnp.broadcast_to(vector, (PADDING,))
    return jnp.pad(vector, (0, padded(vector.size) - vector.size))


def _nodes(*views: View) -> list[Node]:
    return [view.node for view in views]


def _views(nodes: Sequence[Node]) -> list[View]:
    return [node.view() for node in nodes]
