"""The simple recurrent unit."""

import math

import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import (
    input_width,
    uniform,
    zeros,
)
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Params, Shape


@CELLS.register("sru")
class SRU(Cell):
    """The SRU of Lei et al. (2018), whose matrices read only the input.

        f, r, g = W x
        f  = σ(f + v_f ⊙ c + b_f)
        r  = σ(r + v_r ⊙ c + b_r)
        c' = f ⊙ c + (1 - f) ⊙ g
        h  = r ⊙ c' + (1 - r) ⊙ α x

    The state is c, and the output h. v is `peepholes`. Where x is not as wide as h, a fourth block
    of W projects it for the last line. The weights start so that f, r and g have about the
    variance of x, as in the authors' code.

    Attributes:
        features: The width of `c` and of the output.
        highway_bias: The initial b_r. Below zero, more of x passes, which helps deep stacks.
        rescale: Whether α is the paper's √(1 + 2 exp(`highway_bias`)), or else 1.
    """

    features: Count
    highway_bias: float = 0.0
    rescale: bool = True

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        inputs, width = input_width(feature_shape), self.features
        blocks = 3 if inputs == width else 4
        drawn = uniform(key, math.sqrt(3), {"w": (inputs, blocks * width), "v": (2 * width,)})
        # A gate takes half of its variance from x, and half from c.
        shares = jnp.repeat(jnp.array([0.5, 0.5, 1, 1][:blocks], jnp.float32), width)
        b_f = jnp.zeros(width, jnp.float32)
        return {
            "input_kernel": drawn["w"] * jnp.sqrt(shares / inputs),
            "peepholes": drawn["v"] * math.sqrt(0.5),
            "bias": jnp.concatenate([b_f, b_f + self.highway_bias]),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.features)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        net = dense(x, params["input_kernel"])
        f, r, g, *projected = jnp.split(net, net.shape[-1] // self.features, axis=-1)
        (v_f, v_r), (b_f, b_r) = jnp.split(params["peepholes"], 2), jnp.split(params["bias"], 2)
        f, r = sigmoid(f + b_f + v_f * state), sigmoid(r + b_r + v_r * state)
        expose(f=f, r=r)
        c = g + f * (state - g)
        highway = projected[0] if projected else x.astype(c.dtype)
        if self.rescale:
            highway *= (1 + 2 * math.e**self.highway_bias) ** 0.5
        return c, highway + r * (c - highway)
