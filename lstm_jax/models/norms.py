"""Layers that rescale the features of each step."""

from typing import Annotated

import jax
import jax.numpy as jnp
from annotated_types import Ge
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.params import check_params
from lstm_jax.core.types import Params, Shape
from lstm_jax.models.feed_forward import FeedForward


class Scale(FeedForward):
    """`x * scale + bias`, feature by feature: what a batch norm is once it has been trained."""

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        ones = jnp.ones(feature_shape[-1:], jnp.float32)
        return {"scale": ones, "bias": jnp.zeros_like(ones)}

    def output_shape(self, feature_shape: Shape) -> Shape:
        return feature_shape

    def transform(self, params: Params, x: Array) -> Array:
        check_params(self, params, x.shape[-1:])
        return x * params["scale"] + params["bias"]


class LayerNorm(Scale):
    """`Scale`, of features that have a mean of 0 and a variance of 1 (Ba et al. 2016).

    Attributes:
        epsilon: Added to the variance.
        center: If false, the mean stays, which makes it RMS norm (Zhang and Sennrich 2019).
    """

    epsilon: Annotated[float, Ge(0)] = 1e-5
    center: bool = True

    def transform(self, params: Params, x: Array) -> Array:
        x = x - x.mean(-1, keepdims=True) if self.center else x
        variance = jnp.mean((x * x.conj()).real, -1, keepdims=True)
        return super().transform(params, x * jax.lax.rsqrt(variance + self.epsilon))
