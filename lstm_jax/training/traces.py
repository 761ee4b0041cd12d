"""The gradient carried forward in time, as in real-time recurrent learning."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from lstm_jax.core.types import Params, State

MAX_TRACES = 2**24

LossStep = Callable[[Params, State], tuple[State, tuple[Array, Any]]]
"""To the next state, the loss, and anything else."""


class Traced(NamedTuple):
    """One sequence's state, and its derivative with respect to the weights."""

    state: State
    traces: Float[Array, "state weights"]


def begin(params: Params, state: State) -> Traced:
    """Before the first step."""
    shape = tuple(sum(leaf.size for leaf in jax.tree.leaves(tree)) for tree in (state, params))
    if math.prod(shape) > MAX_TRACES:
        raise ValueError(
            f"online learning keeps a trace for each of {shape[0]:,} states and {shape[1]:,} "
            f"weights, and the limit is {MAX_TRACES:,}; use a smaller model, or method.type=bptt"
        )
    return Traced(state, jnp.zeros(shape))


def advance(
    step: LossStep, params: Params, before: Traced
) -> tuple[Traced, Params, tuple[Array, Any]]:
    """Takes a step, and returns with it the gradient of its loss through all the steps so far.

    It is exact (Williams and Zipser 1989). Where a cell truncates its gradient, it is therefore
    the learning rule of the 1997 paper, though not at that rule's cost.
    """
    weights, as_params = ravel_pytree(params)
    state, as_state = ravel_pytree(before.state)

    def flat_step(weights: Array, state: Array) -> tuple[Array, Any]:
        after, outcome = step(as_params(weights), as_state(state))
        return jnp.append(ravel_pytree(after)[0], outcome[0]), (after, outcome)

    (direct, by_state), (after, outcome) = jax.jacrev(flat_step, (0, 1), has_aux=True)(
        weights, state
    )
    total = direct + by_state @ before.traces
    return Traced(after, total[:-1]), as_params(total[-1]), outcome
