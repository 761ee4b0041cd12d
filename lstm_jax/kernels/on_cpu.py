"""When the kernel runs on a CPU, and how a lone row does.

A lone row uses each weight once in a step, so the kernel waits on the cache. Time can take the
place of a batch for the products that run ahead, which leaves the loop fewer weights to read.
"""

import dataclasses
import functools
import math
from typing import Any

import jax

from lstm_jax.core.padding import leaks
from lstm_jax.core.scan import Loop, Operands, without_padding
from lstm_jax.core.traced import TracedStep, apply, read, run, size
from lstm_jax.core.types import Shape, State
from lstm_jax.kernels import native
from lstm_jax.kernels.call import Target
from lstm_jax.kernels.choice import Choice, Native
from lstm_jax.kernels.cpu import library
from lstm_jax.kernels.cpu.call import Cpu
from lstm_jax.kernels.graph.kernel import Kernel, derive

# Each call packs the weights. Past this many, that takes several steps to repay.
_CHEAP_TO_PACK = 1 << 15
_STEPS_TO_REPAY, _STEPS_FOR_A_LONE_ROW = 8, 32
# Fewer weights than this stay in the nearest caches anyway.
_FEWEST_WEIGHTS_AHEAD = 1 << 14
_FEWEST_STEPS_AHEAD = 64
_MOST_AHEAD = 1 << 24  # For each member, since a `vmap` cannot be seen from here.


class NativeOnCpu(Native):
    """The interpreter in cpu/."""

    def problem(self) -> str | None:
        return library.load().problem

    def target(self, loop: Loop, operands: Operands, kernel: Kernel) -> Target:
        return Cpu(library.instruction_set())

    def pays(self, loop: Loop, operands: Operands, kernel: Kernel, target: Target) -> bool:
        """The rival is the scan, which XLA reduces to nothing for one step."""
        batch_shape, steps = _sizes(loop, operands)
        if kernel.weight_floats <= _CHEAP_TO_PACK:
            return steps > 1
        return steps >= (_STEPS_TO_REPAY if math.prod(batch_shape) > 1 else _STEPS_FOR_A_LONE_ROW)

    def if_it_pays(self, loop: Loop, operands: Operands) -> Choice | None:
        choice = super().if_it_pays(loop, operands)
        if choice is None or not _has_a_long_wide_row(loop, operands):
            return choice
        batch_shape, _ = _sizes(loop, operands)
        rest = _without_projections(loop.step, batch_shape)
        if isinstance(kernel := derive(rest, batch_shape), str):
            return choice
        return Choice(self.name, _run_projected, (rest, kernel, choice.arguments[1]))


def _sizes(loop: Loop, operands: Operands) -> tuple[Shape, int]:
    shape = jax.tree.leaves(operands.xs)[0].shape
    return shape[: loop.batch_axes], shape[loop.batch_axes]


def _has_a_long_wide_row(loop: Loop, operands: Operands) -> bool:
    batch_shape, steps = _sizes(loop, operands)
    if math.prod(batch_shape) != 1 or steps < _FEWEST_STEPS_AHEAD or loop.chunk is not None:
        return False
    if not jax.sharding.get_abstract_mesh().empty:  # A step then traces to other equations.
        return False
    projections = _projections(loop.step)
    return (
        size([equation.invars[1] for equation in projections]) >= _FEWEST_WEIGHTS_AHEAD
        and steps * size([equation.outvars[0] for equation in projections]) <= _MOST_AHEAD
        and not (operands.mask is not None and leaks(loop.step))
    )


def _projections(step: TracedStep) -> list[Any]:
    """The products that run ahead and are a plain `rows @ matrix`."""

    def plain(equation: Any) -> bool:
        rows, matrix = (variable.aval for variable in equation.invars)
        return (
            equation.primitive.name == "dot_general"
            and (step.stages.products[equation.outvars[0]], matrix.ndim) == (1, 2)
            and equation.params["dimension_numbers"] == (((rows.ndim - 1,), (0,)), ((), ()))
        )

    return list(filter(plain, step.products(step.stages.ahead)))


@functools.lru_cache(maxsize=256)
def _without_projections(step: TracedStep, batch_shape: Shape) -> TracedStep:
    """The step whose input brings its projections with it."""

    def rest(weights: Any, state: State, inputs: Any) -> Any:
        x, products = inputs
        own = step.at(weights, state, x)
        made = dict(zip((e.outvars[0] for e in _projections(own)), products, strict=True))

        def reusing(equation: Any, operands: list[Any]) -> list[Any]:
            return [made[v] for v in equation.outvars if v in made] or apply(equation, operands)

        return own.returned(run(own.jaxpr.eqns, own.given(weights, state, x), reusing))

    weights, state, x = step.arguments()
    return TracedStep(rest, weights, state, (x, [e.outvars[0].aval for e in _projections(step)]))


def _run_projected(
    loop: Loop, rest: TracedStep, kernel: Kernel, target: Target, operands: Operands
) -> tuple[State, Any]:
    step, time = loop.step, loop.batch_axes

    def project(x: Any) -> list[Any]:
        values = step.given(operands.weights, operands.state, x)
        run(step.stages.once + step.stages.ahead, values)
        return read(values, [equation.outvars[0] for equation in _projections(step)])

    xs = operands.xs if operands.mask is None else without_padding(operands.mask, operands.xs)
    operands = operands._replace(xs=(xs, jax.vmap(project, time, time)(xs)))
    return native.run(dataclasses.replace(loop, step=rest), kernel, target, operands)
