"""What the cells with memory blocks share."""

import math
import numbers
from typing import Any

from lstm_jax.core.validation import is_array


def check_blocks(cell: Any, *biases: str) -> None:
    """Raises unless the cells make whole blocks, and each of `biases` has a number for each."""
    owner, (blocks, rest) = type(cell).__name__, divmod(cell.features, cell.cells_per_block)
    if rest:
        raise ValueError(
            f"{owner}.cells_per_block must divide the {cell.features} features; "
            f"got {cell.cells_per_block}"
        )
    for name in biases:
        if (value := getattr(cell, name)) is not None and not _is_vector(value, blocks):
            raise ValueError(
                f"{owner}.{name} must list one number for each of the {blocks} blocks; "
                f"got {value!r}"
            )


def _is_vector(values: object, length: int) -> bool:
    if not isinstance(values, tuple):
        return is_array(values) and getattr(values, "shape", None) == (length,)
    return len(values) == length and all(
        is_array(value) or (isinstance(value, numbers.Real) and math.isfinite(value))
        for value in values
    )
