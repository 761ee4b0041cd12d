"""The Mogrifier LSTM."""

from typing import Annotated

import jax
from annotated_types import Ge, Le
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells.lstm import LSTM, LSTMState
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import input_kernel, input_width, zeros
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape


@CELLS.register("mogrifier")
class Mogrifier(Cell):
    """The Mogrifier of Melis, Kočiský and Blunsom (2020): x and h gate each other in turn.

    `LSTM`'s step follows these rounds, each with a matrix of its own:

        x ← 2 σ(Q_j h) ⊙ x    for j = 1, 3, ...
        h ← 2 σ(Q_j x) ⊙ h    for j = 2, 4, ...

    Q_j is `round_kernel_j`, which at a low rank is applied after `round_projection_j`. Round j
    exposes its σ as `round_j`. With every Q at zero this is `LSTM`.

    Attributes:
        features: The width of `c` and `h`.
        forget_bias: The forget gate's initial bias.
        chrono_horizon: If set, replaces `forget_bias` by memory times up to this many steps.
        rounds: The number of rounds. Each is compiled separately.
        rank: If set, the rank of each Q. The paper's wide models have 40 to 90.
    """

    features: Count
    forget_bias: Free[float] = 1.0
    chrono_horizon: Free[Horizon | None] = None
    rounds: Annotated[int, Ge(0), Le(32)] = 5
    rank: Count | None = None

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        params = LSTM(self.features, self.forget_bias, self.chrono_horizon).init(key, feature_shape)
        widths = input_width(feature_shape), self.features
        for j in range(1, self.rounds + 1):
            # Past the two keys that the LSTM splits off, which `fold_in` could repeat.
            projection_key, kernel_key = jax.random.split(jax.random.fold_in(key, 1 + j))
            read, gated = widths[::-1] if j % 2 else widths
            if self.rank is not None:
                params[f"round_projection_{j}"] = input_kernel(projection_key, read, self.rank)
            params[f"round_kernel_{j}"] = input_kernel(kernel_key, self.rank or read, gated)
        return params

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> LSTMState:
        return LSTMState(c=zeros(batch_shape, self.features), h=zeros(batch_shape, self.features))

    def step(self, params: Params, state: LSTMState, x: Array) -> tuple[LSTMState, Array]:
        c, h = state
        for j in range(1, self.rounds + 1):
            if j % 2:
                x = 2 * self._gate(params, j, h) * x
            else:
                h = 2 * self._gate(params, j, x) * h
        return LSTM(self.features).step(params, LSTMState(c, h), x)

    def _gate(self, params: Params, j: int, read: Array) -> Array:
        if self.rank is not None:
            read = dense(read, params[f"round_projection_{j}"])
        gate = sigmoid(dense(read, params[f"round_kernel_{j}"]))
        expose(**{f"round_{j}": gate})
        return gate
