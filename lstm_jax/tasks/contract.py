"""What every part that reads a task's batches may rely on."""

from typing import TYPE_CHECKING, Any

import chex  # type: ignore[import-untyped]
import jax
import jax.numpy as jnp

from lstm_jax.core.types import Outputs

if TYPE_CHECKING:
    from lstm_jax.tasks.task import Batch


def check_batch(batch: "Batch", rows: int, outputs: Outputs) -> None:
    """Raises `ValueError` unless the shapes and dtypes are those that `Batch` describes."""
    shape: tuple[int, ...] = getattr(batch.inputs, "shape", ())
    if len(shape) < 2 or shape[0] != rows:
        raise ValueError(f"expected inputs of shape ({rows}, time, ...); got {shape}")
    if batch.steps is not None and (batch.lengths is not None or outputs != "all"):
        raise ValueError('a Batch with steps needs outputs = "all", and can have no lengths')

    def require(rule: str, assertion: Any, value: Any, expected: Any) -> None:
        try:
            if value is not None:
                assertion(value, expected)
        except AssertionError as error:
            got = jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", value)
            raise ValueError(f"{rule}; got {got}") from error

    rule = f"every array of a Batch must start with the batch axis, of {rows} rows"
    require(rule, chex.assert_tree_shape_prefix, batch._asdict(), (rows,))
    require("Batch.reset must be (batch, time)", chex.assert_shape, batch.reset, shape[:2])
    for name, expected in {"lengths": (rows,), "steps": (rows, None)}.items():
        rule = f"Batch.{name} must be whole numbers, of the shape {expected}"
        require(rule, chex.assert_shape, getattr(batch, name), expected)
        require(rule, chex.assert_type, getattr(batch, name), jnp.integer)
