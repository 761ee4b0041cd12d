"""Calling the C++ kernel. Every array here starts with two axes, members and rows.

The members of a sweep have weights of their own, and the weights have only that first axis.
"""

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

from lstm_jax.core.scan import Loop, Operands, scan
from lstm_jax.kernels import library
from lstm_jax.kernels.derive.kernel import Kernel, Programs

# Recomputing a step beats storing it below this many multiply-adds per stored float.
_CHEAP_TO_RECOMPUTE = 36
# A row's tape of this many floats is stored all the same: a batch of them stays in the cache.
_SHORT_TAPE = 1 << 16
# A chunk this short keeps its recomputed values in the cache.
_CACHED_CHUNK = 24
# Up to this width of a state and this many weights, a copy of them for each lane stays in cache.
_NARROW, _NARROW_WEIGHTS = 8, 768


@dataclasses.dataclass(frozen=True)
class Call:
    """The static half of a native call. Its arrays are the leaves of an `Operands`."""

    loop: Loop
    kernel: Kernel
    structure: Any
    instruction_set: str

    def __repr__(self) -> str:
        return f"Call(outputs={self.loop.outputs}, reverse={self.loop.reverse})"

    def operands(self, leaves: Sequence[Any]) -> Any:
        """An `Operands` of these leaves, which may be arrays or facts about them."""
        return jax.tree.unflatten(self.structure, leaves)

    @property
    def weight_count(self) -> int:
        """How many of the leaves, from the first, are weights."""
        return len(self.operands(range(self.structure.num_leaves)).weights)

    def reference(self, *leaves: Array, run: Any = scan) -> list[Array]:
        """The same results from the scan, or from another backend's `run`."""
        return jax.tree.leaves(jax.vmap(functools.partial(run, self.loop))(self.operands(leaves)))

    def chunk(self, steps: int) -> int:
        """How many steps the backward pass recomputes at a time, or 0 to store them all."""
        if self.loop.chunk is not None:
            chunk = self.loop.chunk
        elif self.loop.outputs == "last":
            chunk = max(_CACHED_CHUNK, math.isqrt(steps) // 4)
        elif self.narrow:
            chunk = _CACHED_CHUNK
        else:
            cheap = self.kernel.weight_floats < _CHEAP_TO_RECOMPUTE * self.kernel.saved_width
            chunk = _CACHED_CHUNK if cheap and steps * self.kernel.saved_width > _SHORT_TAPE else 0
        # With rows in the lanes, the tape can hold states but not saved values.
        return int(chunk) if chunk < steps else steps * self.narrow

    @property
    def narrow(self) -> bool:
        """Whether the cell fills so little of a vector that rows had better share one."""
        widths = [node.width for node in self.kernel.traced.state]
        return max(widths, default=0) <= _NARROW and self.kernel.weight_floats <= _NARROW_WEIGHTS

    def result_shapes(self, leaves: Sequence[Any], taping: bool) -> list[tuple[int, ...]]:
        """The shapes of the final state's leaves, of the outputs' and, if `taping`, of the tape."""
        operands = self.operands(leaves)
        members, rows, steps = _sizes(operands)
        leading = (members, rows, steps) if self.loop.outputs == "all" else (members, rows)
        shapes = [leaf.shape for leaf in jax.tree.leaves(operands.state)]
        shapes += [
            leading + leaf.shape for leaf in jax.tree.leaves(self.kernel.traced.output_types)
        ]
        if not taping:
            return shapes
        if chunk := self.chunk(steps):
            return [*shapes, (members, rows, -(-steps // chunk), self.kernel.state_width)]
        return [*shapes, (members, rows, steps | 1, self.kernel.saved_width)]  # See job.h.


def forward(*leaves: Array, call: Call, taping: bool) -> list[Array]:
    """The leaves of the final state and of the outputs, and then the tape if `taping`."""
    operands = call.operands(leaves)
    programs = call.kernel.forward(saving=taping and not call.chunk(_sizes(operands)[2]))
    shapes = call.result_shapes(leaves, taping)
    state = jax.tree.leaves(operands.state)
    return _run(call, programs, operands, state, shapes if taping else [*shapes, (0,)])[
        : len(shapes)
    ]


def backward(
    leaves: Sequence[Array],
    tape: Array,
    cotangents: Sequence[Array | None],
    call: Call,
    wanted: Sequence[bool],
) -> list[Array]:
    """The gradients of the `wanted` leaves. A cotangent of None is zero."""
    kernel = call.kernel.for_cotangents([cotangent is not None for cotangent in cotangents])
    if kernel is not call.kernel:
        call = dataclasses.replace(call, kernel=kernel)
        tape = forward(*leaves, call=call, taping=True)[-1]
    operands, flags = call.operands(leaves), call.operands(wanted)
    members = _sizes(operands)[0]
    state, xs = jax.tree.leaves(operands.state), jax.tree.leaves(operands.xs)
    xs_wanted = jax.tree.leaves(flags.xs)
    programs = call.kernel.backward(flags.weights, xs_wanted)
    assert programs.backward is not None

    absent = [*map(jnp.zeros_like, state), *[_nothing()] * (len(cotangents) - len(state))]
    given = [
        zero if given is None else given for given, zero in zip(cotangents, absent, strict=True)
    ]
    shapes = [
        [leaf.shape for leaf in state],
        [(0,) if operands.reset is None else leaf.shape for leaf in state],
        [leaf.shape if flag else (0,) for leaf, flag in zip(xs, xs_wanted, strict=True)],
        [(members, programs.backward.sums_width)],
        [
            (members, *(factor.width for factor in node.operands))
            for node in programs.backward.outer_products
        ],
    ]
    flat = iter(_run(call, programs, operands, [*given, tape], list(itertools.chain(*shapes))))
    of_state, of_initial, of_xs, (sums,), outers = ([next(flat) for _ in each] for each in shapes)

    finish = functools.partial(call.kernel.finish, programs.backward, flags.weights)
    others = [*of_state, *([] if operands.reset is None else of_initial), *of_xs]
    return [
        *jax.vmap(finish)(operands.weights, sums, outers),
        *itertools.compress(others, wanted[len(operands.weights) :]),
    ]


def _run(
    call: Call,
    programs: Programs,
    operands: Operands,
    arguments: list[Array],
    shapes: list[tuple[int, ...]],
) -> list[Array]:
    """Lists the buffers in the order that csrc/handlers.cc reads them. An empty one is absent."""
    members, rows, steps = _sizes(operands)
    prepare = functools.partial(call.kernel.prepare, programs.constants)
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
            instruction_set=call.instruction_set,
            forward=programs.forward.code,
            backward=programs.backward.code if programs.backward else np.zeros(0, np.int32),
            matrices=len(programs.constants.matrices),
            rows=rows,
            steps=steps,
            chunk=call.chunk(steps),
            narrow=call.narrow,
            reverse=call.loop.reverse,
            last_only=call.loop.outputs == "last",
        )
    )


def _sizes(operands: Operands) -> tuple[int, int, int]:
    members, rows, steps = jax.tree.leaves(operands.xs)[0].shape[:3]
    return members, rows, steps


def _nothing(dtype: Any = jnp.float32) -> Array:
    return jnp.zeros(0, dtype)
