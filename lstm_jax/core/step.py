"""A cell's step with its parameters, split into what is static and what is an array."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
from jaxtyping import Array

from lstm_jax.core.cell import Cell
from lstm_jax.core.types import Params, State
from lstm_jax.core.validation import is_array


@dataclasses.dataclass(frozen=True)
class CellStep:
    """A pure function of `(weights, state, x)`. Compiled code is keyed on its trace, not on it.

    The weights are the parameters and any setting that is an array or a tracer. A setting that
    is a Python number stays one, so that a cell may branch on it.
    """

    structure: Any
    constants: tuple[Any, ...]
    """The leaves of `(cell, params)`, with None in the place of each weight."""

    @classmethod
    def of(cls, cell: Cell, params: Params) -> tuple["CellStep", list[Array]]:
        """Splits `cell` and `params` into a step and the weights to call it with."""
        leaves, structure = jax.tree.flatten((cell, params))
        constants = tuple(None if is_array(leaf) else leaf for leaf in leaves)
        return cls(structure, constants), [leaf for leaf in leaves if is_array(leaf)]

    def join(self, weights: Sequence[Array]) -> tuple[Cell, Params]:
        """The inverse of `of`."""
        remaining = iter(weights)
        leaves = [next(remaining) if leaf is None else leaf for leaf in self.constants]
        return jax.tree.unflatten(self.structure, leaves)

    def __call__(self, weights: Sequence[Array], state: State, x: Any) -> tuple[State, Any]:
        cell, params = self.join(weights)
        return cell.step(params, state, x)
