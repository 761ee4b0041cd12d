"""The standard LSTM."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import gate_kernels, lstm_bias, zeros
from lstm_jax.core.ops import ACTIVATIONS, CellActivation, GateActivation, affine
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape


class LSTMState(NamedTuple):
    """The cell state and the output, in Flax's order. PyTorch's is the reverse."""

    c: Array
    h: Array


@CELLS.register("lstm")
class LSTM(Cell):
    """The LSTM with a forget gate (Gers, Schmidhuber and Cummins 2000), in its modern form.

        i, f, g, o = W x + R h + b
        c' = σ(f) ⊙ c + σ(i) ⊙ ψ(g)
        h' = σ(o) ⊙ φ(c')

    ψ and φ are tanh by default. Unlike the paper's, each cell has its own gates and the gradient
    is not truncated.

    Attributes:
        features: The width of `c` and `h`.
        forget_bias: The forget gate's initial bias. It is stored in `bias`, not added at run time.
        chrono_horizon: If set, replaces `forget_bias` by memory times spread up to this many
            steps. Use it for dependencies longer than about a hundred steps.
        output_activation: φ, which is applied to `c` on its way out.
        gate_activation: σ, which in a model from Keras may be piecewise linear.
        activation: ψ, which is applied to what enters `c`. Keras's `activation` is both ψ and φ.
    """

    features: Count
    forget_bias: Free[float] = 1.0
    chrono_horizon: Free[Horizon | None] = None
    output_activation: CellActivation = "tanh"
    gate_activation: GateActivation = "sigmoid"
    activation: CellActivation = "tanh"

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        kernel_key, bias_key = jax.random.split(key)
        return {
            **gate_kernels(kernel_key, feature_shape, self.features, gates=4),
            "bias": lstm_bias(bias_key, self.features, self.forget_bias, self.chrono_horizon),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> LSTMState:
        return LSTMState(c=zeros(batch_shape, self.features), h=zeros(batch_shape, self.features))

    def step(self, params: Params, state: LSTMState, x: Array) -> tuple[LSTMState, Array]:
        (c, h), sigmoid = state, ACTIVATIONS[self.gate_activation]
        i, f, g, o = jnp.split(affine(params, x, h), 4, axis=-1)
        i, f, g, o = sigmoid(i), sigmoid(f), ACTIVATIONS[self.activation](g), sigmoid(o)
        expose(i=i, f=f, g=g, o=o)
        c = f * c + i * g
        h = o * ACTIVATIONS[self.output_activation](c)
        return LSTMState(c, h), h
