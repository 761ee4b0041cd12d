"""What a model hands down to its layers."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.scan import where_rows
from lstm_jax.core.types import Backend, Outputs, Shape, State
from lstm_jax.models.buffers import Ledger


@dataclasses.dataclass(frozen=True)
class Call:
    """The checked arguments of `Model.apply`. Sequences are batch-major, and lengths a mask."""

    batch_shape: Shape
    state: State | None = None
    initial_state: State | None = None
    mask: Array | None = None
    reset: Array | None = None
    reverse: bool = False
    outputs: Outputs = "all"
    chunk: int | None = None
    backend: Backend = "auto"
    training: bool = False
    key: PRNGKeyArray | None = None
    ledger: Ledger | None = None

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def keys(self, count: int) -> Sequence[PRNGKeyArray | None]:
        """`count` independent keys, or as many Nones if the call has no key."""
        return [None] * count if self.key is None else list(jax.random.split(self.key, count))

    def key_for(self, purpose: str) -> PRNGKeyArray:
        """The key, which `purpose` cannot do without."""
        if self.key is None:
            raise ValueError(
                f"training with {purpose} needs a random key: pass key=, or Flax's rngs"
            )
        return self.key

    def split(self, count: int) -> list[Self]:
        """One call for each layer of a model whose state is the tuple of its layers' states."""
        states = _per_layer("state", self.state, count)
        initials = _per_layer("initial_state", self.initial_state, count)
        return [
            self.replace(state=state, initial_state=initial, key=key)
            for state, initial, key in zip(states, initials, self.keys(count), strict=True)
        ]

    def zero_masked(self, xs: Any) -> Any:
        """`xs` with zeros at the masked steps, whatever was there."""
        if self.mask is None:
            return xs
        return where_rows(self.mask, xs, jax.tree.map(jnp.zeros_like, xs))

    def feature_shape(self, xs: Any) -> Shape:
        """The shape of one step of `xs`, or of its first array."""
        return jax.tree.leaves(xs)[0].shape[len(self.batch_shape) + 1 :]

    def select_outputs(self, ys: Array) -> Array:
        """All of `ys`, or for "last" the last valid step to run, which is zero if there is none."""
        if self.outputs == "all":
            return ys
        time = len(self.batch_shape)
        valid = jnp.ones(ys.shape[: time + 1], bool) if self.mask is None else self.mask
        still_to_run = jax.lax.cumsum(valid.astype(int), time, reverse=not self.reverse)
        return self.replace(mask=valid & (still_to_run == 1)).zero_masked(ys).sum(time)

    def emitting(self, xs: Any) -> Array | None:
        """Which outputs for `xs` come from a valid step, or None if all do."""
        if self.outputs == "all":
            return self.mask
        if self.mask is not None:
            return self.mask.any(axis=-1)
        steps = jax.tree.leaves(xs)[0].shape[len(self.batch_shape)]
        return None if steps else jnp.zeros(self.batch_shape, bool)


def _per_layer(name: str, state: State | None, count: int) -> Sequence[State | None]:
    if state is None:
        return [None] * count
    # A NamedTuple is one cell's state, even if it happens to have as many fields.
    if type(state) not in (tuple, list) or len(state) != count:
        raise ValueError(
            f"expected {name} to be a tuple of {count}, one for each layer; "
            f"got {jax.tree.map(jnp.shape, state)}"
        )
    return state
