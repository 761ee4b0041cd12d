"""The network of coupled oscillators."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
from annotated_types import Ge, Gt
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import input_width, uniform, zeros
from lstm_jax.core.ops import affine, dense
from lstm_jax.core.types import Count, Params, Shape


class Oscillators(NamedTuple):
    """The velocities, and the positions, which are the output."""

    z: Array
    h: Array


@CELLS.register("cornn")
class CoRNN(Cell):
    """The coRNN of Rusch and Mishra (2021): damped oscillators that drive each other.

        z' = z + Δt (tanh(W x + R h + R_z z + b) - γ h - ε z)
        h' = h + Δt z'

    h is the paper's y, and R_z is `recurrent_kernel_z`. The damping is explicit, as in the paper's
    experiments. The state stays bounded if ε > 0 and γ Δt² + 2 ε Δt < 4. All weights start uniform
    within ± 1 / √(inputs + 2 features). The tanh is exposed as `force`.

    Attributes:
        features: The number of oscillators.
        dt: Δt, the time step. Memory lasts about 2 / (ε Δt) steps, so lower it for long sequences.
        gamma: γ, the stiffness: the square of an undriven oscillator's angular frequency.
        epsilon: ε, the damping.
    """

    features: Count
    dt: Annotated[float, Gt(0)] = 0.3
    gamma: Annotated[float, Gt(0)] = 1.0
    epsilon: Annotated[float, Ge(0)] = 1.0

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        inputs, width = input_width(feature_shape), self.features
        shapes: dict[str, Shape] = {
            "input_kernel": (inputs, width),
            "recurrent_kernel": (width, width),
            "recurrent_kernel_z": (width, width),
            "bias": (width,),
        }
        return uniform(key, (inputs + 2 * width) ** -0.5, shapes)

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Oscillators:
        return Oscillators(z=zeros(batch_shape, self.features), h=zeros(batch_shape, self.features))

    def step(self, params: Params, state: Oscillators, x: Array) -> tuple[Oscillators, Array]:
        z, h = state
        force = jnp.tanh(affine(params, x, h) + dense(z, params["recurrent_kernel_z"]))
        expose(force=force)
        z = z + self.dt * (force - self.gamma * h - self.epsilon * z)
        h = h + self.dt * z
        return Oscillators(z, h), h
