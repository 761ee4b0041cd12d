"""Tasks on a user's own data, which also present their results and apply to new files."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from annotated_types import Gt, Le, Lt
from jaxtyping import Array

from lstm_jax.core.service import Service
from lstm_jax.core.types import Free, State
from lstm_jax.data.table import Reading
from lstm_jax.tasks.exhibits import Picture
from lstm_jax.tasks.task import Task

Net = Callable[..., tuple[State, Array]]
"""A model's `apply`, with its weights given."""
Content = pd.DataFrame | Picture | bytes | str
Share = Annotated[float, Gt(0), Lt(1)]
Beam = Annotated[int, Gt(0), Le(64)]

_ON_HOST = {"config": False, "pytree": False}


class Evidence(Protocol):
    """What a report was made from, if its task can have folds."""

    @property
    def is_fold(self) -> bool:
        """Whether the run is itself one of its task's folds."""

    @property
    def tested(self) -> str:
        """Which rows it is of, in words."""

    def pooled(self, folds: Sequence[Self]) -> "Report":
        """Of the test rows of all the folds."""


class Report(NamedTuple):
    """What a trained model adds to its run folder, to `result.json` and to `fitted`."""

    files: Mapping[str, Content]
    metrics: Mapping[str, float] = {}
    baseline: Mapping[str, float] = {}
    fitted: Mapping[str, Any] = {}
    evidence: Evidence | None = None
    notes: Sequence[str] = ()

    def beside(self, other: "Report") -> "Report":
        """The `other`, with these scores, fitted values and notes too."""
        return other._replace(
            metrics={**other.metrics, **self.metrics},
            fitted={**other.fitted, **self.fitted},
            notes=[*other.notes, *self.notes],
        )


class Request(NamedTuple):
    """The arguments of `lstm-jax predict`. With no `file`, it is the one trained on.

    Unless `pictured`, no picture will be drawn, and a task may spare itself the work.
    """

    file: Path | None = None
    length: int | None = None
    temperature: float = 0.8
    seed: int = 0
    prompt: str = ""
    beam: int | None = None
    sample: bool = False
    align: str | None = None
    episodes: int | None = None
    pictured: bool = False


class Answer(NamedTuple):
    """What `lstm-jax predict` writes."""

    content: pd.DataFrame | bytes | str
    picture: Picture | None = None
    notes: Sequence[str] = ()


class Illustrated(Task):
    """A task that has a plot of its own in a run's folder."""

    @abc.abstractmethod
    def picture(self, net: Net) -> Picture:
        """Of a trained model on the test split."""


class Application(Task):
    """A task on a user's file, which also reports its results and applies to new files.

    Of the attributes below, only `read` is there in traced code.

    Attributes:
        read: What a file cannot say about itself, such as its encoding.
        fitted: Scalers and vocabularies, as JSON. A run saves them, and `load` keeps any it has.
        source: What `load` read, in the file's own terms.
        notes: What the user should know of how it was read.
        format_1: Whether to split as a run folder of that format did, which its weights rest on.
        suffix: That of the file which `apply` makes.
        options: Which of `length`, `prompt`, `beam`, `sample` and `align` its `apply` reads.
        rereads: Whether its `apply`, given no file, reads the one that was trained on.
    """

    read: Free[Reading] = dataclasses.field(default_factory=Reading, kw_only=True)
    fitted: dict[str, Any] = dataclasses.field(
        default_factory=dict, kw_only=True, repr=False, compare=False, metadata=_ON_HOST
    )
    source: Any = dataclasses.field(
        default=None, kw_only=True, repr=False, compare=False, metadata=_ON_HOST
    )
    notes: Sequence[str] = dataclasses.field(
        default=(), kw_only=True, repr=False, compare=False, metadata=_ON_HOST
    )
    format_1: bool = dataclasses.field(default=False, kw_only=True, repr=False, metadata=_ON_HOST)
    suffix: ClassVar[str] = ".csv"
    options: ClassVar[tuple[str, ...]] = ()
    rereads: ClassVar[bool] = True

    @abc.abstractmethod
    def report(self, net: Net) -> Report:
        """On the test split. The task is loaded."""

    @abc.abstractmethod
    def apply(self, net: Net, request: Request) -> Answer:
        """On new data. The task has `fitted`, and is not loaded."""

    def repeated_share(self, batch_size: int, steps: int) -> float:
        """None of its own: `load` keeps equal examples in one split, or cuts in time."""
        return self.seen_before

    def service(self) -> Service | None:
        """What an export does around the network, from `fitted`. By default, nothing."""
        return None


def finite(predictions: np.ndarray) -> np.ndarray:
    """Lets no NaN pass for a prediction."""
    if not np.isfinite(predictions).all():
        raise ValueError("the model's predictions are not finite; check the data for huge values")
    return predictions


def confusion(actual: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts, by actual and then predicted class."""
    return np.bincount(actual * classes + predicted, minlength=classes**2).reshape(classes, classes)


def side_by_side(columns: Sequence[tuple[str, Any]]) -> pd.DataFrame:
    """A table in which a user's column name may repeat one of ours."""
    table = pd.DataFrame(dict(enumerate(values for _, values in columns)))
    return table.set_axis([name for name, _ in columns], axis=1)


def significant(table: pd.DataFrame) -> pd.DataFrame:
    """With five digits of each score."""
    floats = table.select_dtypes("float")
    return table.assign(**floats.map(lambda score: float(f"{score:.5g}")))
