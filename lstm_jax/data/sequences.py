"""Sequences of varying length with a label each, from `.ts` and `.npz` files."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lstm_jax.data.checks import LARGEST, parsing
from lstm_jax.data.npz import named, numbers_in, read_npz
from lstm_jax.data.text import read_text


class Sequences(NamedTuple):
    """The steps of all sequences end to end, so that no padding is stored."""

    steps: np.ndarray
    lengths: NDArray[np.int32]
    labels: list[str] | None

    @classmethod
    def of(cls, sequences: Sequence[np.ndarray], labels: list[str] | None = None) -> Self:
        """From an array for each."""
        return cls(
            np.concatenate(sequences), np.array([len(s) for s in sequences], np.int32), labels
        )

    @property
    def starts(self) -> NDArray[np.int32]:
        """The index of each one's first step."""
        return np.cumsum(self.lengths, dtype=np.int32) - self.lengths


def read_ts(path: Path, encoding: str = "utf-8", keep_padding: bool = False) -> Sequences:
    """The format of the UEA and UCR archives: a line for each sequence, of channels and a label.

    Steps at the end that are all missing are padding.
    """
    lines = [line.strip() for line in read_text(path, encoding).split("\n")]
    header = [line.lower().split() for line in lines if line.startswith("@")]
    if ["@data"] not in header:
        raise ValueError(f"{path} is not a .ts file: it has no line @data")
    for tag in ("@timestamps", "@targetlabel"):
        if [tag, "true"] in header:
            raise ValueError(f"{path} has {tag} true, which is not supported")
    labelled = any(words[:2] == ["@classlabel", "true"] for words in header)
    sequences: list[np.ndarray] = []
    labels = []
    for number, line in enumerate(lines, 1):
        if not line or line[0] in "@#%":
            continue
        channels = line.split(":")
        try:
            if labelled:
                labels.append(channels.pop().strip())
                if not labels[-1] or "," in labels[-1] or not channels:
                    raise ValueError("it does not end in a colon and a label")
            steps = _channels(channels)
            if not (length := len(steps) if keep_padding else _unpadded_lengths(steps[None])[0]):
                raise ValueError("all its values are missing")
            sequences.append(steps[:length])
            if sequences[-1].shape[1] != sequences[0].shape[1]:
                raise ValueError(f"it has {len(channels)} channels, not {sequences[0].shape[1]}")
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from error
    if not sequences:
        raise ValueError(f"{path} has no sequences")
    return Sequences.of(sequences, labels if labelled else None)


def read_arrays(path: Path) -> Sequences:
    """`x` of shape `(sequence, time, ...)`, and any `y` and `lengths`."""
    arrays = read_npz(path)
    x = numbers_in(arrays, ("x", "sequences"), path)
    if x.ndim < 2:
        raise ValueError(f"{path}: expected x of shape (sequence, time, ...); got {x.shape}")
    x = x[..., None] if x.ndim == 2 else x
    lengths = arrays["lengths"] if "lengths" in arrays else _unpadded_lengths(x)
    counts = lengths.dtype.kind in "iuf" and lengths.shape == x.shape[:1]
    if not counts or not np.isin(lengths, np.arange(x.shape[1]) + 1).all():
        raise ValueError(
            f"{path}: each of its {len(x)} sequences needs a length of 1 to {x.shape[1]}"
        )
    labels = None
    if arrays.keys() & {"y", "labels"}:
        y = named(arrays, ("y", "labels"), path)
        if y.shape not in ((len(x),), (len(x), 1)) or y.dtype.kind == "V" or (y != y).any():
            raise ValueError(
                f"{path}: y needs one label, and no NaN, for each of {len(x)} sequences"
            )
        whole = y.dtype.kind == "f" and (np.abs(y) < np.float64(2**63)).all() and (y % 1 == 0).all()
        with parsing(path, ".npz file with labels of text or numbers"):
            labels = (y.astype(int) if whole else y).astype(str).ravel().tolist()
    return Sequences(x[np.arange(x.shape[1]) < lengths[:, None]], lengths.astype(np.int32), labels)


def _channels(channels: list[str]) -> NDArray[np.float64]:
    values = [np.array(channel.replace("?", "nan").split(","), float) for channel in channels]
    if len({len(channel) for channel in values}) > 1:
        raise ValueError("its channels differ in length")
    if (np.abs(values) > LARGEST).any():
        raise ValueError(f"it holds a number beyond {LARGEST:g}; write ? for a missing value")
    return np.stack(values, axis=1)


def _unpadded_lengths(x: np.ndarray) -> NDArray[np.int64]:
    """Steps at the end that are all NaN are padding."""
    present = (x == x).reshape(*x.shape[:2], -1).any(axis=2)
    return (x.shape[1] - present[:, ::-1].argmax(axis=1)) * present.any(axis=1)
