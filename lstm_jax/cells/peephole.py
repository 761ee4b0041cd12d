"""The LSTM whose gates see the cell state."""

import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells.lstm import LSTM, LSTMState
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import zeros
from lstm_jax.core.ops import affine
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape


@CELLS.register("peephole")
class Peephole(Cell):
    """The peephole LSTM (Gers and Schmidhuber 2000), in the form of Graves (2013) and ONNX.

        i, f, g, o = W x + R h + b
        c' = σ(f + p_f ⊙ c) ⊙ c + σ(i + p_i ⊙ c) ⊙ tanh(g)
        h' = σ(o + p_o ⊙ c') ⊙ tanh(c')

    The parameter `peepholes` holds p_i, p_f, p_o. It starts at zero, where this is `LSTM`.

    Attributes:
        features: The width of `c` and `h`.
        forget_bias: The forget gate's initial bias.
        chrono_horizon: If set, replaces `forget_bias` by memory times up to this many steps.
    """

    features: Count
    forget_bias: Free[float] = 1.0
    chrono_horizon: Free[Horizon | None] = None

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        params = LSTM(self.features, self.forget_bias, self.chrono_horizon).init(key, feature_shape)
        return {**params, "peepholes": jnp.zeros(3 * self.features, jnp.float32)}

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> LSTMState:
        return LSTMState(c=zeros(batch_shape, self.features), h=zeros(batch_shape, self.features))

    def step(self, params: Params, state: LSTMState, x: Array) -> tuple[LSTMState, Array]:
        c, h = state
        i, f, g, o = jnp.split(affine(params, x, h), 4, axis=-1)
        p_i, p_f, p_o = jnp.split(params["peepholes"], 3)
        i, f, g = sigmoid(i + p_i * c), sigmoid(f + p_f * c), jnp.tanh(g)
        c = f * c + i * g
        o = sigmoid(o + p_o * c)
        expose(i=i, f=f, g=g, o=o)
        h = o * jnp.tanh(c)
        return LSTMState(c, h), h
