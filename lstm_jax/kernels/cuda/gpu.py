"""The GPU that a kernel is made for."""

import dataclasses
import os
import re
from typing import Any

import jax

ARCHITECTURE_VARIABLE = "LSTM_JAX_CUDA_ARCH"
OLDEST = 80

# What one block may ask for, in KiB, from the CUDA programming guide. Every other has 99.
_SHARED_KIB = {80: 163, 87: 163, 90: 227, 100: 227, 103: 227, 110: 227}
_ASSUMED_PROCESSORS = 108


@dataclasses.dataclass(frozen=True)
class Gpu:
    architecture: int
    """Ten times the compute capability."""
    processors: int = _ASSUMED_PROCESSORS
    device: Any = None
    """JAX's, or None if calls are only lowered."""

    @property
    def platform(self) -> str:
        return "cuda"

    @property
    def shared_floats(self) -> int:
        """The shared memory of one block."""
        return _SHARED_KIB.get(self.architecture, 99) * 256

    @property
    def clusters(self) -> tuple[int, ...]:
        """The numbers of blocks that can write to each other's shared memory."""
        return (1, 2, 4, 8) if self.architecture >= 90 else (1,)


def find() -> Gpu | None:
    """The default one, or else the one that `$LSTM_JAX_CUDA_ARCH` names, or else None."""
    present = _present()
    if not (named := os.environ.get(ARCHITECTURE_VARIABLE)):
        return present
    if not (match := re.fullmatch(r"(?:sm_)?(\d{1,2})\.?(\d)", named.strip())):
        raise ValueError(
            f"{ARCHITECTURE_VARIABLE} must be a compute capability, such as 90; got {named!r}"
        )
    architecture = int("".join(match.groups()))
    return present if present and present.architecture == architecture else Gpu(architecture)


def is_named() -> bool:
    """Whether the user has said which GPU to lower for."""
    return bool(os.environ.get(ARCHITECTURE_VARIABLE))


def kind() -> str | None:
    """The model of the GPU that calls would run on, such as "NVIDIA H200"."""
    found = find()
    return found.device.device_kind if found and found.device else None


def _present() -> Gpu | None:
    default = jax.default_device.value
    device = default if getattr(default, "platform", None) == "gpu" else jax.local_devices()[0]
    # AMD's devices are of the platform "gpu" too.
    if "cuda" not in device.client.platform_version.lower():
        return None
    return Gpu(int(device.compute_capability.replace(".", "")), device.core_count, device)
