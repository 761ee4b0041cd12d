"""Weights from and to other libraries. Reading a file never needs the library that wrote it."""

from lstm_jax.interop.flax import from_flax, to_flax
from lstm_jax.interop.haiku import from_haiku
from lstm_jax.interop.keras import from_keras
from lstm_jax.interop.keras_export import to_keras
from lstm_jax.interop.onnx import from_onnx
from lstm_jax.interop.serving import to_onnx
from lstm_jax.interop.torch import from_torch, to_torch

__all__ = [
    "from_flax",
    "from_haiku",
    "from_keras",
    "from_onnx",
    "from_torch",
    "to_flax",
    "to_keras",
    "to_onnx",
    "to_torch",
]
