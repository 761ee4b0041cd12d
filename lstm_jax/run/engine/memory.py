"""Refusing a run that cannot fit, before the operating system kills it."""

import contextlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import psutil  # type: ignore[import-untyped]

from lstm_jax.kernels import reachable_equations
from lstm_jax.run.errors import RunError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def size_in_bytes(tree: Any) -> int:
    """Of arrays, or of their shapes and dtypes."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def traced_bytes(function: Callable[..., Any], *arguments: Any) -> int:
    """The size of all the values that `function` makes: more than it will hold at one time."""
    equations = reachable_equations(jax.make_jaxpr(function)(*arguments).jaxpr)
    return size_in_bytes([value.aval for equation in equations for value in equation.outvars])


def device_bytes() -> int:
    """The memory of the default device: an accelerator's own, or the machine's or container's."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text("ascii")))
    return min(limits)


def require_memory(needed: int, what: str, remedy: str) -> None:
    """Raises `RunError` if `what` needs more bytes than the device has."""
    if needed > (limit := device_bytes()):
        raise RunError(
            f"{what} needs {needed / 2**30:,.1f} GiB of memory, and there are "
            f"{limit / 2**30:,.1f} GiB; {remedy}"
        )
