"""What the cells share whose last input column is the time since the step before."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lstm_jax.core.cell import Cell
from lstm_jax.core.initializers import input_width
from lstm_jax.core.types import Shape


def width_before_gap(cell: Cell, feature_shape: Shape) -> int:
    """The number of the other columns."""
    if (width := input_width(feature_shape)) < 2:
        raise ValueError(
            f"{type(cell).__name__} needs at least one feature and then the time gap, as the last "
            f"column; got the feature shape {feature_shape}"
        )
    return width - 1


def check_gaps(cell: Cell, xs: np.ndarray) -> None:
    """Raises for a negative gap."""
    gaps = xs[..., -1]
    if (gaps < 0).any():
        raise ValueError(
            f"{type(cell).__name__} got a negative time gap in the last column of its input: "
            f"{gaps[gaps < 0][0]}"
        )


def split_gap(cell: Cell, x: Array, state: Array) -> tuple[Array, Array]:
    """The other columns, and the gap, at least as precise as `state`.

    A negative gap raises, or becomes NaN where it is traced and so cannot.
    """
    if not isinstance(x, jax.core.Tracer):
        check_gaps(cell, np.asarray(x))
    gap = x[..., -1:].astype(jnp.result_type(state, x))
    return x[..., :-1], jnp.where(gap < 0, jnp.nan, gap)
