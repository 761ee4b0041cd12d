"""The normalisation, the gate and the initial weights that residual blocks share."""

import math

import jax
import jax.numpy as jnp
from jax.nn import silu
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.heads import merge_heads, split_heads
from lstm_jax.core.initializers import input_width
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Params, Shape
from lstm_jax.models.feed_forward import Dense, FeedForward


class Norm(FeedForward):
    """`norm` as a layer."""

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        return {"gain": jnp.zeros(input_width(feature_shape), jnp.float32)}

    def output_shape(self, feature_shape: Shape) -> Shape:
        return feature_shape

    def transform(self, params: Params, x: Array) -> Array:
        return norm(x, params["gain"])


def norm(x: Array, gain: Array, heads: int = 1) -> Array:
    """Layer norm of each head, with no bias. The scale is `1 + gain`, so it decays towards one."""
    x = split_heads(x.astype(jnp.promote_types(x.dtype, jnp.float32)), heads)
    x = merge_heads(jax.nn.standardize(x, variance=x.var(-1, keepdims=True), epsilon=1e-5))
    return x + x * gain


def init_entry(key: PRNGKeyArray, feature_shape: Shape, features: int) -> Params:
    """The weights of `enter`, which are none if the input is `features` wide already."""
    if input_width(feature_shape) == features:
        return {}
    # Without a bias, blank inputs would hold every block at zero, where each norm multiplies the
    # gradient by 1 / √ε.
    bias = jnp.linspace(-0.5, 0.5, features, dtype=jnp.float32)
    return {"input": Dense(features).init(key, feature_shape) | {"bias": bias}}


def enter(params: Params, x: Array, features: int) -> Array:
    """`x` at the width of the residual path."""
    return Dense(features).transform(params["input"], x) if "input" in params else x


def up(params: Params, x: Array) -> list[Array]:
    """`Up(Norm(x))` in two halves: what the cell will read, and its gate."""
    return jnp.split(dense(norm(x, params["gain"]), params["up_kernel"]), 2, axis=-1)


def down(params: Params, h: Array, gate: Array) -> Array:
    """`Down(h ⊙ SiLU(gate))`."""
    return dense(h * silu(gate), params["down_kernel"])


def widened(width: float, heads: int = 1) -> int:
    """Rounds up to a multiple of 64, as the authors do, and of `heads`."""
    multiple = math.lcm(64, heads)
    return math.ceil(width / multiple) * multiple


def small(key: PRNGKeyArray, shape: Shape, features: int) -> Array:
    """Weights into a block of a model `features` wide (Nguyen and Salazar 2019)."""
    return math.sqrt(2 / (5 * features)) * jax.random.normal(key, shape, jnp.float32)


def back_down(key: PRNGKeyArray, inputs: int, features: int, blocks: int) -> Array:
    """Weights out of a block, smaller the more `blocks` add to the same path."""
    scale = 2 / (blocks * math.sqrt(features))
    return scale * jax.random.normal(key, (inputs, features), jnp.float32)
