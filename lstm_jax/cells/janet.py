"""The LSTM with nothing but a forget gate."""

import jax
import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import chrono, glorot, input_width, zeros
from lstm_jax.core.ops import affine
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape


@CELLS.register("janet")
class JANET(Cell):
    """The JANET of van der Westhuizen and Lasenby (2018).

        f, g = W x + R h + b
        h' = σ(f) ⊙ h + (1 - σ(f - β)) ⊙ tanh(g)

    The factor of tanh(g) is exposed as `i`. The matrices start Glorot uniform.

    Attributes:
        features: The width of `h`, which is both the state and the output.
        forget_bias: The forget gate's initial bias.
        chrono_horizon: If set, replaces `forget_bias` by memory times up to this many steps. The
            paper always sets it, to the length of the sequences.
        beta: β, by which more is let in than is forgotten.
    """

    features: Count
    forget_bias: Free[float] = 1.0
    chrono_horizon: Free[Horizon | None] = None
    beta: float = 1.0

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        input_key, recurrent_key, bias_key = jax.random.split(key, 3)
        width, g = self.features, jnp.zeros(self.features, jnp.float32)
        f = g + self.forget_bias
        if self.chrono_horizon is not None:
            f = chrono(bias_key, width, self.chrono_horizon)
        return {
            "input_kernel": glorot(input_key, input_width(feature_shape), width, gates=2),
            "recurrent_kernel": glorot(recurrent_key, width, width, gates=2),
            "bias": jnp.concatenate([f, g]),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.features)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        f, g = jnp.split(affine(params, x, state), 2, axis=-1)
        i, f, g = sigmoid(self.beta - f), sigmoid(f), jnp.tanh(g)
        expose(i=i, f=f, g=g)
        h = f * state + i * g
        return h, h
