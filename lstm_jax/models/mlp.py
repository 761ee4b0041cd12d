"""Deep feed-forward networks: plain, residual, and the Highway network."""

import math
from typing import Annotated, Literal

import jax
import jax.numpy as jnp
from annotated_types import Gt, Le
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.initializers import recurrent_kernel
from lstm_jax.core.ops import ACTIVATIONS, dense
from lstm_jax.core.params import check_params
from lstm_jax.core.types import Count, Params, Shape
from lstm_jax.models.feed_forward import Dense, FeedForward
from lstm_jax.models.model import MODELS

MAX_DEPTH = 10_000


@MODELS.register("mlp")
class MLP(FeedForward):
    """A deep feed-forward network: plain, residual or Highway.

    A `Dense` to `features` comes first, and then `depth` layers, each with h = φ(W x + b):

        none        y = h
        residual    y = x + h
        highway     y = t ⊙ h + (1 - t) ⊙ x,  t = σ(W_t x + b_t)

    The last is the Highway network of Srivastava, Greff and Schmidhuber (2015).

    W starts orthogonal, times √2 for relu, which keeps the scale of the activations. So that the
    additive forms keep it too, a residual W starts `depth` times smaller, and b_t at -ln(depth).
    The layers' parameters are stacked under `layers`, and compile once whatever the depth.

    Attributes:
        features: The width of every layer, and of the output.
        depth: The number of layers after the first `Dense`.
        connection: The path around each layer, if any.
        activation: φ, the nonlinearity of each layer.
    """

    features: Count
    depth: Annotated[int, Gt(0), Le(MAX_DEPTH)] = 1
    connection: Literal["residual", "highway"] | None = None
    activation: Literal["relu", "tanh"] = "relu"

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        input_key, layers_key = jax.random.split(key)
        return {
            "input": Dense(self.features).init(input_key, feature_shape),
            "layers": jax.vmap(self._init_layer)(jax.random.split(layers_key, self.depth)),
        }

    def output_shape(self, feature_shape: Shape) -> Shape:
        return (*feature_shape[:-1], self.features)

    def transform(self, params: Params, x: Array) -> Array:
        check_params(self, params, x.shape[-1:])
        x = Dense(self.features).transform(params["input"], x)
        return jax.lax.scan(lambda x, layer: (self._layer(layer, x), None), x, params["layers"])[0]

    def _init_layer(self, key: PRNGKeyArray) -> Params:
        kernels = recurrent_kernel(key, self.features, self.features, gates=2)
        kernel, gate_kernel = jnp.split(kernels, 2, axis=1)
        gain = math.sqrt(2) if self.activation == "relu" else 1
        gain /= self.depth if self.connection == "residual" else 1
        bias = jnp.zeros(self.features, jnp.float32)
        params = {"kernel": gain * kernel, "bias": bias}
        if self.connection == "highway":
            params |= {"gate_kernel": gate_kernel, "gate_bias": bias - math.log(self.depth)}
        return params

    def _layer(self, params: Params, x: Array) -> Array:
        h = ACTIVATIONS[self.activation](dense(x, params["kernel"]) + params["bias"])
        if self.connection == "highway":
            t = sigmoid(dense(x, params["gate_kernel"]) + params["gate_bias"])
            return t * h + (1 - t) * x
        return x + h if self.connection == "residual" else h
