"""Sequences stored end to end, and padded only when a batch is gathered."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array


class Gathered(NamedTuple):
    """Rows padded with zeros. `parts` tells which of a row's sequences each step is from."""

    steps: Array
    lengths: Array
    parts: Array


class Ragged(NamedTuple):
    """After the last sequence stands an empty one, whose number is −1."""

    steps: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, sequences: Sequence[Any], dtype: type) -> Self:
        """From arrays or lists."""
        lengths = np.array([*map(len, sequences), 0], np.int32)
        arrays: list[np.ndarray] = [np.asarray(sequence, dtype) for sequence in sequences]
        # A step to spare, so that there is one to gather even if all sequences are empty.
        steps = np.concatenate([*arrays, np.zeros((1, *arrays[0].shape[1:]), dtype)])
        return cls(steps, np.cumsum(lengths, dtype=np.int32) - lengths, lengths)

    def steps_of(self, numbers: np.ndarray) -> np.ndarray:
        """Those of the sequences that are among the `numbers`, each once."""
        return self.steps[:-1][np.isin(np.arange(len(self.lengths)), numbers).repeat(self.lengths)]

    def gather(self, numbers: Array, width: int) -> Gathered:
        """Row i has the sequences `numbers[i]`, one after the other."""
        steps, starts, lengths = map(jnp.asarray, self)
        places, ends = jnp.arange(width), lengths[numbers].cumsum(1)
        parts = (places[:, None] >= ends[:, None, :-1]).sum(2)
        offsets = jnp.take_along_axis(starts[numbers] + lengths[numbers] - ends, parts, 1)
        rows, valid = steps.at[offsets + places].get(mode="clip"), places < ends[:, -1:]
        valid = jnp.expand_dims(valid, range(2, rows.ndim))
        return Gathered(jnp.where(valid, rows, 0), ends[:, -1], parts)
