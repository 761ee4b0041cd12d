"""The minimal GRU."""

import jax
import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import chrono, input_kernel, input_width, zeros
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape


@CELLS.register("min_gru")
class MinGRU(Cell):
    """The minGRU of Feng et al. (2024): a GRU whose gate and candidate read only the input.

        z, n = W x + b
        h'   = (1 - σ(z)) ⊙ h + σ(z) ⊙ n

    It is linear in h, so an associative scan runs all steps at once. This is the paper's plain
    form; its log-space form keeps n positive, which makes a different model.

    Attributes:
        features: The width of `h`, which is both the state and the output.
        chrono_horizon: If set, z starts with memory times spread up to this many steps.
    """

    features: Count
    chrono_horizon: Free[Horizon | None] = None

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        kernel_key, bias_key = jax.random.split(key)
        update_bias = no_bias = jnp.zeros(self.features, jnp.float32)
        if self.chrono_horizon is not None:
            update_bias = -chrono(bias_key, self.features, self.chrono_horizon)
        return {
            "input_kernel": input_kernel(kernel_key, input_width(feature_shape), 2 * self.features),
            "bias": jnp.concatenate([update_bias, no_bias]),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.features)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        z, n = jnp.split(dense(x, params["input_kernel"]) + params["bias"], 2, axis=-1)
        z = sigmoid(z)
        expose(z=z, n=n)
        h = (1 - z) * state + z * n
        return h, h
