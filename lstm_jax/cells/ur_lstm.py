"""The LSTM with uniformly initialised and refined gates."""

import jax
import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells.lstm import LSTMState
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import gate_kernels, zeros
from lstm_jax.core.ops import affine
from lstm_jax.core.types import Count, Params, Shape


@CELLS.register("ur_lstm")
class URLSTM(Cell):
    """The UR-LSTM of Gu et al. (2020), which remembers long with no horizon to choose.

        r, u, g, o = W x + R h + b
        f  = 2 σ(r) ⊙ σ(u) + (1 - 2 σ(r)) ⊙ σ(u)²
        c' = f ⊙ c + (1 - f) ⊙ tanh(g)
        h' = σ(o) ⊙ tanh(c')

    u is the paper's forget gate, and f its effective gate: r refines σ(u), so that f nears 0 or 1
    before either saturates. u's bias starts with σ of it uniform between 1 / features and
    1 - 1 / features, and r's as its negative. Both are stored in `bias`, not added at run time.

    Attributes:
        features: The width of `c` and `h`. The longest memory at the start grows with it.
    """

    features: Count

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        kernel_key, bias_key = jax.random.split(key)
        edge = 1 / max(self.features, 2)
        kept = jax.random.uniform(bias_key, (self.features,), jnp.float32, edge, 1 - edge)
        u = jnp.log(kept / (1 - kept))
        return {
            **gate_kernels(kernel_key, feature_shape, self.features, gates=4),
            "bias": jnp.concatenate([-u, u, jnp.zeros(2 * self.features, jnp.float32)]),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> LSTMState:
        return LSTMState(c=zeros(batch_shape, self.features), h=zeros(batch_shape, self.features))

    def step(self, params: Params, state: LSTMState, x: Array) -> tuple[LSTMState, Array]:
        c, h = state
        r, u, g, o = jnp.split(affine(params, x, h), 4, axis=-1)
        r, u, g, o = sigmoid(r), sigmoid(u), jnp.tanh(g), sigmoid(o)
        f = u * (u + 2 * r * (1 - u))
        expose(r=r, u=u, f=f, g=g, o=o)
        c = g + f * (c - g)
        h = o * jnp.tanh(c)
        return LSTMState(c, h), h
