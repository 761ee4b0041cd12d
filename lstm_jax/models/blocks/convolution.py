"""A causal convolution as a cell, so that it streams, masks and resets like any other."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import Cell
from lstm_jax.core.initializers import input_width, zeros
from lstm_jax.core.types import Count, Flags, Params, Shape


class CausalConvolution(Cell):
    """Each feature's weighted sum over the last `width` valid steps.

    The state is the inputs before the current one, oldest first.
    """

    width: Count

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        shape, limit = (self.width + 1, input_width(feature_shape)), self.width**-0.5
        weights = jax.random.uniform(key, shape, jnp.float32, -limit, limit)
        return {"kernel": weights[1:], "bias": weights[0]}

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.width - 1, input_width(feature_shape))

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        window = jnp.concatenate([state, x[..., None, :]], axis=-2)
        return window[..., 1:, :], _weighted(params, jnp.unstack(window, axis=-2))

    def parallel(
        self, params: Params, state: Array, xs: Array, flags: Flags
    ) -> tuple[Array, Array]:
        steps, kept = len(xs), len(state)
        inputs = jnp.concatenate([state, xs])
        if kept == 0 or (flags.mask is None and flags.reset is None):
            taps = [inputs[start : start + steps] for start in range(self.width)]
            return inputs[steps:], _weighted(params, taps)

        if flags.reset is not None:
            inputs = jnp.concatenate([inputs, flags.initial])
        before, latest = _links(steps, kept, flags)
        places = [jnp.append(kept + jnp.arange(steps), latest)]
        for _ in range(kept):
            places.insert(0, before[places[0]])
        windows = jnp.stack(places)
        return inputs[windows[1:, -1]], _weighted(params, [*inputs[windows[:-1, :-1]], xs])


def _weighted(params: Params, taps: Sequence[Array]) -> Array:
    return sum(map(jnp.multiply, params["kernel"], taps), params["bias"])


def _links(steps: int, kept: int, flags: Flags) -> tuple[Array, Array]:
    """Among the state, the steps and the initial state: what precedes each, and what is last."""
    before = jnp.arange(kept + steps + kept) - 1
    valid = True if flags.mask is None else flags.mask
    latest = jax.lax.cummax(jnp.where(valid, kept + jnp.arange(steps), kept - 1))
    previous = jnp.append(kept - 1, latest[:-1])
    if flags.reset is not None:
        previous = jnp.where(flags.reset, len(before) - 1, previous)
    return before.at[kept : kept + steps].set(previous), latest[-1]
