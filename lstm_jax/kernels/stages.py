"""Sorting the equations of a step by how early each can run."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp

from lstm_jax.core.jaxprs import is_product, variables

_ONCE, _AHEAD, _IN_THE_LOOP = range(3)


class Stages(NamedTuple):
    """Lists of equations, each in the order of the step."""

    once: list[Any]
    """Those that depend on the weights alone."""
    ahead: list[Any]
    """Those that depend on the input but not on the state, and so can run for all steps at once."""
    in_the_loop: list[Any]
    recurrent: dict[Any, int]
    """The loop's products with a weight, by their result, with the weight's place of the two."""


def stages(jaxpr: Any, state: list[Any], x: list[Any]) -> Stages:
    """`state` and `x` are among the jaxpr's arguments. All its others count as weights."""
    stage_of = dict.fromkeys(state, _IN_THE_LOOP) | dict.fromkeys(x, _AHEAD)
    found = Stages([], [], [], {})
    for equation in jaxpr.eqns:
        given = [stage_of.get(variable, _ONCE) for variable in variables(equation.invars)]
        weighted = is_product(equation) and len(given) == 2 and given.count(_ONCE) == 1
        stage = max(given, default=_ONCE)
        # The mLSTM's outer product, for one, would take far more memory than the inputs.
        grows = (
            stage == _AHEAD and not weighted and _size(equation.outvars) > _size(equation.invars)
        )
        if equation.effects or grows:
            stage = _IN_THE_LOOP
        if weighted and stage == _IN_THE_LOOP and _has_gradients(equation):
            found.recurrent[equation.outvars[0]] = given.index(_ONCE)
        (found.once, found.ahead, found.in_the_loop)[stage].append(equation)
        stage_of.update(dict.fromkeys(equation.outvars, stage))
    return found


def size_ahead(found: Stages) -> int:
    """How many numbers the products that run ahead make for each step."""
    return sum(_size(equation.outvars) for equation in found.ahead if is_product(equation))


def _has_gradients(equation: Any) -> bool:
    return all(jnp.issubdtype(atom.aval.dtype, jnp.inexact) for atom in equation.invars)


def _size(atoms: list[Any]) -> int:
    """A symbolic size, which only a batch axis has, counts as 1."""
    return sum(math.prod(n for n in atom.aval.shape if isinstance(n, int)) for atom in atoms)
