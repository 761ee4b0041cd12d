"""What a cell's gates and recurrent weights are like."""

from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from lstm_jax.core.cell import Cell
from lstm_jax.core.types import Params


class Saturation(NamedTuple):
    """For each unit, the share of the steps at which its gate is nearly shut, and nearly open."""

    shut: np.ndarray
    open: np.ndarray


def saturation(gate: ArrayLike, margin: float = 0.1) -> Saturation:
    """How often each unit of a gate is nearly shut, and nearly open (Karpathy et al. 2015).

    Args:
        gate: Its recorded values, `(..., units)`.
        margin: How near to 0, or to 1, a value must be.
    """
    values = np.asarray(gate)
    steps = tuple(range(values.ndim - 1))
    return Saturation((values < margin).mean(steps), (values > 1 - margin).mean(steps))


def spectral_radii(cell: Cell, params: Params) -> np.ndarray:
    """The largest absolute eigenvalue of each gate's square block of `recurrent_kernel`.

    `recurrent_weights` is a diagonal matrix. Of a stack of matrices, for heads or depth, the
    largest counts. The result is empty if there is no such kernel, or it is not made of squares.
    """
    if "recurrent_weights" in params:
        return np.abs(np.asarray(params["recurrent_weights"], complex)).max(keepdims=True)
    kernel = params.get("recurrent_kernel", ())
    kernel = np.asarray(kernel, complex if np.iscomplexobj(kernel) else float)
    if kernel.ndim not in (2, 3):
        return np.empty(0)
    *_, rows, columns = kernel.shape
    shares_gates = getattr(cell, "cells_per_block", 1) > 1 and columns != rows
    if columns % rows or shares_gates or "projection_kernel" in params:
        return np.empty(0)
    blocks = np.stack(np.split(kernel, columns // rows, axis=-1))
    return np.abs(np.linalg.eigvals(blocks)).reshape(len(blocks), -1).max(axis=1)
