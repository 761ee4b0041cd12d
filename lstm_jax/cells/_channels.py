"""What the state-space cells share: their channels, and how their time scales start."""

from typing import Annotated

import jax
import jax.numpy as jnp
from annotated_types import Gt
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.initializers import input_kernel, input_width
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Params, Shape

StepSize = Annotated[float, Gt(0)]


def init_channels(key: PRNGKeyArray, feature_shape: Shape, features: int) -> Params:
    """The weights of `channels`, which are none if the input is `features` wide already."""
    if (inputs := input_width(feature_shape)) == features:
        return {}
    bias = jnp.zeros(features, jnp.float32)
    return {"input_kernel": input_kernel(key, inputs, features), "bias": bias}


def channels(params: Params, x: Array) -> Array:
    """One input for each channel: x itself, or W x + b."""
    if "input_kernel" in params:
        return dense(x, params["input_kernel"]) + params["bias"]
    return _widened(x)


def dynamics(params: Params, *names: str) -> list[Array]:
    """Those weights in at least float32, since a decay of 0.999 is 1 in 16 bits."""
    return [_widened(params["dynamics"][name]) for name in names]


def _widened(value: Array) -> Array:
    return jnp.asarray(value, jnp.promote_types(value.dtype, jnp.float32))


def between(key: PRNGKeyArray, count: int, first: float | Array, second: float | Array) -> Array:
    """Uniform between two bounds, in either order."""
    return first + (second - first) * jax.random.uniform(key, (count,), jnp.float32)
