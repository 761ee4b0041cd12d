"""The distribution of an action: a softmax, or with a `log_deviation` a normal one."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

_NORMAL_ENTROPY = math.log(2 * math.pi * math.e) / 2


def draw(outputs: Array, log_deviation: Array | None, key: PRNGKeyArray) -> Array:
    """A continuous action is not clipped here, so that its density stays normal."""
    if log_deviation is None:
        return jax.random.categorical(key, outputs)
    return outputs + jnp.exp(log_deviation) * jax.random.normal(key, outputs.shape)


def log_probability(outputs: Array, log_deviation: Array | None, actions: Array) -> Array:
    """Or the logarithm of the density."""
    if log_deviation is None:
        return jnp.take_along_axis(jax.nn.log_softmax(outputs), actions[..., None], -1)[..., 0]
    return jax.scipy.stats.norm.logpdf(actions, outputs, jnp.exp(log_deviation)).sum(-1)


def entropy(outputs: Array, log_deviation: Array | None) -> Array:
    """In nats."""
    if log_deviation is None:
        return -jnp.sum(jax.nn.softmax(outputs) * jax.nn.log_softmax(outputs), -1)
    return jnp.full(outputs.shape[:-1], jnp.sum(log_deviation + _NORMAL_ENTROPY))
