"""The layers without a state, as ONNX nodes."""

from collections.abc import Callable
from typing import Any

import ndonnx as ndx
import numpy as np
from spox import Var
from spox.opset.ai.onnx import v21 as op

from lstm_jax.core.types import Params
from lstm_jax.interop.onnx_cells import SLOPES
from lstm_jax.models import Activation, Dense, Embedding, LayerNorm


def _number(value: float) -> Var:
    return op.const(np.float32(value))


_FUNCTIONS: dict[str, Callable[..., Var]] = {
    "relu6": lambda x: op.clip(x, _number(0), _number(6)),
    "gelu_tanh": lambda x: op.gelu(x, approximate="tanh"),
    "silu": lambda x: op.mul(x, op.sigmoid(x)),
    "hard_sigmoid": lambda x: op.hard_sigmoid(x, alpha=SLOPES["hard_sigmoid"]),
    "steep_hard_sigmoid": lambda x: op.hard_sigmoid(x, alpha=SLOPES["steep_hard_sigmoid"]),
    "hard_tanh": lambda x: op.clip(x, _number(-1), _number(1)),
    "soft_sign": op.softsign,
}


def transformed(layer: Any, params: Params, xs: ndx.Array) -> ndx.Array:
    """As `layer.transform`."""
    if isinstance(layer, Dense):
        return dense(params, xs)
    x = xs.unwrap_spox()
    if isinstance(layer, Embedding):
        return ndx.asarray(op.gather(op.const(params["table"]), x))
    if isinstance(layer, Activation):
        function = _FUNCTIONS.get(layer.function) or getattr(op, layer.function)
        alpha = layer.effective_alpha
        return ndx.asarray(function(x) if alpha is None else function(x, alpha=float(alpha)))
    scale, bias = op.const(params["scale"]), op.const(params["bias"])
    if isinstance(layer, LayerNorm):
        if layer.center:
            return ndx.asarray(op.layer_normalization(x, scale, bias, epsilon=layer.epsilon)[0])
        # RMS norm has a node of its own only from opset 23.
        variance = op.reduce_mean(op.mul(x, x), op.const([-1]))
        x = op.div(x, op.sqrt(op.add(variance, _number(layer.epsilon))))
    return ndx.asarray(op.add(op.mul(x, scale), bias))


def dense(params: Params, xs: ndx.Array) -> ndx.Array:
    # ndonnx's `@` would wrap the product in a branch for empty arrays.
    ys = ndx.asarray(op.matmul(xs.unwrap_spox(), op.const(params["kernel"])))
    return ys + ndx.asarray(params["bias"]) if "bias" in params else ys
