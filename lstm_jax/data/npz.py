"""Arrays from `.npz` files. Nothing is unpickled."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lstm_jax.data.checks import LARGEST, check_zip, parsing

MAX_BYTES = 2**32


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """Every array, by its name in lower case."""
    check_zip(path, ".npz file", MAX_BYTES)
    try:
        with (
            parsing(path, ".npz file"),
            warnings.catch_warnings(action="ignore"),  # Of a header's old spelling.
            path.open("rb") as stream,
            np.lib.npyio.NpzFile(stream, allow_pickle=False) as file,
        ):
            # NumPy may stop short of an array's end, which is where a checksum is compared.
            if file.zip is not None and (damaged := file.zip.testzip()):
                raise ValueError(f"{damaged} does not match its checksum")
            return {name.lower(): np.asarray(file[name]) for name in file.files}
    except ValueError as error:
        if "Object arrays" in str(error):
            problem = "holds Python objects; save plain arrays, padded to one length"
            raise ValueError(f"{path} {problem}") from error
        raise


def numbers_in(arrays: dict[str, np.ndarray], names: Sequence[str], path: Path) -> np.ndarray:
    """The array with one of `names`, or the only one. NaN is allowed, and infinity is not."""
    array = next(iter(arrays.values())) if len(arrays) == 1 else named(arrays, names, path)
    if array.dtype.kind not in "biuf" or not array.size:
        raise ValueError(f"{path}: expected numbers; got {array.dtype} of shape {array.shape}")
    if array.dtype.kind == "f" and (huge := np.abs(array) > LARGEST).any():
        place = tuple(map(int, np.unravel_index(huge.argmax(), array.shape)))
        raise ValueError(f"{path} holds {array[place]} at {place}; write NaN for a missing value")
    return array


def named(arrays: dict[str, np.ndarray], names: Sequence[str], path: Path) -> np.ndarray:
    """The first of `names` that is there."""
    for name in names:
        if name in arrays:
            return arrays[name]
    raise ValueError(f"{path} has no array named {' or '.join(names)}; it has {', '.join(arrays)}")
