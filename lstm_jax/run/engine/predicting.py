"""A trained model over any number of sequences, in bounded memory and with few compilations."""

import collections
import math
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from lstm_jax.core.types import Backend, Params, Shape
from lstm_jax.models import Model
from lstm_jax.run.errors import RunError
from lstm_jax.run.store.frames import is_frame
from lstm_jax.tasks import Task

_MAX_ROWS = 256
_MIN_ROWS = 8
_MAX_STEPS = 2**16
_MAX_VALUES = 2**24
_SHORTEST = 16


class Predictor:
    """Sequences of unequal length are grouped by the power of two that they fit in."""

    def __init__(self, model: Any, task: Task, feature_shape: Shape, backend: Backend) -> None:
        if not isinstance(model, Model):
            raise RunError("an encoder-decoder writes by run.model.beam_search, or by lj.predict")
        self._shape, self._vocabulary = tuple(feature_shape), task.vocabulary
        self._scaled = task.fits
        self._by_step = task.outputs == "all"
        self._pads_freely = model.ignores_padding

        def forward(params: Params, xs: Any, lengths: Any) -> Any:
            ys = model.apply(params, xs, None, lengths, outputs=task.outputs, backend=backend)[1]
            return task.as_predictions(ys)

        self._forward = jax.jit(forward)

    def __call__(self, params: Params, xs: Any, lengths: Any) -> np.ndarray | list[np.ndarray]:
        """See `Run.predict`."""
        # A table is in its own units, and such a model reads scaled ones.
        unscaled = is_frame(xs) and self._scaled
        if unscaled or isinstance(xs, str | Mapping) or not hasattr(xs, "__len__"):
            raise RunError(
                f"predict takes an array or a list of sequences; got {type(xs).__name__}. For a "
                "table or a file, call lj.predict(run, ...)"
            )
        listed = isinstance(xs, list | tuple) or getattr(xs, "dtype", None) == np.dtype(object)
        xs = [np.asarray(x) for x in xs] if listed else np.asarray(xs)
        lengths = self._lengths(xs, lengths)
        outputs: list[Any] = [None] * len(xs)
        for indices, rows, time in self._batches(lengths, None if listed else len(xs[0])):
            own = np.resize(lengths[indices], rows).astype(np.int32)
            padded = np.resize(self._padded(xs, indices, own, time), (rows, time, *self._shape))
            ys = np.asarray(self._forward(params, padded, None if (own == time).all() else own))
            for index, y in zip(indices, ys, strict=False):
                outputs[index] = y[: lengths[index]].copy() if listed and self._by_step else y
        return outputs if listed and self._by_step else np.stack(outputs)

    def _lengths(self, xs: Any, given: Any) -> np.ndarray:
        """Checked, as are the shapes."""
        if not len(xs):
            raise RunError("predict was given no sequences")
        listed = isinstance(xs, list)
        allowed = (self._shape, ()) if self._shape == (1,) else (self._shape,)
        for index, x in enumerate(xs if listed else xs[:1]):
            if not np.ndim(x) or x.shape[1:] not in allowed or not len(x):
                expected = ", ".join(map(str, ("time", *self._shape)))
                raise RunError(
                    f"expected sequences of shape ({expected}), with at least one step; sequence "
                    f"{index} has {x.shape}. A single sequence goes in a list"
                )
        whole = np.array([len(x) for x in xs]) if listed else np.full(len(xs), xs.shape[1])
        if given is None:
            return whole
        given = np.asarray(given)
        fits = given.shape == whole.shape and given.dtype.kind in "iu"
        if not (fits and ((given > 0) & (given <= whole)).all()):
            raise RunError(f"lengths must be {len(xs)} integers, each from 1 to its row's length")
        return given

    def _batches(self, lengths: np.ndarray, time: int | None) -> Iterator[tuple[Any, int, int]]:
        """The indices of each, and the rows and steps that it is filled up to."""
        groups = collections.defaultdict(list)
        longest = math.inf if self._pads_freely else int(lengths.max())
        for index, length in enumerate(lengths.tolist()):
            groups[time or int(min(max(_rounded_up(length), _SHORTEST), longest))].append(index)
        for steps, indices in groups.items():
            most = min(_MAX_STEPS, _MAX_VALUES // math.prod(self._shape)) // steps
            rows = max(min(most, _MAX_ROWS, max(_rounded_up(len(indices)), _MIN_ROWS)), 1)
            for start in range(0, len(indices), rows):
                yield indices[start : start + rows], rows, steps

    def _padded(self, xs: Any, indices: list[int], lengths: np.ndarray, time: int) -> np.ndarray:
        tokens = self._vocabulary
        padded = np.zeros((len(indices), time, *self._shape), np.int32 if tokens else np.float32)
        for row, index, length in zip(padded, indices, lengths, strict=False):
            x = xs[index][:length].reshape(length, *self._shape)
            if tokens and (x.dtype.kind not in "iu" or x.min() < 0 or x.max() >= tokens):
                raise RunError(f"sequence {index} must have integer tokens from 0 to {tokens - 1}")
            if x.dtype.kind in "USOc":
                raise RunError(f"sequence {index} must have real numbers; got {x.dtype}")
            row[:length] = x
            if not np.isfinite(row).all():
                raise RunError(f"sequence {index} has a value that is NaN or infinite")
        return padded


def _rounded_up(number: int) -> int:
    return 1 << (number - 1).bit_length()
