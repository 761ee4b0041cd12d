"""What the inputs and targets are: found once, and required of all that come later."""

import dataclasses
import math
import warnings
from typing import Any

import numpy as np

from lstm_jax.core.types import Shape
from lstm_jax.tasks.arrays import losses
from lstm_jax.tasks.arrays.pools import Pool, chunks
from lstm_jax.tasks.arrays.reading import NUMBERS, require
from lstm_jax.tasks.task import Batch

# Past this, whole numbers are more likely measurements or identifiers than tokens or classes.
_MOST_GUESSED = 2**18


@dataclasses.dataclass(frozen=True)
class Form:
    """The shapes are those of one step, one target and its prediction.

    Attributes:
        labels: The classes, in the order of their logits, if the targets are classes.
    """

    features: Shape
    vocabulary: int | None
    per_step: bool
    target: Shape
    prediction: Shape
    labels: tuple[Any, ...] | range | None

    @property
    def output_size(self) -> int:
        """The channels of a frame that is predicted from frames, or else all the values."""
        frames = len(self.prediction) > 1 and self.prediction[:-1] == self.features[:-1]
        return self.prediction[-1] if frames else math.prod(self.prediction)

    def shaped(self, outputs: Any) -> Any:
        """A model's outputs for a batch, as predictions."""
        leading, own = outputs.shape[: 1 + self.per_step], outputs.shape[1 + self.per_step :]
        if math.prod(own) != math.prod(self.prediction):
            raise ValueError(f"each prediction must have the shape {self.prediction}; got {own}")
        return outputs.reshape(*leading, *self.prediction)

    def cast(self, pair: Any) -> Any:
        """A pool or a batch, in the types that a model reads."""
        types = (np.int32 if whole else np.float32 for whole in (self.vocabulary, self.labels))
        own = (
            a if a is None else a.astype(t, copy=False) for a, t in zip(pair, types, strict=False)
        )
        return type(pair)(*own, *pair[2:])

    def batch(self, pool: Pool, items: np.ndarray, counts: np.ndarray, width: int) -> Batch:
        """On the host."""
        return self.cast(pool.batch(np, items, counts, width, self.per_step))

    def fitted(self, pool: Pool, of: str = "") -> Pool:
        """The pool with these shapes and with numbered labels. Raises `ValueError` if it cannot."""
        xs, shape = pool.xs, pool.xs.shape[pool.step_axes :]
        if not shape and self.features == (1,):
            xs = xs[..., None]
        elif shape != self.features:
            raise ValueError(
                f"each step of xs{of} must have the shape {self.features}; got {shape}"
            )
        if self.vocabulary:
            _require_whole(pool, xs, True, self.vocabulary, f"xs{of}", "token", "vocabulary_size")
        return pool._replace(xs=xs, ys=None if pool.ys is None else self._targets(pool, f"ys{of}"))

    def _targets(self, pool: Pool, name: str) -> np.ndarray:
        ys, shape = pool.ys, _target_shape(pool, self.per_step)
        if self.labels and shape == (1,):
            ys = ys[..., 0]
        elif shape != self.target:
            raise ValueError(
                f"each target of {name} must have the shape {self.target}; got {shape}"
            )
        if isinstance(self.labels, tuple):
            known = np.array(self.labels)
            message = name + " has the label {value} in sequence {sequence}, which ys lacks"
            require(pool, ys, self.per_step, lambda chunk: np.isin(chunk, known), message)
            return ys if ys.dtype == bool else np.searchsorted(known, ys)
        if ys.dtype.kind not in NUMBERS:
            raise ValueError(f"{name} must hold numbers; got text")
        if self.labels:
            _require_whole(pool, ys, self.per_step, len(self.labels), name, "label", "classes")
        return ys


def form_of(
    pools: list[Pool],
    per_step: bool,
    loss: str | losses.Loss,
    vocabulary: int | None,
    classes: int | None,
    width: int | None,
    whole: bool,
) -> Form:
    """The first of the `pools` decides the shapes and types, and all of them the counts.

    If it is the `whole` of the training data, it alone decides the names of the classes.
    """
    pool = pools[0]
    features, target = pool.xs.shape[pool.step_axes :], _target_shape(pool, per_step)
    if vocabulary and features:
        raise ValueError(
            f"vocabulary_size is for tokens, but each step of xs has the shape {features}"
        )
    if not vocabulary and not features and pool.xs.dtype.kind in "iu":
        vocabulary = _count([own.xs for own in pools], "xs", "vocabulary_size")
    features = features or (() if vocabulary else (1,))
    labels = _labels(pools, target, loss, classes, width, whole)
    if labels is None:
        prediction = target
        if callable(loss):
            prediction = losses.prediction_shape(loss, target, np.float32, width)
        return Form(features, vocabulary, per_step, target, prediction, None)
    if target not in ((), (1,)):
        raise ValueError(
            f"classes need one label for each sequence or step, but each target of ys has the "
            f"shape {target}. Labels for each step must have the lengths of xs; for one-hot "
            "vectors, pass ys.argmax(-1)"
        )
    if len(labels) < 2 and (isinstance(labels, tuple) or pool.ys.min() == 0):
        raise ValueError(f"ys needs two classes or more; it has only {labels[0]!r}")
    if callable(loss):
        losses.prediction_shape(loss, (), np.int32, len(labels))
    return Form(features, vocabulary, per_step, (), (len(labels),), labels)


def check_guess(pool: Pool, form: Form) -> None:
    """Of whether the targets are for each step or for each sequence, where shapes leave a doubt."""
    ys, time = pool.ys, pool.all_lengths().max()
    if not form.per_step and ys.ndim > 2 and form.target[:-1] != form.features[:-1]:
        raise ValueError(
            f"ys of shape {ys.shape} has {ys.shape[1]} steps, which is not the length of each "
            "sequence of xs; if each is one target for its whole sequence, pass per_step=False"
        )
    if pool.lengths is None:
        rows = ys[:256]
        one_hot = ys.ndim == 2 and rows.min() >= 0 and (rows.sum(1) == 1).all()
        unsure = form.per_step and ys.ndim == 2 and (not form.labels or one_hot)
    else:
        unsure = not form.per_step and time > 1 and ys.shape[1:2] == (time,)
    if unsure:
        warnings.warn(
            f"ys of shape {ys.shape} is taken as a target for each "
            f"{'step' if form.per_step else 'sequence'}, but could be one for each "
            f"{'sequence' if form.per_step else 'step'}; say which with per_step=True or False",
            stacklevel=6,
        )


def _labels(
    pools: list[Pool], target: Shape, loss: Any, classes: int | None, width: int | None, whole: bool
) -> tuple[Any, ...] | range | None:
    ys = pools[0].ys
    text = ys.dtype.kind not in NUMBERS
    if loss == "mse":
        if text or classes:
            raise ValueError('labels and classes need loss="cross_entropy", or a loss of your own')
        return None
    if text:
        named = (own.ys for own in pools[: 1 if whole else None] if own.ys.dtype.kind in "US")
        return tuple(np.unique(np.concatenate([own.ravel() for own in named])).tolist())
    if classes:
        return range(classes)
    if callable(loss):
        counts = ys.dtype.kind == "f" or target or width == 1
        if counts or not losses.takes_logits(loss, max(min(int(ys.max()) + 1, 1000), 2)):
            return None
    if ys.dtype == bool:
        return False, True
    if ys.dtype.kind == "f":
        message = "ys has {value}, but labels are whole numbers; to predict numbers, use mse"
        require(pools[0], ys, False, lambda chunk: chunk % 1 == 0, message)
    return range(width or _count([own.ys for own in pools], "ys", "classes"))


def _count(arrays: list[np.ndarray], name: str, setting: str) -> int:
    numbers = (array for array in arrays if array.dtype.kind in NUMBERS)
    largest = max(int(chunk.max()) for array in numbers for _, chunk in chunks(array))
    if largest >= _MOST_GUESSED:
        raise ValueError(
            f"{name} has the whole number {largest:,}; pass measurements as floats, or else "
            f"number them from 0, or pass {setting}={largest + 1}"
        )
    return max(largest + 1, 1)


def _target_shape(pool: Pool, per_step: bool) -> Shape:
    return pool.ys.shape[pool.step_axes if per_step else 1 :]


def _require_whole(
    pool: Pool, values: np.ndarray, per_step: bool, count: int, name: str, what: str, setting: str
) -> None:
    found = name + " has {value} in sequence {sequence}, but a " + what
    hint = "; pass measurements as floats" * (what == "token")
    message = f"{found} is a whole number from 0 up{hint}"
    require(pool, values, per_step, lambda chunk: (chunk >= 0) & (chunk % 1 == 0), message)
    message = f"{found} must be below {count}; {setting}= sets that"
    require(pool, values, per_step, lambda chunk: chunk < count, message)
