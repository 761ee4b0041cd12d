"""The layers without a state that libraries have in common, made from their arrays."""

from typing import Any, NamedTuple

import numpy as np

from lstm_jax.core.types import Params
from lstm_jax.models import Activation, Dense, Embedding, LayerNorm, Scale

PLAIN = Embedding, Dense, Activation, LayerNorm, Scale


class Plain(NamedTuple):
    """An `Embedding`, `Dense`, `Activation`, `LayerNorm` or `Scale`, with its parameters."""

    name: str
    model: Any
    params: Params


def embedding(name: str, table: np.ndarray) -> Plain:
    return Plain(name, Embedding(*table.shape), {"table": table})


def dense(name: str, kernel: np.ndarray, bias: np.ndarray | None) -> Plain:
    """`kernel` is `(inputs, outputs)`."""
    params = {"kernel": kernel} | ({} if bias is None else {"bias": bias})
    return Plain(name, Dense(kernel.shape[1], use_bias=bias is not None), params)


def activation(name: str, function: Any, alpha: float | None = None) -> Plain:
    return Plain(name, Activation(function, alpha), {})


def layer_norm(
    name: str, epsilon: float, scale: Any = None, bias: Any = None, center: bool = True
) -> Plain:
    """A missing `scale` or `bias` is one number here, and as wide as the inputs once stacked."""
    return Plain(name, LayerNorm(epsilon, center), _affine(scale, bias))


def scaling(name: str, scale: Any = None, bias: Any = None) -> Plain:
    """Each may be one number, or missing, as for `layer_norm`."""
    return Plain(name, Scale(), _affine(scale, bias))


def batch_norm(
    name: str, epsilon: float, mean: Any, variance: Any, scale: Any = None, bias: Any = None
) -> Plain:
    """As it acts outside training."""
    own = _affine(scale, bias)
    factor = own["scale"] / np.sqrt(np.float64(variance) + epsilon)
    return scaling(name, factor, own["bias"] - mean * factor)


def _affine(scale: Any, bias: Any) -> Params:
    given = {"scale": 1 if scale is None else scale, "bias": 0 if bias is None else bias}
    return {name: np.asarray(value, np.float32) for name, value in given.items()}
