"""An activation function as a layer."""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.ops import ACTIVATIONS
from lstm_jax.core.types import Params, Shape
from lstm_jax.models.feed_forward import FeedForward

Function = Literal[
    "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "gelu_tanh", "silu", "mish", "softplus",
    "sigmoid", "hard_sigmoid", "steep_hard_sigmoid", "tanh", "hard_tanh", "soft_sign", "exp",
    "softmax", "log_softmax",
]  # fmt: skip

_USUAL_ALPHA = {"leaky_relu": 0.01, "elu": 1.0}
_OWN: dict[str, Callable[[Array], Array]] = {
    **ACTIVATIONS,
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "gelu_tanh": jax.nn.gelu,
    "exp": jnp.exp,
}


class Activation(FeedForward):
    """A function of each feature, or for the two softmaxes of the last axis. It has no weights.

    Attributes:
        function: As in `jax.nn`, except that `gelu` is exact and `gelu_tanh` its approximation.
        alpha: The negative slope of `leaky_relu`, by default 0.01, or the scale of `elu`, 1.
    """

    function: Function
    alpha: float | None = None

    weightless = True

    def validate(self) -> None:
        if self.alpha is not None and self.function not in _USUAL_ALPHA:
            raise ValueError(f"Activation.alpha has no meaning for {self.function}")

    @property
    def effective_alpha(self) -> float | None:
        """`alpha` or its default, or None for a function that has none."""
        return _USUAL_ALPHA.get(self.function) if self.alpha is None else self.alpha

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        return {}

    def output_shape(self, feature_shape: Shape) -> Shape:
        return feature_shape

    def transform(self, params: Params, x: Array) -> Array:
        function: Callable[..., Array] = _OWN.get(self.function) or getattr(jax.nn, self.function)
        return function(x) if self.effective_alpha is None else function(x, self.effective_alpha)
