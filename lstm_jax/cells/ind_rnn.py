"""The independently recurrent network."""

from typing import Annotated, Literal

import jax
import jax.numpy as jnp
from annotated_types import Gt
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.initializers import chrono, input_kernel, input_width, zeros
from lstm_jax.core.ops import ACTIVATIONS, dense
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape


@CELLS.register("ind_rnn")
class IndRNN(Cell):
    """The IndRNN of Li et al. (2018), in which each unit sees only its own past.

        h' = φ(W x + u ⊙ h + b)

    The units meet only in the layer above. u is the parameter `recurrent_weights`.

    Attributes:
        features: The width of `h`, which is both the state and the output.
        activation: φ, the nonlinearity.
        recurrent_limit: Each step clips u to ± this, so that T steps amplify by at most its T-th
            power. A weight beyond the limit gets no gradient.
        chrono_horizon: If set, u starts with memory times spread up to this many steps.
            Otherwise it is uniform between 0 and 1.
    """

    features: Count
    activation: Literal["tanh", "relu"] = "relu"
    recurrent_limit: Annotated[float, Gt(0)] | None = 1.0
    chrono_horizon: Free[Horizon | None] = None

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        input_key, recurrent_key = jax.random.split(key)
        if self.chrono_horizon is None:
            u = jax.random.uniform(recurrent_key, (self.features,), jnp.float32)
        else:
            u = sigmoid(chrono(recurrent_key, self.features, self.chrono_horizon))
        if self.recurrent_limit is not None:
            u *= jnp.minimum(self.recurrent_limit, 1)
        return {
            "input_kernel": input_kernel(input_key, input_width(feature_shape), self.features),
            "recurrent_weights": u,
            "bias": jnp.zeros(self.features, jnp.float32),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.features)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        u = params["recurrent_weights"]
        if self.recurrent_limit is not None:
            u = jnp.clip(u, -self.recurrent_limit, self.recurrent_limit)
        activation = ACTIVATIONS[self.activation]
        h = activation(dense(x, params["input_kernel"]) + params["bias"] + u * state)
        return h, h
