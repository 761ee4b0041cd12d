"""Reaching the state where it enters the recurrent products of any cell, by tracing its step."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Literal, jaxprs_in_params
from jaxtyping import Array

from lstm_jax.core.cell import Cell
from lstm_jax.core.traced import TracedStep, apply, is_product, run
from lstm_jax.core.types import Params, State


def is_recurrent_matrix(path: Sequence[Any], leaf: Any) -> bool:
    """Whether a parameter is a state-to-state matrix, which is known by its name."""
    name = jax.tree_util.keystr(tuple(path[-1:]), simple=True)
    return name.startswith("recurrent_kernel") and leaf.ndim >= 2


def step_with_factors(
    cell: Cell, params: Params, state: State, x: Any, replace: Callable[[Array], Array]
) -> tuple[State, Any]:
    """`cell.step`, with `replace` applied to whatever a recurrent matrix multiplies.

    The matrix is followed through slices, reshapes and arithmetic with other weights.
    """

    def step(*arguments: Any) -> tuple[State, Any]:
        with jax.disable_jit():  # Which inlines nested calls and unrolls scans.
            return cell.step(*arguments)

    traced = TracedStep(step, params, state, x)
    # A value is "data" if it depends on the state or the input, or else "recurrent" if it
    # depends on a recurrent matrix.
    kinds = dict.fromkeys(traced.state + traced.x, "data")
    for variable, weight in zip(traced.weights, jax.tree.leaves_with_path(params), strict=True):
        kinds[variable] = "recurrent" if is_recurrent_matrix(*weight) else "weight"

    def replacing(equation: Any, inputs: list[Array]) -> list[Array]:
        given = [None if isinstance(atom, Literal) else kinds.get(atom) for atom in equation.invars]
        if not is_product(equation):
            _check_separable(cell, equation, set(given))
        elif set(given) == {"data", "recurrent"}:
            inputs[given.index("data")] = replace(inputs[given.index("data")])
        if kind := next((kind for kind in ("data", "recurrent", "weight") if kind in given), None):
            kinds.update(dict.fromkeys(equation.outvars, kind))
        return apply(equation, inputs)

    return traced.returned(run(traced.jaxpr.eqns, traced.given(params, state, x), replacing))


def _check_separable(cell: Cell, equation: Any, kinds: set[str | None]) -> None:
    name = equation.primitive.name
    joined = name == "concatenate" and {"recurrent", "weight"} <= kinds
    hidden = {"recurrent", "data"} <= kinds and any(jaxprs_in_params(equation.params))
    if joined or hidden:
        raise ValueError(
            f"recurrent_dropout cannot isolate the recurrent product of {type(cell).__name__}, "
            f"whose recurrent_kernel passes through `{name}`"
        )
