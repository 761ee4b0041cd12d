"""What a kernel is derived from."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax

from lstm_jax.core.types import Shape

StepFunction = Callable[[Any, Any, Any], Any]


@dataclasses.dataclass(frozen=True)
class Signature:
    """A step, with the shapes and dtypes of its weights and of one row's state and input."""

    step: StepFunction
    structure: Any
    leaves: tuple[Any, ...]
    default_float: Any
    """Enabling float64 changes what a step traces to."""

    @classmethod
    def of(cls, step: StepFunction, weights: Sequence[Any], state: Any, x: Any) -> Self:
        """Flattens the shapes, to make them hashable."""
        leaves, structure = jax.tree.flatten((list(weights), state, x))
        return cls(step, structure, tuple(leaves), jax.dtypes.canonicalize_dtype(float))

    def arguments(self, batch_shape: Shape) -> tuple[Any, Any, Any]:
        """Those of the step, for a batch."""
        weights, *rows = jax.tree.unflatten(self.structure, self.leaves)
        state, x = jax.tree.map(
            lambda a: jax.ShapeDtypeStruct(batch_shape + a.shape, a.dtype), rows
        )
        return weights, state, x

    def stopping(self, stopped: tuple[bool, ...]) -> Self:
        """The same, with no gradient from the flagged leaves of the step's results."""
        return dataclasses.replace(self, step=_Stopping(self.step, stopped))


@dataclasses.dataclass(frozen=True)
class _Stopping:
    step: StepFunction
    stopped: tuple[bool, ...]

    def __call__(self, weights: Any, state: Any, x: Any) -> Any:
        leaves, structure = jax.tree.flatten(self.step(weights, state, x))
        pairs = zip(leaves, self.stopped, strict=True)
        leaves = [jax.lax.stop_gradient(leaf) if stop else leaf for leaf, stop in pairs]
        return jax.tree.unflatten(structure, leaves)
