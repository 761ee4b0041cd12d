"""The diagonal state-space layer."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells._channels import StepSize, between, channels, dynamics, init_channels
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.types import Count, Free, Params, Shape


@CELLS.register("s4d")
class S4D(Cell):
    """The S4D of Gu et al. (2022): each channel u drives damped oscillators of its own.

        s' = exp(Δ A) ⊙ s + (exp(Δ A) - 1) / A ⊙ u
        y  = 2 Re(C · s') + D u

    Mode n starts at A = -1/2 + iπn, the paper's S4D-Lin. A is -exp(`log_decay`) + i `frequency`,
    Δ is exp(`log_step`), and `readout` has the two parts of C. u is x if that is `features` wide,
    and otherwise W x + b. The cell is linear in x too: its nonlinearity, and the mixing of its
    channels, are those of a `Block` around it.

    Attributes:
        features: How many channels, which is the width of the output.
        modes: How many complex numbers each channel keeps: half of the paper's N, which is 64.
        min_step: Δ starts log-uniform between this and `max_step`. A channel remembers about
            2 / Δ steps.
        max_step: The other bound.
    """

    features: Count
    modes: Count = 8
    min_step: Free[StepSize] = 1e-3
    max_step: Free[StepSize] = 0.1

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        input_key, step_key, c_key, d_key = jax.random.split(key, 4)
        shape, bounds = (self.modes, self.features), map(jnp.log, (self.min_step, self.max_step))
        return {
            **init_channels(input_key, feature_shape, self.features),
            "dynamics": {
                "log_step": between(step_key, self.features, *bounds),
                "log_decay": jnp.full(shape, math.log(0.5), jnp.float32),
                "frequency": math.pi * jnp.indices(shape, jnp.float32)[0],
            },
            "readout": jax.random.normal(c_key, (2, *shape), jnp.float32) / math.sqrt(2),
            "skip": jax.random.normal(d_key, (self.features,), jnp.float32),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return jnp.zeros((*batch_shape, self.modes, self.features), jnp.complex64)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        log_step, log_decay, frequency = dynamics(params, "log_step", "log_decay", "frequency")
        u, delta, a = channels(params, x), jnp.exp(log_step), -jnp.exp(log_decay) + 1j * frequency
        s = jnp.exp(delta * a) * state + jnp.expm1(delta * a) / a * u[..., None, :]
        real, imaginary = 2 * params["readout"]
        return s, (real * s.real - imaginary * s.imag).sum(-2) + params["skip"] * u
