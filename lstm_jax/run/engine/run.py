"""What `fit` and `train` return."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from lstm_jax.core.types import Backend, Params, Shape
from lstm_jax.models.precision import Precision, narrowed
from lstm_jax.run.engine.predicting import Predictor
from lstm_jax.run.store.documents import Tree
from lstm_jax.run.store.folder import Result, Row
from lstm_jax.tasks import Task


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """A finished run. Like a `Sweep`, it unpacks as its folder and its result.

    Attributes:
        folder: Where it is kept, if anywhere.
        result: The content of `result.json`.
        history: The lines of `metrics.jsonl`, one for each validation.
        model: With any head and embedding that it was given.
        params: The weights with the best validation score.
        feature_shape: The shape of one input step.
        tree: Its config or, for a run of objects, their descriptions.
    """

    folder: Path | None
    result: Result
    history: list[Row] = dataclasses.field(repr=False)
    model: Any = dataclasses.field(repr=False)
    params: Params = dataclasses.field(repr=False)
    task: Task = dataclasses.field(repr=False)
    feature_shape: Shape = dataclasses.field(repr=False)
    backend: Backend = dataclasses.field(repr=False)
    dtype: Precision = dataclasses.field(repr=False)
    tree: Tree = dataclasses.field(repr=False)

    def predict(self, xs: Any, lengths: ArrayLike | None = None) -> np.ndarray | list[np.ndarray]:
        """The model's outputs, which for classes are logits, a few sequences at a time.

        Args:
            xs: Sequences as the model was trained on them: an array `(sequences, time, ...)`,
                which may be memory-mapped, or a list of any lengths. For a table or a file in its
                own units, see `lj.predict`.
            lengths: The valid steps of each row of an array.

        Returns:
            An output for each sequence, or for each step if the task has those. Steps of a list
            come as a list.
        """
        return self._predictor(narrowed(self.params, self.dtype), xs, lengths)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.folder, self.result))

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.model, self.task, self.feature_shape, self.backend)
