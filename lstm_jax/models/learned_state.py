"""A state, which is any pytree, as parameters, which are plain dicts."""

from typing import Any

import jax
import jax.numpy as jnp

from lstm_jax.core.types import Params, State


def state_to_params(state: State) -> Params:
    """The floating-point arrays of `state` by name. Counters and flags cannot be learned."""
    return {
        _name(path): jnp.asarray(leaf)
        for path, leaf in jax.tree.leaves_with_path(state)
        if jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)
    }


def state_from_params(params: Params, template: State) -> State:
    """`template` with the arrays that `state_to_params` took from it replaced by `params`."""
    expected = sorted(state_to_params(template))
    if sorted(params) != expected:
        raise ValueError(f"expected a learned initial state of {expected}; got {sorted(params)}")
    return jax.tree.map_with_path(lambda path, leaf: params.get(_name(path), leaf), template)


def _name(path: tuple[Any, ...]) -> str:
    return "layer_" + jax.tree_util.keystr(path, simple=True, separator="_")
