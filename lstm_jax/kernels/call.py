"""What the primitives ask of a target. Every array here starts with two axes, members and rows.

The members of a sweep have weights of their own, and the weights have only that first axis.
"""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
from jaxtyping import Array

from lstm_jax.core.scan import Loop, Operands, scan
from lstm_jax.core.types import Shape
from lstm_jax.kernels.graph.kernel import Kernel


@dataclasses.dataclass(frozen=True)
class Call:
    """The static half of a native call. Its arrays are the leaves of an `Operands`."""

    loop: Loop
    kernel: Kernel
    structure: Any
    target: "Target"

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

    def result_shapes(self, leaves: Sequence[Any], taping: bool) -> list[Shape]:
        """The shapes of the final state's leaves, of the outputs' and, if `taping`, of the tape."""
        operands = self.operands(leaves)
        members, rows, steps = sizes(operands)
        leading = (members, rows, steps) if self.loop.outputs == "all" else (members, rows)
        shapes = [leaf.shape for leaf in jax.tree.leaves(operands.state)]
        shapes += [leading + y.shape for y in jax.tree.leaves(self.kernel.traced.output_types)]
        return shapes + [(members, rows, *self.target.tape_shape(self, steps))] * taping


class Target(abc.ABC):
    """A kind of processor that runs a kernel. Compiled code is keyed on it."""

    @property
    @abc.abstractmethod
    def platform(self) -> str:
        """The one that it is lowered for, by JAX's name."""

    @abc.abstractmethod
    def tape_shape(self, call: Call, steps: int) -> Shape:
        """What the forward pass leaves for the backward one, for each row."""

    @abc.abstractmethod
    def forward(self, call: Call, leaves: Sequence[Array], taping: bool) -> list[Array]:
        """The leaves of the final state and of the outputs, and then the tape if `taping`."""

    @abc.abstractmethod
    def backward(
        self,
        call: Call,
        leaves: Sequence[Array],
        tape: Array,
        cotangents: Sequence[Array | None],
        wanted: Sequence[bool],
    ) -> list[Array]:
        """The gradients of the `wanted` leaves. A cotangent of None is zero."""

    def can_run(self, call: Call, leaves: Sequence[Any], **params: Any) -> bool:
        """Asked as a primitive with these `params` is lowered. If not, the scan takes its place."""
        return True


def sizes(operands: Operands) -> tuple[int, int, int]:
    """The numbers of members, rows and steps."""
    members, rows, steps = jax.tree.leaves(operands.xs)[0].shape[:3]
    return members, rows, steps
