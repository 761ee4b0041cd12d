"""Sequences with their targets, held without padding, and batches gathered from them."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lstm_jax.tasks.task import Batch

_VALUES_PER_CHUNK = 2**18


class Pool(NamedTuple):
    """With `lengths`, the steps of all sequences follow each other along the first axis."""

    xs: Any
    ys: Any = None
    lengths: Any = None
    starts: Any = None

    @property
    def size(self) -> int:
        """The number of sequences."""
        return len(self.xs if self.lengths is None else self.lengths)

    @property
    def step_axes(self) -> int:
        """How many leading axes count steps."""
        return 2 if self.lengths is None else 1

    def all_lengths(self) -> np.ndarray:
        """Of each sequence, even if they are all alike."""
        return np.full(self.size, self.xs.shape[1]) if self.lengths is None else self.lengths

    def batch(self, xp: Any, items: Any, counts: Any, width: int, per_step: bool) -> Batch:
        """Of some sequences, in NumPy or in JAX. Only those that `counts` marks are scored."""
        if self.lengths is None:
            places, lengths, inputs = items, None, self.xs[items]
            valid = xp.ones((len(items), width), bool)
        else:
            lengths, time = self.lengths[items], xp.arange(width)
            valid = time < lengths[:, None]
            places = self.starts[items, None] + xp.minimum(time, lengths[:, None] - 1)
            inputs = xp.where(valid.T, self.xs[places].T, 0).T
        targets = None if self.ys is None else self.ys[places if per_step else items]
        return Batch(inputs, targets, valid & counts[:, None] if per_step else counts, lengths)

    def end_to_end(self, per_step: bool) -> "Pool":
        """With `lengths`, so that its batches can have any width."""
        if self.lengths is not None:
            return self
        ys = np.concatenate(self.ys) if per_step else self.ys
        return ragged(np.concatenate(self.xs), self.all_lengths())._replace(ys=ys)


def ragged(steps: np.ndarray, lengths: np.ndarray) -> Pool:
    """Of sequences whose steps follow each other."""
    lengths = lengths.astype(np.int32)
    return Pool(steps, None, lengths, np.cumsum(lengths, dtype=np.int32) - lengths)


def chunks(array: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """A few rows at a time, after the number of the first, since it may be larger than memory."""
    rows = max(_VALUES_PER_CHUNK // max(math.prod(array.shape[1:]), 1), 1)
    return ((start, array[start : start + rows]) for start in range(0, len(array), rows))


def row_keys(array: np.ndarray) -> np.ndarray:
    """64 bits for each row, equal for rows that are equal in single precision."""

    def of(chunk: np.ndarray) -> np.ndarray:
        # Zero has two spellings in bits.
        bits = (chunk.astype(np.float32, order="C") + 0).view(np.uint32).reshape(len(chunk), -1)
        return _mixed(bits + _places(np.arange(bits.shape[1]))).sum(1)

    return np.concatenate([of(chunk) for _, chunk in chunks(array)])


def sequence_keys(pool: Pool) -> np.ndarray:
    """Equal for sequences that a model cannot tell apart, whichever way they are held."""
    if pool.lengths is None:
        own = (Pool(chunk) for _, chunk in chunks(pool.xs))
        flat = (ragged(p.xs.reshape(-1, *p.xs.shape[2:]), p.all_lengths()) for p in own)
        return np.concatenate(list(map(sequence_keys, flat)))
    time = np.arange(len(pool.xs)) - np.repeat(pool.starts, pool.lengths)
    return np.add.reduceat(_mixed(row_keys(pool.xs) + _places(time)), pool.starts)


def _places(numbers: np.ndarray) -> np.ndarray:
    return (numbers.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)


def _mixed(bits: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)
