"""What a model keeps among its parameters without learning it, and hands back from training."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lstm_jax.core.naming import by_name
from lstm_jax.core.pairs import is_complex
from lstm_jax.core.types import Params

BUFFERS = "buffers"
"""At any depth of the parameters, the key of those that are not learned, such as running means."""


class Ledger:
    """Collects the penalties and the new buffers of one call, from layers at any depth.

    Pass `apply` the ledger and its `params`. A `forward` finds it as `call.ledger`, and must write
    to it outside any `scan` or `vmap` of its own.

    Attributes:
        params: Those given. Each buffer is a new array, by which `update` knows its place.
        penalties: Scalars to add to the loss.
    """

    def __init__(self, params: Params) -> None:
        self.params = with_learned(jax.tree.map(jnp.copy, params), learned(params))
        self.penalties: list[Array] = []
        self._new: dict[int, Array] = {}

    def penalize(self, penalty: Array) -> None:
        """Adds the sum of `penalty` to the loss."""
        self.penalties.append(jnp.sum(penalty, dtype=jnp.float32))

    def update(self, buffers: Any, values: Any) -> None:
        """Replaces `buffers`, which are a part of `params`, by `values`."""
        known = set(map(id, jax.tree.leaves(self.params)))
        for (name, old), new in zip(by_name(buffers).items(), jax.tree.leaves(values), strict=True):
            if id(old) not in known:
                raise ValueError(f"the buffer {name} must reach its layer as it is in the params")
            if jnp.shape(new) != old.shape:
                raise ValueError(
                    f"the buffer {name} must keep its shape {old.shape}, whatever the batch; it "
                    f"became {jnp.shape(new)}"
                )
            self._new[id(old)] = jnp.asarray(new, old.dtype)

    def updated(self) -> Params:
        """`params`, with the new buffers."""
        return jax.tree.map(lambda leaf: self._new.get(id(leaf), leaf), self.params)


def learned(params: Params) -> Params:
    """`params` without the buffers."""
    return jax.tree.map(
        lambda node: learned(_others(node)) if _has_buffers(node) else node,
        params,
        is_leaf=_has_buffers,
    )


def with_learned(params: Params, weights: Params) -> Params:
    """The buffers of `params`, and for all else `weights`, which are shaped like `learned`'s."""

    def joined(old: Any, new: Any) -> Any:
        if not _has_buffers(old):
            return new
        return {**with_learned(_others(old), new), BUFFERS: old[BUFFERS]}

    return jax.tree.map(joined, params, weights, is_leaf=_has_buffers)


def count_parameters(params: Params) -> int:
    """How many numbers are learned, a complex one being two. `params` may be only their shapes."""
    leaves = jax.tree.leaves(learned(params))
    return sum(math.prod(leaf.shape) * (1 + is_complex(leaf)) for leaf in leaves)


def require_none(params: Params, method: str) -> None:
    """Refuses buffers, for a method that would leave them as they start."""
    if names := sorted(by_name(params).keys() - by_name(learned(params)).keys()):
        raise ValueError(f"{method} cannot update the model's {names[0]}; only bptt can")


def _has_buffers(node: Any) -> bool:
    return isinstance(node, dict) and BUFFERS in node


def _others(node: Params) -> Params:
    return {name: child for name, child in node.items() if name != BUFFERS}
