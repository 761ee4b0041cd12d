"""Handwritten digits, read one pixel at a time."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Free
from lstm_jax.data.mnist import read_mnist
from lstm_jax.tasks.batching import in_batches
from lstm_jax.tasks.scores import label_scores
from lstm_jax.tasks.splits import fixed_order
from lstm_jax.tasks.task import TASKS, Batch, Goal, HeldOut, Scores, Split, Task

_VALIDATION_PARTS = 12
_HELD_OUT_ROWS = 250
# Of the ink in the training images, on a scale from 0 to 255.
_MEAN, _DEVIATION = 33.3, 78.6


@TASKS.register("mnist")
class MNIST(Task):
    """Name a handwritten digit after reading its pixels one by one (Le, Jaitly and Hinton 2015).

    The last twelfth of the training images is the validation split.

    Attributes:
        path: The folder of the four gzipped files, from the working directory or else under
            `$LSTM_JAX_DATA`.
        permuted: Whether the pixels come in one fixed random order, the same for every seed.
    """

    path: Free[str] = "mnist"
    permuted: bool = False

    objective = "cross_entropy"
    outputs = "last"
    output_size = 10
    goal = Goal("accuracy", maximize=True)

    def load(self) -> Self:
        train, test = read_mnist("train", self.path), read_mnist("test", self.path)
        held_out = len(train.labels) // _VALIDATION_PARTS
        if not (held_out and len(test.labels)) or train.images.shape[1:] != test.images.shape[1:]:
            raise ValueError(
                f"{self.path} must hold at least {_VALIDATION_PARTS} training images and a test "
                f"image, all of one size; got {train.images.shape} and {test.images.shape}"
            )
        pixels = train.images[0].size
        order = fixed_order(pixels) if self.permuted else np.arange(pixels)

        def sequences(images: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
            return {"pixels": images.reshape(len(images), -1)[:, order], "labels": labels}

        data = {
            "training": sequences(*(part[:-held_out] for part in train)),
            "validation": sequences(*(part[-held_out:] for part in train)),
            "test": sequences(*test),
        }
        return dataclasses.replace(self, data=data)

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        count = len(self.data["training"]["labels"])
        return self._batch("training", jax.random.randint(key, (batch_size,), 0, count))

    def held_out(self, split: Split) -> HeldOut:
        count = len(self.data[split]["labels"])
        return in_batches(count, _HELD_OUT_ROWS, lambda rows: self._batch(split, rows))

    def score(self, predictions: Array, batch: Batch) -> Scores:
        return label_scores(predictions, batch.targets, batch.scored)

    def baseline(self) -> dict[str, float]:
        """The digits' frequencies in the training split, with one added to every count."""
        counts = np.bincount(self.data["training"]["labels"], minlength=10) + 1
        labels = self.data["test"]["labels"]
        return {
            "cross_entropy": float(-np.log(counts / counts.sum())[labels].mean()),
            "accuracy": float(np.mean(labels == counts.argmax())),
        }

    def _batch(self, split: str, rows: Array) -> Batch:
        pixels, labels = (
            jnp.asarray(self.data[split][name])[rows] for name in ("pixels", "labels")
        )
        return Batch((pixels[..., None] - _MEAN) / _DEVIATION, labels.astype(jnp.int32))
