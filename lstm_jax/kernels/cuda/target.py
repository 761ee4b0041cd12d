"""The primitives on a GPU: their two passes, and the check before a kernel is first used."""

import dataclasses
import itertools
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lstm_jax.core.scan import Operands
from lstm_jax.core.types import Shape
from lstm_jax.kernels.call import Call, Target, sizes
from lstm_jax.kernels.cuda import check
from lstm_jax.kernels.cuda.gpu import Gpu
from lstm_jax.kernels.cuda.launch import Launcher
from lstm_jax.kernels.cuda.passes import Passes
from lstm_jax.kernels.graph.kernel import Kernel

# Once one pass of a kernel has given way so must the other, which would read a tape of zeros.
FAILED: weakref.WeakSet[Kernel] = weakref.WeakSet()


@dataclasses.dataclass(frozen=True)
class Cuda(Target):
    """Generated kernels on `gpu`."""

    gpu: Gpu
    chunk: int | None
    """The steps of one launch, if they are fewer than all."""
    demanded: bool
    """Whether a kernel that fails its check is an error, or gives way to the hoisted scan."""

    @property
    def platform(self) -> str:
        return self.gpu.platform

    def tape_shape(self, call: Call, steps: int) -> Shape:
        return -(-steps // (self.chunk or 1)), call.kernel.state_width

    def forward(self, call: Call, leaves: Sequence[Array], taping: bool) -> list[Array]:
        operands = call.operands(leaves)
        launch = Launcher(self.gpu, sizes(operands)[0])

        def of_member(operands: Operands) -> list[Array]:
            return Passes(call.kernel, call.loop, operands, self.chunk, launch).forward(taping)

        return [
            *map(jnp.reshape, jax.vmap(of_member)(operands), call.result_shapes(leaves, taping))
        ]

    def backward(
        self,
        call: Call,
        leaves: Sequence[Array],
        tape: Array,
        cotangents: Sequence[Array | None],
        wanted: Sequence[bool],
    ) -> list[Array]:
        kernel = call.kernel.for_cotangents([cotangent is not None for cotangent in cotangents])
        operands = call.operands(leaves)
        launch = Launcher(self.gpu, sizes(operands)[0])

        def of_member(operands: Operands, tape: Array, given: list[Array]) -> list[Array]:
            passes = Passes(kernel, call.loop, operands, self.chunk, launch)
            return passes.backward(tape, given, call.operands(wanted))

        pairs = zip(cotangents, call.result_shapes(leaves, taping=False), strict=True)
        given = [jnp.zeros(shape, jnp.float32) if own is None else own for own, shape in pairs]
        shapes = [leaf.shape for leaf in itertools.compress(leaves, wanted)]
        return [*map(jnp.reshape, jax.vmap(of_member)(operands, tape, given), shapes)]

    def can_run(self, call: Call, leaves: Sequence[Any], **params: Any) -> bool:
        if 0 in sizes(call.operands(leaves)) or (call.kernel in FAILED and not self.demanded):
            return False
        if self.gpu.device is None:
            return True
        # With one processor, a block has several rows, as it has in a large call.
        gpu = dataclasses.replace(self.gpu, processors=1)
        small = dataclasses.replace(self, gpu=gpu, chunk=self.chunk and check.CHUNK)
        trial = dataclasses.replace(call, target=small)
        if (problem := check.problem(trial, leaves, gpu.device, **params)) is None:
            return True
        if self.demanded:
            raise ValueError(f"backend='native' cannot run this cell: {problem}")
        FAILED.add(call.kernel)
        warnings.warn(f"a cell runs on the backend 'hoisted', since {problem}", stacklevel=1)
        return False
