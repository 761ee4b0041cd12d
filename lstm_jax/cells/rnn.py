"""The plain recurrent network."""

from typing import Literal

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.initializers import gate_kernels, zeros
from lstm_jax.core.ops import ACTIVATIONS, affine
from lstm_jax.core.types import Count, Params, Shape


@CELLS.register("rnn")
class RNN(Cell):
    """The ungated recurrence of Elman (1990).

        h' = φ(W x + R h + b)

    Attributes:
        features: The width of `h`, which is both the state and the output.
        activation: φ, the nonlinearity.
    """

    features: Count
    activation: Literal["tanh", "relu"] = "tanh"

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        bias = jnp.zeros(self.features, jnp.float32)
        return {**gate_kernels(key, feature_shape, self.features), "bias": bias}

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.features)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        h = ACTIVATIONS[self.activation](affine(params, x, state))
        return h, h
