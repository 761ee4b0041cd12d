"""MNIST, from the IDX files in which it is published."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lstm_jax.data.checks import check_size
from lstm_jax.data.location import find_data

MAX_IDX_BYTES = 2**30
_UNSIGNED_BYTES = b"\0\0\x08"
_MOST_AXES = 64
_PREFIXES = {"train": "train", "test": "t10k"}


class Digits(NamedTuple):
    """Images, `(count, rows, columns)` with ink from 0 to 255, and the digit in each."""

    images: NDArray[np.uint8]
    labels: NDArray[np.uint8]


def read_mnist(split: Literal["train", "test"], folder: str = "mnist") -> Digits:
    """One split, from the gzipped files in `folder`, which is looked up like any data file."""
    stem = f"{folder}/{_PREFIXES[split]}"
    images = read_idx(find_data(f"{stem}-images-idx3-ubyte.gz"))
    labels = read_idx(find_data(f"{stem}-labels-idx1-ubyte.gz"))
    if images.ndim != 3 or labels.shape != images.shape[:1] or labels.max(initial=0) > 9:
        raise ValueError(
            f"expected images with one digit each in {stem}-*; got images of shape "
            f"{images.shape} and {labels.shape} labels up to {labels.max(initial=0)}"
        )
    return Digits(images, labels)


def read_idx(path: Path) -> NDArray[np.uint8]:
    """The array of bytes in an IDX file, which is gzipped if its name ends in `.gz`."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            magic = file.read(4)
            if magic[:-1] != _UNSIGNED_BYTES or magic[-1] > _MOST_AXES:
                raise ValueError(f"{path} is not an IDX file of unsigned bytes")
            shape = struct.unpack(f">{magic[-1]}I", file.read(4 * magic[-1]))
            check_size(path, math.prod(shape), MAX_IDX_BYTES)
            content = file.read(math.prod(shape) + 1)
    except (gzip.BadGzipFile, EOFError, struct.error, zlib.error) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    if len(content) != math.prod(shape):
        raise ValueError(f"{path} is damaged: it does not hold an array of shape {shape}")
    return np.frombuffer(content, np.uint8).reshape(shape)
