"""Long expressive memory."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
from annotated_types import Gt
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import input_width, uniform, zeros
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Params, Shape


class LEMState(NamedTuple):
    """The inner state and the output."""

    z: Array
    h: Array


@CELLS.register("lem")
class LEM(Cell):
    """The LEM of Rusch et al. (2022): two states, each with a learned time step for every unit.

        p, q, g = W x + R h + b
        z' = (1 - Δt σ(p)) ⊙ z + Δt σ(p) ⊙ tanh(g)
        h' = (1 - Δt σ(q)) ⊙ h + Δt σ(q) ⊙ tanh(W_h x + R_z z' + b_h)

    h is the paper's y. W_h and b_h are the fourth blocks of `input_kernel` and `bias`, and R_z is
    `recurrent_kernel_z`. All start uniform within ± 1 / √features.

    Attributes:
        features: The width of `z` and `h`.
        dt: Δt, the largest time step. Up to 1, the states stay within ± 1. For a dependency of T
            steps, try 1 / √T.
    """

    features: Count
    dt: Annotated[float, Gt(0)] = 1.0

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        width = self.features
        shapes: dict[str, Shape] = {
            "input_kernel": (input_width(feature_shape), 4 * width),
            "recurrent_kernel": (width, 3 * width),
            "recurrent_kernel_z": (width, width),
            "bias": (4 * width,),
        }
        return uniform(key, width**-0.5, shapes)

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> LEMState:
        return LEMState(z=zeros(batch_shape, self.features), h=zeros(batch_shape, self.features))

    def step(self, params: Params, state: LEMState, x: Array) -> tuple[LEMState, Array]:
        z, h = state
        from_x = dense(x, params["input_kernel"]) + params["bias"]
        for_gates, for_h = jnp.split(from_x, [3 * self.features], axis=-1)
        p, q, g = jnp.split(for_gates + dense(h, params["recurrent_kernel"]), 3, axis=-1)
        p, q, g = self.dt * sigmoid(p), self.dt * sigmoid(q), jnp.tanh(g)
        expose(p=p, q=q, g=g)
        z = z + p * (g - z)
        h = h + q * (jnp.tanh(for_h + dense(z, params["recurrent_kernel_z"])) - h)
        return LEMState(z, h), h
