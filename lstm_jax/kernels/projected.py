"""Multiplying a lone row's inputs by their weights for all steps at once, before the native loop.

A lone row uses each weight once in a step, so the kernel waits on the cache. Time can take the
place of a batch for the input's weights, which leaves the loop fewer to read.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lstm_jax.core.jaxprs import apply, read, variables
from lstm_jax.core.scan import Loop, Operands, first_input, without_padding
from lstm_jax.core.step import Step
from lstm_jax.core.types import State

# Fewer weights than this stay in the nearest caches anyway.
_FEWEST_WEIGHTS = 1 << 14
_FEWEST_STEPS = 64
_MOST_PROJECTED = 1 << 24  # For each member, since a `vmap` cannot be seen from here.


def project(loop: Loop, operands: Operands) -> tuple[Loop, Operands] | None:
    """The same loop, whose inputs bring their projections with them.

    None unless there is one long row, with wide inputs, and room for their projection.
    """
    *batch_shape, steps = jax.tree.leaves(operands.xs)[0].shape[: loop.batch_axes + 1]
    if math.prod(batch_shape) != 1 or steps < _FEWEST_STEPS or loop.chunk is not None:
        return None
    if not jax.sharding.get_abstract_mesh().empty:  # A step then traces to other equations.
        return None
    traced = _Traced(loop.step, operands.weights, operands.state, first_input(loop, operands))
    shapes = [equation.invars[1].aval.shape for equation in traced.projections]
    fits = steps * sum(width for _, width in shapes) <= _MOST_PROJECTED
    if not fits or sum(map(math.prod, shapes)) < _FEWEST_WEIGHTS:
        return None
    xs = operands.xs if operands.mask is None else without_padding(operands.mask, operands.xs)
    values = traced.given(operands.weights, operands.state, xs)
    products = [
        jnp.matmul(*read(values, equation.invars), precision=equation.params["precision"])
        for equation in traced.projections
    ]
    remainder = _Remainder(loop.step.structure, loop.step.constants)
    return dataclasses.replace(loop, step=remainder), operands._replace(xs=(xs, products))


class _Remainder(Step):
    def __call__(self, weights: Sequence[Array], state: State, x: Any) -> tuple[State, Any]:
        x, products = x
        traced = _Traced(Step(self.structure, self.constants), weights, state, x)
        values = traced.given(weights, state, x)
        values |= zip((own.outvars[0] for own in traced.projections), products, strict=True)
        for equation in traced.jaxpr.eqns:
            if equation not in traced.projections:
                values |= apply(equation, read(values, equation.invars))
        return jax.tree.unflatten(traced.results, read(values, traced.jaxpr.outvars))


class _Traced:
    """A step, and its `projections`: the equations that are an input times a weight matrix."""

    def __init__(self, step: Step, *arguments: Any) -> None:
        traced, results = jax.make_jaxpr(lambda *each: step(*each), return_shape=True)(*arguments)
        self.jaxpr, self.results = getattr(traced, "jaxpr", traced), jax.tree.structure(results)
        self._constants = dict(zip(self.jaxpr.constvars, traced.consts, strict=True))
        weights, _, x = jax.tree.unflatten(jax.tree.structure(arguments), self.jaxpr.invars)
        self.projections = [
            equation
            for equation in self.jaxpr.eqns
            if _is_matmul(equation)
            and equation.invars[0] in jax.tree.leaves(x)
            and equation.invars[1] in weights
        ]

    def given(self, *arguments: Any) -> dict[Any, Any]:
        leaves = jax.tree.leaves(arguments)
        return self._constants | dict(zip(self.jaxpr.invars, leaves, strict=True))


def _is_matmul(equation: Any) -> bool:
    if equation.primitive.name != "dot_general" or len(variables(equation.invars)) != 2:
        return False
    x, matrix = (variable.aval for variable in equation.invars)
    plain = (((x.ndim - 1,), (0,)), ((), ()))
    return matrix.ndim == 2 and equation.params["dimension_numbers"] == plain
