"""How a gradient fares through time, and what the gates do. For any cell; arrays out, no plots."""

from lstm_jax.diagnostics.flow import GradientFlow, gradient_flow, memory_times
from lstm_jax.diagnostics.speedups import record_speedups
from lstm_jax.diagnostics.units import Saturation, saturation, spectral_radii

__all__ = [
    "GradientFlow",
    "Saturation",
    "gradient_flow",
    "memory_times",
    "record_speedups",
    "saturation",
    "spectral_radii",
]
