"""The backends of `unroll`, and the choice between them."""

from lstm_jax.kernels.backend import (
    backends_used,
    kernel_of,
    obstacle,
    reachable_equations,
    run,
    runs_in_parallel,
)
from lstm_jax.kernels.cpu.library import describe
from lstm_jax.kernels.on_cuda import describe_cuda
from lstm_jax.kernels.parallel import has_parallel_form

__all__ = [
    "backends_used",
    "describe",
    "describe_cuda",
    "has_parallel_form",
    "kernel_of",
    "obstacle",
    "reachable_equations",
    "run",
    "runs_in_parallel",
]
