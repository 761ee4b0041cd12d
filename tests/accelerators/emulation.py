"""A GPU for machines without one: the package's own handler, on the driver in emulator/."""

import ctypes
import functools
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from lstm_jax.kernels import cuda
from lstm_jax.kernels.cuda import launch
from lstm_jax.kernels.cuda.gpu import Gpu

EMULATOR, HEADERS = Path(__file__).with_name("emulator"), Path(cuda.__file__).with_name("csrc")
_BUILT = tempfile.TemporaryDirectory()
_EXPORT = """
extern "C" const Module module = {THREADS, CLUSTER, [](void** own) { call(recurrence, own); }};
"""


class Emulated(Gpu):
    @property
    def platform(self):
        return "cpu"


def _build(text, *options):
    library = Path(_BUILT.name, hashlib.sha256(text.encode()).hexdigest() + ".so")
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-w", "-shared", "-fPIC", *options]
    command += ["-I", EMULATOR, "-I", HEADERS, "-xc++", "-", "-o", library]
    subprocess.run(command, input=text.encode(), check=True, timeout=300)
    return str(library)


@functools.cache
def driver():
    path = _build('#include "driver.cc"', "-O1")
    library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    assert launch.connect(path, "cpu") is None
    return library


@functools.cache
def image(text, architecture):
    return _build(
        text + _EXPORT, "-nostdlib", "-fvisibility-inlines-hidden", "-fno-gnu-unique"
    ).encode()
