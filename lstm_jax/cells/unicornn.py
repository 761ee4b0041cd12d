"""The network of undamped, independent oscillators."""

import math
from typing import Annotated

import jax
import jax.numpy as jnp
from annotated_types import Ge, Gt
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells.cornn import Oscillators
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import (
    input_width,
    uniform,
    zeros,
)
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Params, Shape


@CELLS.register("unicornn")
class UnICORNN(Cell):
    """The UnICORNN of Rusch and Mishra (2021): oscillators that lose no energy and never meet.

        δ  = Δt σ(c)
        z' = z - δ ⊙ (tanh(W x + w ⊙ h + b) + α h)
        h' = h + δ ⊙ z'

    h is the paper's y. w is `recurrent_weights`, which starts uniform between 0 and 1, and c is
    `step_logits`. The units meet only in the layer above. The tanh is exposed as `force`. Unlike
    the authors' code, the backward pass does not recover the states by inverting the step; `chunk`
    bounds its memory instead.

    Attributes:
        features: The number of oscillators.
        dt: Δt, the largest time step. Lower it for long sequences.
        alpha: α, the stiffness. An oscillator is unstable from δ² α = 4.
    """

    features: Count
    dt: Annotated[float, Gt(0)] = 0.5
    alpha: Annotated[float, Ge(0)] = 1.0

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        input_key, recurrent_key, step_key = jax.random.split(key, 3)
        inputs, width = input_width(feature_shape), self.features
        limit = math.sqrt(6 / ((1 + 8**2) * inputs))  # Kaiming's, for a slope of 8.
        return {
            **uniform(input_key, limit, {"input_kernel": (inputs, width)}),
            **uniform(step_key, 0.1, {"step_logits": (width,)}),
            "recurrent_weights": jax.random.uniform(recurrent_key, (width,), jnp.float32),
            "bias": jnp.zeros(width, jnp.float32),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Oscillators:
        return Oscillators(z=zeros(batch_shape, self.features), h=zeros(batch_shape, self.features))

    def step(self, params: Params, state: Oscillators, x: Array) -> tuple[Oscillators, Array]:
        z, h = state
        delta = self.dt * sigmoid(params["step_logits"].astype(h.dtype))
        from_x = dense(x, params["input_kernel"]) + params["bias"]
        force = jnp.tanh(from_x + params["recurrent_weights"] * h)
        expose(force=force)
        z = z - delta * (force + self.alpha * h)
        h = h + delta * z
        return Oscillators(z, h), h
