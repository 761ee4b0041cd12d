"""The LSTM with a recurrent projection."""

from typing import Annotated

import jax
import jax.numpy as jnp
from annotated_types import Gt
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells.lstm import LSTMState
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import input_kernel, input_width, lstm_bias, recurrent_kernel, zeros
from lstm_jax.core.ops import affine, dense
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape


@CELLS.register("lstmp")
class LSTMP(Cell):
    """The projected LSTM of Sak, Senior and Beaufays (2014): a wide memory behind a narrow `h`.

        i, f, g, o = W x + R h + b
        c' = σ(f) ⊙ c + σ(i) ⊙ tanh(g)
        h' = P (σ(o) ⊙ tanh(c'))

    The defaults give PyTorch's `proj_size`. The paper has `peepholes` and a `cell_clip` of 50.

    Attributes:
        features: The width of `c`.
        projection: The width of `h`, and so of the output. By default, half of `features`.
        forget_bias: The forget gate's initial bias.
        chrono_horizon: If set, replaces `forget_bias` by memory times up to this many steps.
        peepholes: Whether the gates see `c`, as in `Peephole`.
        cell_clip: If set, c' is clipped to ± this.
    """

    features: Count
    projection: Count | None = None
    forget_bias: Free[float] = 1.0
    chrono_horizon: Free[Horizon | None] = None
    peepholes: bool = False
    cell_clip: Annotated[float, Gt(0)] | None = None

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        input_key, recurrent_key, bias_key, projection_key = jax.random.split(key, 4)
        wide, narrow = self.features, self._output_width
        params = {
            "input_kernel": input_kernel(input_key, input_width(feature_shape), 4 * wide),
            "recurrent_kernel": recurrent_kernel(recurrent_key, narrow, wide, gates=4),
            "bias": lstm_bias(bias_key, wide, self.forget_bias, self.chrono_horizon),
            "projection_kernel": recurrent_kernel(projection_key, wide, narrow),
        }
        if self.peepholes:
            params["peepholes"] = jnp.zeros(3 * wide, jnp.float32)
        return params

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> LSTMState:
        return LSTMState(zeros(batch_shape, self.features), zeros(batch_shape, self._output_width))

    def step(self, params: Params, state: LSTMState, x: Array) -> tuple[LSTMState, Array]:
        c, h = state
        i, f, g, o = jnp.split(affine(params, x, h), 4, axis=-1)
        if self.peepholes:
            p_i, p_f, p_o = jnp.split(params["peepholes"], 3)
            i, f = i + p_i * c, f + p_f * c
        i, f, g = sigmoid(i), sigmoid(f), jnp.tanh(g)
        c = f * c + i * g
        if self.cell_clip is not None:
            c = jnp.clip(c, -self.cell_clip, self.cell_clip)
        o = sigmoid(o + p_o * c if self.peepholes else o)
        expose(i=i, f=f, g=g, o=o)
        h = dense(o * jnp.tanh(c), params["projection_kernel"])
        return LSTMState(c, h), h

    @property
    def _output_width(self) -> int:
        return self.projection or (self.features + 1) // 2
