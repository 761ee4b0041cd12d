"""The multiplicative LSTM."""

import jax
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells.lstm import LSTM, LSTMState
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.initializers import input_kernel, input_width, recurrent_kernel, zeros
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape


@CELLS.register("multiplicative_lstm")
class MultiplicativeLSTM(Cell):
    """The mLSTM of Krause et al. (2016), in which each input chooses its own recurrent matrix.

        m = (W_m x) ⊙ (R_m h)

    `LSTM`'s step follows, with m in the place of h. W_m and R_m are `input_factor` and
    `state_factor`, and start as the LSTM's matrices do. There is no weight normalisation, which
    the paper adds for its largest models. `MLSTM` is another cell, that of the xLSTM.

    Attributes:
        features: The width of `c`, `h` and m.
        forget_bias: The forget gate's initial bias.
        chrono_horizon: If set, replaces `forget_bias` by memory times up to this many steps.
    """

    features: Count
    forget_bias: Free[float] = 1.0
    chrono_horizon: Free[Horizon | None] = None

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        lstm_key, input_key, state_key = jax.random.split(key, 3)
        lstm = LSTM(self.features, self.forget_bias, self.chrono_horizon)
        return {
            **lstm.init(lstm_key, feature_shape),
            "input_factor": input_kernel(input_key, input_width(feature_shape), self.features),
            "state_factor": recurrent_kernel(state_key, self.features, self.features),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> LSTMState:
        return LSTMState(c=zeros(batch_shape, self.features), h=zeros(batch_shape, self.features))

    def step(self, params: Params, state: LSTMState, x: Array) -> tuple[LSTMState, Array]:
        c, h = state
        m = dense(x, params["input_factor"]) * dense(h, params["state_factor"])
        return LSTM(self.features).step(params, LSTMState(c, m), x)
