"""Initial weights. All are float32; cast the parameters afterwards for another precision."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from lstm_jax.core.lapack import unbatched
from lstm_jax.core.types import Params, Shape


def input_width(feature_shape: Shape) -> int:
    """The width of a vector input, whose `feature_shape` must be `(width,)`."""
    if not isinstance(feature_shape, tuple | list) or len(feature_shape) != 1:
        raise ValueError(f"expected a feature shape such as (10,); got {feature_shape}")
    return feature_shape[0]


def input_kernel(key: PRNGKeyArray, inputs: int, outputs: int) -> Float[Array, "inputs outputs"]:
    """LeCun normal: pre-activations start with the variance of the inputs."""
    return jax.nn.initializers.lecun_normal()(key, (inputs, outputs), jnp.float32)


# Jitted, since an eager loop would compile again at every call.
@functools.partial(jax.jit, static_argnames=("inputs", "features", "gates"))
def recurrent_kernel(key: PRNGKeyArray, inputs: int, features: int, gates: int = 1) -> Array:
    """One orthogonal block per gate, side by side.

    Making the whole matrix orthogonal instead would leave each gate's own block contracting.
    """
    orthogonal = jax.nn.initializers.orthogonal()
    block = functools.partial(unbatched, lambda key: orthogonal(key, (inputs, features), "float32"))
    return jax.vmap(block, out_axes=1)(jax.random.split(key, gates)).reshape(
        inputs, gates * features
    )


def gate_kernels(
    key: PRNGKeyArray, feature_shape: Shape, features: int, gates: int = 1
) -> dict[str, Array]:
    """The `input_kernel` and `recurrent_kernel` of a cell with `gates` gates."""
    input_key, recurrent_key = jax.random.split(key)
    return {
        "input_kernel": input_kernel(input_key, input_width(feature_shape), gates * features),
        "recurrent_kernel": recurrent_kernel(recurrent_key, features, features, gates),
    }


def uniform(key: PRNGKeyArray, limit: float, shapes: dict[str, Shape]) -> Params:
    """An array of each shape, within ± `limit`."""
    return {
        name: jax.random.uniform(key, shape, jnp.float32, -limit, limit)
        for (name, shape), key in zip(
            shapes.items(), jax.random.split(key, len(shapes)), strict=True
        )
    }


def glorot(key: PRNGKeyArray, inputs: int, features: int, gates: int = 1) -> Array:
    """One Glorot uniform block per gate, side by side."""
    limit = (6 / (inputs + features)) ** 0.5
    return jax.random.uniform(key, (inputs, gates * features), jnp.float32, -limit, limit)


def chrono(key: PRNGKeyArray, features: int, horizon: float) -> Float[Array, " features"]:
    """Forget biases whose memory times are uniform up to `horizon` (Tallec and Ollivier 2018)."""
    return jnp.log(jax.random.uniform(key, (features,), jnp.float32, 1, horizon - 1))


def lstm_bias(
    key: PRNGKeyArray, features: int, forget_bias: float, chrono_horizon: float | None
) -> Array:
    """Biases in the order i, f, g, o. A chrono horizon takes the place of `forget_bias`."""
    zeros = jnp.zeros(features, jnp.float32)
    if chrono_horizon is None:
        return jnp.concatenate([zeros, zeros + forget_bias, zeros, zeros])
    forget = chrono(key, features, chrono_horizon)
    return jnp.concatenate([-forget, forget, zeros, zeros])


def zeros(batch_shape: Shape, *shape: int) -> Array:
    """A float32 state of zeros. `unroll` widens it where the computation is float64."""
    return jnp.zeros((*batch_shape, *shape), jnp.float32)
