"""Running a recurrence's kernel from JAX, through the handler in csrc/launch.cc."""

import ctypes
import dataclasses
import functools
import hashlib

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lstm_jax.kernels import shared_library
from lstm_jax.kernels.cuda import compile
from lstm_jax.kernels.cuda.all_steps import AllSteps
from lstm_jax.kernels.cuda.generate import Source, generate
from lstm_jax.kernels.cuda.gpu import Gpu
from lstm_jax.kernels.cuda.layout import QUAD
from lstm_jax.kernels.cuda.recurrence import Recurrence

TARGET = "lstm_jax_launch"
_REGISTERS_PER_PROCESSOR, _REGISTERS_BESIDE_WEIGHTS = 1 << 16, 64


@functools.cache
def connect(driver: str = "libcuda.so.1", platform: str = "CUDA") -> str | None:
    """Hands the driver to the handler and the handler to XLA, or returns why that fails."""
    library = shared_library.load()
    if isinstance(library, str):
        return library
    try:
        handle = ctypes.c_void_p(ctypes.CDLL(driver)._handle)
    except OSError as error:
        return f"the CUDA driver does not load: {error}"
    library.lstm_jax_use_driver.restype = ctypes.c_char_p
    if lacking := library.lstm_jax_use_driver(handle):
        return f"the CUDA driver lacks {lacking.decode()}"
    handler = jax.ffi.pycapsule(library[f"{TARGET}_on_{platform.lower()}"])
    jax.ffi.register_ffi_target(TARGET, handler, platform=platform)
    return None


@dataclasses.dataclass(frozen=True)
class Launcher:
    """A `Launch` for use under one `vmap` over the `members`, which become more blocks."""

    gpu: Gpu
    members: int

    def __call__(self, recurrence: Recurrence, first: list[Array], values: AllSteps) -> list[Array]:
        if not first:
            return []
        source, (rows, steps) = generate(recurrence, self.gpu), values.leading
        image = compile.image(source.text, self.gpu.architecture)
        rows_per_block = self._rows_per_block(source, rows)
        sizes = {
            "blocks": self.members * -(-rows // rows_per_block) * source.layout.cluster,
            "threads": source.layout.threads,
            "shared_bytes": 4 * (source.block_floats + rows_per_block * source.row_floats),
            "shared_limit": 4 * self.gpu.shared_floats,
            "rows": rows,
            "steps": steps,
            "rows_per_block": rows_per_block,
        }
        shapes = [leaf.shape for leaf in first]
        shapes += [(rows, steps, node.width) for node in recurrence.streams_out]
        types = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
        constants = [*map(values.constant, recurrence.constants)] or [jnp.zeros(1, jnp.float32)]
        results = jax.ffi.ffi_call(TARGET, types, vmap_method="broadcast_all")(
            *first,
            *(values[node] for node in recurrence.streams_in),
            jnp.concatenate(constants),
            *map(values.matrix, recurrence.matmuls),
            image=image,
            digest=hashlib.sha256(image).hexdigest(),
            **{name: np.int32(size) for name, size in sizes.items()},
        )
        values.give(recurrence.streams_out, results[len(first) :])
        return list(results[: len(first)])

    def _rows_per_block(self, source: Source, rows: int) -> int:
        """As few as let all blocks run at once, since a block's rows take turns at its weights."""
        layout, gpu = source.layout, self.gpu
        registers = layout.threads * (layout.quads * QUAD + _REGISTERS_BESIDE_WEIGHTS)
        floats = source.block_floats + source.row_floats
        resident = max(1, min(_REGISTERS_PER_PROCESSOR // registers, gpu.shared_floats // floats))
        # A cluster lies within one group of processors, so large ones leave some of them idle.
        usable = gpu.processors * 7 // 8 if layout.cluster > 2 else gpu.processors
        clusters = max(1, resident * usable // layout.cluster // self.members)
        most = (gpu.shared_floats - source.block_floats) // source.row_floats
        return min(-(-rows // clusters), most)
