"""Finding and loading the compiled kernel."""

import ctypes
import functools
import os
from pathlib import Path
from typing import Any, NamedTuple

import jax

from lstm_jax import kernels

TARGET = "lstm_jax_unroll"
_FILE = "liblstm_jax.so"


class Library(NamedTuple):
    """What the kernel can do here, or the problem that kept it from loading."""

    instruction_sets: tuple[str, ...] = ()
    """Best first."""
    operations: tuple[str, ...] = ()
    """In the order of their codes."""
    problem: str | None = None


@functools.cache
def load() -> Library:
    """Loads the kernel and registers it with XLA, once."""
    # An editable install spreads the package over the checkout and the build's folder.
    paths = [Path(folder, _FILE) for folder in kernels.__path__]
    if override := os.environ.get("LSTM_JAX_LIBRARY"):
        paths = [Path(override)]
    path = next((path for path in paths if path.exists()), None)
    if path is None:
        return Library(
            problem=f"{_FILE} was not built when lstm_jax was installed, most likely for want of "
            "a C++17 compiler; install GCC or Clang, then reinstall lstm_jax with "
            "`pip install --force-reinstall --no-deps --no-cache-dir -v`"
        )
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        return Library(problem=f"{_FILE} does not load: {error}")
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(library[TARGET]), platform="cpu")
    return Library(_words(library.lstm_jax_instruction_sets), _words(library.lstm_jax_operations))


def _words(function: Any) -> tuple[str, ...]:
    function.restype = ctypes.c_char_p
    return tuple(function().decode().split())


def instruction_set() -> str:
    """The best instruction set of this processor, or the one that `$LSTM_JAX_ISA` names."""
    available = load().instruction_sets
    chosen = os.environ.get("LSTM_JAX_ISA") or available[0]
    if chosen not in available:
        raise ValueError(f"LSTM_JAX_ISA is {chosen!r}, but this processor runs {available}")
    return chosen


def describe() -> str:
    """One line on the kernel: the instruction set in use, or why there is no kernel."""
    library = load()
    if library.problem:
        return f"not available, so cells run on the scan: {library.problem}"
    return f"loaded, using {instruction_set()} (of {', '.join(library.instruction_sets)})"
