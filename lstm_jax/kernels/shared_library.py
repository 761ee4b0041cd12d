"""Finding and loading the compiled library: the CPU's interpreter, and the GPU's launcher."""

import ctypes
import functools
import os
from pathlib import Path

from lstm_jax import kernels

_FILE = "liblstm_jax.so"


@functools.cache
def load() -> ctypes.CDLL | str:
    """The library, or the problem that keeps it from loading."""
    # An editable install spreads the package over the checkout and the build's folder.
    paths = [Path(folder, _FILE) for folder in kernels.__path__]
    if override := os.environ.get("LSTM_JAX_LIBRARY"):
        paths = [Path(override)]
    path = next((path for path in paths if path.exists()), None)
    if path is None:
        return (
            f"{_FILE} was not built when lstm_jax was installed, most likely for want of "
            "a C++17 compiler; install GCC or Clang, then reinstall lstm_jax with "
            "`pip install --force-reinstall --no-deps --no-cache-dir -v`"
        )
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        return f"{_FILE} does not load: {error}"
