"""Calling the C++ kernel."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lstm_jax.core.scan import Operands
from lstm_jax.core.types import Shape
from lstm_jax.kernels.call import Call, Target, sizes
from lstm_jax.kernels.cpu import library, programs
from lstm_jax.kernels.cpu.encode import tape_width

# Recomputing a step beats storing it below this many multiply-adds per stored float.
_CHEAP_TO_RECOMPUTE = 36
# A row's tape of this many floats is stored all the same: a batch of them stays in the cache.
_SHORT_TAPE = 1 << 16
# A chunk this short keeps its recomputed values in the cache.
_CACHED_CHUNK = 24
# Up to this width of a state and this many weights, a copy of them for each lane stays in cache.
_NARROW, _NARROW_WEIGHTS = 8, 768


@dataclasses.dataclass(frozen=True)
class Cpu(Target):
    """The interpreter in csrc/, with the routines of one instruction set."""

    instruction_set: str

    @property
    def platform(self) -> str:
        return "cpu"

    def tape_shape(self, call: Call, steps: int) -> Shape:
        if chunk := _chunk(call, steps):
            return -(-steps // chunk), call.kernel.state_width
        return steps | 1, tape_width(call.kernel.saved)  # See job.h.

    def forward(self, call: Call, leaves: Sequence[Array], taping: bool) -> list[Array]:
        operands = call.operands(leaves)
        saving = taping and not _chunk(call, sizes(operands)[2])
        shapes = call.result_shapes(leaves, taping)
        results = self._run(
            call,
            programs.forward(call.kernel, saving),
            operands,
            jax.tree.leaves(operands.state),
            shapes if taping else [*shapes, (0,)],
        )
        return results[: len(shapes)]

    def backward(
        self,
        call: Call,
        leaves: Sequence[Array],
        tape: Array,
        cotangents: Sequence[Array | None],
        wanted: Sequence[bool],
    ) -> list[Array]:
        kernel = call.kernel.for_cotangents([cotangent is not None for cotangent in cotangents])
        if kernel is not call.kernel:
            call = dataclasses.replace(call, kernel=kernel)
            tape = self.forward(call, leaves, taping=True)[-1]
        operands, flags = call.operands(leaves), call.operands(wanted)
        members = sizes(operands)[0]
        state, xs = jax.tree.leaves(operands.state), jax.tree.leaves(operands.xs)
        xs_wanted = jax.tree.leaves(flags.xs)
        both = programs.backward(kernel, flags.weights, xs_wanted)
        program = both.backward
        assert program is not None

        absent = [*map(jnp.zeros_like, state), *[_nothing()] * (len(cotangents) - len(state))]
        given = [zero if own is None else own for own, zero in zip(cotangents, absent, strict=True)]
        shapes = [
            [leaf.shape for leaf in state],
            [(0,) if operands.reset is None else leaf.shape for leaf in state],
            [leaf.shape if flag else (0,) for leaf, flag in zip(xs, xs_wanted, strict=True)],
            [(members, program.sums_width)],
            [
                (members, *(factor.width for factor in node.operands))
                for node in program.outer_products
            ],
        ]
        flat = iter(self._run(call, both, operands, [*given, tape], [*itertools.chain(*shapes)]))
        of_state, of_initial, of_xs, (sums,), outers = ([next(flat) for _ in s] for s in shapes)

        def finish(weights: Sequence[Array], sums: Array, outers: list[Array]) -> list[Array]:
            totals = programs.summed(program, sums, outers)
            return kernel.weight_gradients(flags.weights, weights, totals)

        others = [*of_state, *([] if operands.reset is None else of_initial), *of_xs]
        return [
            *jax.vmap(finish)(operands.weights, sums, outers),
            *itertools.compress(others, wanted[len(operands.weights) :]),
        ]

    def _run(
        self,
        call: Call,
        both: programs.Programs,
        operands: Operands,
        arguments: list[Array],
        shapes: list[Shape],
    ) -> list[Array]:
        """Lists the buffers in the order that csrc/handlers.cc reads. An empty one is absent."""
        members, rows, steps = sizes(operands)
        prepare = functools.partial(programs.prepare, call.kernel, both.constants)
        no_initial = [_nothing()] * len(jax.tree.leaves(operands.state))
        results = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
        return list(
            jax.ffi.ffi_call(library.TARGET, results)(
                *jax.vmap(prepare, axis_size=members)(operands.weights),
                *(
                    _nothing(bool) if flags is None else flags
                    for flags in (operands.mask, operands.reset)
                ),
                *(no_initial if operands.reset is None else jax.tree.leaves(operands.initial)),
                *jax.tree.leaves(operands.xs),
                *arguments,
                instruction_set=self.instruction_set,
                forward=both.forward.code,
                backward=both.backward.code if both.backward else np.zeros(0, np.int32),
                matrices=len(both.constants.matrices),
                rows=rows,
                steps=steps,
                chunk=_chunk(call, steps),
                narrow=_is_narrow(call),
                reverse=call.loop.reverse,
                last_only=call.loop.outputs == "last",
            )
        )


def _chunk(call: Call, steps: int) -> int:
    """How many steps the backward pass recomputes at a time, or 0 to store them all."""
    if call.loop.chunk is not None:
        chunk = call.loop.chunk
    elif call.loop.outputs == "last":
        chunk = max(_CACHED_CHUNK, math.isqrt(steps) // 4)
    elif _is_narrow(call):
        chunk = _CACHED_CHUNK
    else:
        saved = tape_width(call.kernel.saved)
        cheap = call.kernel.weight_floats < _CHEAP_TO_RECOMPUTE * saved
        chunk = _CACHED_CHUNK if cheap and steps * saved > _SHORT_TAPE else 0
    # With rows in the lanes, the tape can hold states but not saved values.
    return int(chunk) if chunk < steps else steps * _is_narrow(call)


def _is_narrow(call: Call) -> bool:
    """Whether the cell fills so little of a vector that rows had better share one."""
    widths = [node.width for node in call.kernel.traced.state]
    return max(widths, default=0) <= _NARROW and call.kernel.weight_floats <= _NARROW_WEIGHTS


def _nothing(dtype: Any = jnp.float32) -> Array:
    return jnp.zeros(0, dtype)
