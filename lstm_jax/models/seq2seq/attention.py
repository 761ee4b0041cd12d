"""Weighing the encoder's outputs e by how well each matches the decoder's output s."""

from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from lstm_jax.core.initializers import input_kernel
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Params

Attention = Literal["additive", "multiplicative"]


def init(kind: Attention, key: PRNGKeyArray, source_width: int, width: int) -> Params:
    """For encoder outputs of `source_width`, and decoder outputs of `width`."""
    keys = jax.random.split(key, 3)
    params = {"key_kernel": input_kernel(keys[0], source_width, width)}
    if kind == "additive":
        params["query_kernel"] = input_kernel(keys[1], width, width)
        params["vector"] = input_kernel(keys[2], width, 1)[:, 0]
    return params


def keys_of(params: Params, e: Array) -> Array:
    """U e, which is the same at every step of the decoder."""
    return dense(e, params["key_kernel"])


def weights(
    kind: Attention,
    params: Params,
    s: Float[Array, "batch queries width"],
    keys: Float[Array, "batch source width"],
    valid: Bool[Array, "batch source"],
) -> Float[Array, "batch queries source"]:
    """A softmax over the valid source steps, which is all zero if there are none.

    additive        vᵀ tanh(W s + U e)    Bahdanau, Cho and Bengio 2015
    multiplicative  sᵀ U e                Luong, Pham and Manning 2015
    """
    if kind == "additive":
        queries = dense(s, params["query_kernel"])
        scores = (params["vector"] * jnp.tanh(queries[:, :, None] + keys[:, None])).sum(-1)
    else:
        scores = s @ keys.mT
    scores = jnp.where(valid[:, None], scores, jnp.finfo(scores.dtype).min)
    return jax.nn.softmax(scores) * valid[:, None]
