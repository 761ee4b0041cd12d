"""Mamba's selective state-space layer."""

import math

import jax
import jax.numpy as jnp
from jax.nn import softplus
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells._channels import StepSize, between, channels, dynamics, init_channels
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import uniform, zeros
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Free, Params, Shape


@CELLS.register("mamba")
class Mamba(Cell):
    """The selective layer of Gu and Dao (2023): the input sets each channel's step size.

        B, C, v = S u
        Δ       = softplus(P v + p)
        s'      = exp(Δ A) ⊙ s + Δ B u
        y       = C · s' + D u

    Δ, u and D have one number for each channel, and B and C one for each mode. A is
    -exp(`log_decay`), and starts at -1, -2, ... by mode. u is x if that is `features` wide, and
    otherwise W x + b. The paper's whole block, with its convolution and gate, is
    `Block(Mamba(features), expansion=2)`, which has a layer norm for the RMS norm.

    Attributes:
        features: How many channels, which is the width of the output.
        modes: How many numbers each channel keeps.
        rank: The width of v. By default, one for every 32 channels.
        min_step: Δ starts log-uniform between this and `max_step`.
        max_step: The other bound.
    """

    features: Count
    modes: Count = 16
    rank: Count | None = None
    min_step: Free[StepSize] = 1e-3
    max_step: Free[StepSize] = 0.1

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        input_key, selection_key, kernel_key, step_key = jax.random.split(key, 4)
        width, rank = self.features, self.rank or math.ceil(self.features / 32)
        delta = jnp.exp(between(step_key, width, *map(jnp.log, (self.min_step, self.max_step))))
        selection: dict[str, Shape] = {"selection_kernel": (width, 2 * self.modes + rank)}
        return {
            **init_channels(input_key, feature_shape, width),
            **uniform(selection_key, width**-0.5, selection),
            **uniform(kernel_key, rank**-0.5, {"step_kernel": (rank, width)}),
            "dynamics": {
                "step_bias": delta + jnp.log(-jnp.expm1(-delta)),  # The inverse of softplus.
                "log_decay": jnp.log1p(jnp.indices((self.modes, width), jnp.float32)[0]),
            },
            "skip": jnp.ones(width, jnp.float32),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.modes, self.features)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        log_decay, step_bias = dynamics(params, "log_decay", "step_bias")
        u, a = channels(params, x), -jnp.exp(log_decay)
        b, c, v = jnp.split(dense(u, params["selection_kernel"]), [len(a), 2 * len(a)], axis=-1)
        delta = softplus(dense(v, params["step_kernel"]) + step_bias)
        expose(delta=delta)
        s = jnp.exp(delta[..., None, :] * a) * state + b[..., None] * (delta * u)[..., None, :]
        return s, (c[..., None] * s).sum(-2) + params["skip"] * u
