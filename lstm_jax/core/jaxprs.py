"""Reading and running the equations of a traced step, one at a time."""

from collections.abc import Sequence
from typing import Any

from jax.extend.core import Literal

from lstm_jax.core.ops import one_product

Values = dict[Any, Any]
"""The value of each variable that is known so far."""


def is_product(equation: Any) -> bool:
    """Whether it is a matrix product or a convolution, and so linear in each of two operands."""
    named = equation.primitive.name in ("dot_general", "conv_general_dilated")
    return named or equation.params.get("policy") is one_product


def variables(atoms: Sequence[Any]) -> list[Any]:
    """The operands that are not numbers written into the program."""
    return [atom for atom in atoms if not isinstance(atom, Literal)]


def read(values: Values, atoms: Sequence[Any]) -> list[Any]:
    """The values of an equation's operands, or of a program's results."""
    return [atom.val if isinstance(atom, Literal) else values[atom] for atom in atoms]


def apply(equation: Any, operands: Sequence[Any]) -> Values:
    """Runs one equation, and returns its results by variable."""
    primitive = equation.primitive
    results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    results = results if primitive.multiple_results else [results]
    return dict(zip(equation.outvars, results, strict=True))
