"""The LSTM whose gates read the cell state in place of the output."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells.lstm import LSTMState
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import input_kernel, input_width, lstm_bias, recurrent_kernel, zeros
from lstm_jax.core.ops import ACTIVATIONS, dense
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape


@CELLS.register("full_peephole")
class FullPeephole(Cell):
    """The peephole LSTM with full matrices, after Gers and Schmidhuber (2001).

        i, f, o = W x + U c + b         all three read the old c
        c' = σ(f) ⊙ c + σ(i) ⊙ tanh(W_g x + b_g)
        h' = σ(o) ⊙ φ(c')

    W and b are in the order i, f, g, o, and U, the `recurrent_kernel`, in the order i, f, o. No
    step reads `h`; the state holds it so as to be `LSTM`'s.

    Attributes:
        features: The width of `c` and `h`.
        forget_bias: The forget gate's initial bias.
        chrono_horizon: If set, replaces `forget_bias` by memory times up to this many steps.
        output_activation: φ, which is applied to `c` on its way out.
    """

    features: Count
    forget_bias: Free[float] = 1.0
    chrono_horizon: Free[Horizon | None] = None
    output_activation: Literal["tanh", "identity"] = "tanh"

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        input_key, recurrent_key, bias_key = jax.random.split(key, 3)
        width = self.features
        return {
            "input_kernel": input_kernel(input_key, input_width(feature_shape), 4 * width),
            "recurrent_kernel": recurrent_kernel(recurrent_key, width, width, gates=3),
            "bias": lstm_bias(bias_key, width, self.forget_bias, self.chrono_horizon),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> LSTMState:
        return LSTMState(c=zeros(batch_shape, self.features), h=zeros(batch_shape, self.features))

    def step(self, params: Params, state: LSTMState, x: Array) -> tuple[LSTMState, Array]:
        c, _ = state
        i, f, g, o = jnp.split(dense(x, params["input_kernel"]) + params["bias"], 4, axis=-1)
        c_i, c_f, c_o = jnp.split(dense(c, params["recurrent_kernel"]), 3, axis=-1)
        i, f, g, o = sigmoid(i + c_i), sigmoid(f + c_f), jnp.tanh(g), sigmoid(o + c_o)
        expose(i=i, f=f, g=g, o=o)
        c = f * c + i * g
        h = o * ACTIVATIONS[self.output_activation](c)
        return LSTMState(c, h), h
