"""The linear recurrent unit."""

import math
from typing import Annotated

import jax
import jax.numpy as jnp
from annotated_types import Gt, Lt
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells._channels import between, dynamics
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.initializers import input_kernel, input_width
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Free, Params, Shape

Radius = Annotated[float, Gt(0), Lt(1)]


@CELLS.register("lru")
class LRU(Cell):
    """The LRU of Orvieto et al. (2023): each unit is a complex number that turns and fades.

        λ  = exp(-exp(ν) + i exp(θ))
        s' = λ ⊙ s + γ ⊙ B x
        y  = Re(C s') + D x

    ν, θ and log γ are `log_decay`, `log_phase` and `log_gain`. γ starts at √(1 - |λ|²), which gives
    all units the same variance. B and C hold their real and imaginary parts side by side. D is a
    matrix, where the authors' is diagonal, so that x may have any width. The cell is linear in x
    too: its nonlinearity is that of a `Block` around it.

    Attributes:
        features: The width of the complex state and of the real output.
        min_radius: λ starts uniform on the ring between this and `max_radius`.
        max_radius: The longest memory starts at 1 / (1 - this) steps.
        max_phase: The angle of λ starts between 0 and this. Lower it for long sequences.
    """

    features: Count
    min_radius: Free[Radius] = 0.9
    max_radius: Free[Radius] = 0.999
    max_phase: Free[Annotated[float, Gt(0)]] = 2 * math.pi

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        radius_key, phase_key, b_key, c_key, d_key = jax.random.split(key, 5)
        inputs, units = input_width(feature_shape), self.features
        squared = between(radius_key, units, self.min_radius**2, self.max_radius**2)
        return {
            "dynamics": {
                "log_decay": jnp.log(-0.5 * jnp.log(squared)),
                "log_phase": jnp.log(between(phase_key, units, self.max_phase, 0)),
                "log_gain": 0.5 * jnp.log1p(-squared),
            },
            "input_kernel": input_kernel(b_key, inputs, 2 * units) / math.sqrt(2),
            "output_kernel": input_kernel(c_key, 2 * units, units) * math.sqrt(2),
            "skip_kernel": input_kernel(d_key, inputs, units),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return jnp.zeros((*batch_shape, self.features), jnp.complex64)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        decay, phase, gain = map(jnp.exp, dynamics(params, "log_decay", "log_phase", "log_gain"))
        real, imaginary = jnp.split(dense(x, params["input_kernel"]), 2, axis=-1)
        s = jnp.exp(-decay + 1j * phase) * state + jax.lax.complex(gain * real, gain * imaginary)
        y = dense(jnp.concatenate([s.real, -s.imag], axis=-1), params["output_kernel"])
        return s, y + dense(x, params["skip_kernel"])
