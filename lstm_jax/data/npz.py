"""Arrays from `.npz` files. Nothing is unpickled."""

import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lstm_jax.data.checks import LARGEST, check_zip, parsing

MAX_BYTES = 2**32


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """Every array, by its name in lower case."""
    check_zip(path, ".npz file", MAX_BYTES)
    with (
        parsing(path, ".npz file"),
        warnings.catch_warnings(action="ignore"),  # Of a header's old spelling.
        path.open("rb") as stream,
        np.lib.npyio.NpzFile(stream, allow_pickle=False) as file,
    ):
        assert file.zip is not None
        # NumPy may stop short of an array's end, which is where a checksum is compared.
        if damaged := file.zip.testzip():
            raise ValueError(f"{damaged} does not match its checksum")
        if not any(_holds_objects(file.zip, name) for name in file.zip.namelist()):
            return {name.lower(): np.asarray(file[name]) for name in file.files}
    raise ValueError(f"{path} holds Python objects; save plain arrays, padded to one length")


def _holds_objects(archive: zipfile.ZipFile, name: str) -> bool:
    npy = np.lib.format
    with archive.open(name) as entry:
        # NumPy writes a later version only for records with long or foreign names.
        usual = entry.read(npy.MAGIC_LEN) == npy.magic(1, 0)
        return usual and npy.read_array_header_1_0(entry)[2].hasobject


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
