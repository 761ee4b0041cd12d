"""The minimal LSTM."""

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid, sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import input_kernel, input_width, lstm_bias, zeros
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape


@CELLS.register("min_lstm")
class MinLSTM(Cell):
    """The minLSTM of Feng et al. (2024): two gates that read only the input, and sum to one.

        i, f, g = W x + b
        h'      = (σ(f) ⊙ h + σ(i) ⊙ g) / (σ(f) + σ(i))

    It is linear in h, so an associative scan runs all steps at once. This is the paper's plain
    form; its log-space form keeps g positive, which makes a different model.

    Attributes:
        features: The width of `h`, which is both the state and the output.
        forget_bias: The forget gate's initial bias.
        chrono_horizon: If set, replaces `forget_bias` by memory times spread up to this many steps.
    """

    features: Count
    forget_bias: Free[float] = 1.0
    chrono_horizon: Free[Horizon | None] = None

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        kernel_key, bias_key = jax.random.split(key)
        width = 3 * self.features
        bias = lstm_bias(bias_key, self.features, self.forget_bias, self.chrono_horizon)
        return {
            "input_kernel": input_kernel(kernel_key, input_width(feature_shape), width),
            "bias": bias[:width],
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.features)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        i, f, g = jnp.split(dense(x, params["input_kernel"]) + params["bias"], 3, axis=-1)
        # σ(i) / (σ(f) + σ(i)), without the 0 / 0 when both gates are shut.
        i = sigmoid(log_sigmoid(i) - log_sigmoid(f))
        f = 1 - i
        expose(i=i, f=f, g=g)
        h = f * state + i * g
        return h, h
