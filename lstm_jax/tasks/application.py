"""What a task is asked about a trained model, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Protocol, Self, Union

import numpy as np
from annotated_types import Gt, Le, Lt
from jaxtyping import Array

from lstm_jax.core.types import State
from lstm_jax.tasks.exhibits import Picture

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Net = Callable[..., tuple[State, Array]]
"""A model's `apply`, with its weights given, and its `carries_state`. A decoder has `beam_search`
and `sample` too."""
Content = Union["pd.DataFrame", "Figure", Picture, bytes, str]
Share = Annotated[float, Gt(0), Lt(1)]
Beam = Annotated[int, Gt(0), Le(64)]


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
    """What a trained model adds to its run folder, to `result.json` and to `fitted`.

    Attributes:
        files: By name with no suffix: a DataFrame, a matplotlib figure, text or bytes.
        metrics, baseline: Further test scores of the model, and of the trivial predictor.
    """

    files: Mapping[str, Content]
    metrics: Mapping[str, float] = {}
    baseline: Mapping[str, float] = {}
    fitted: Mapping[str, Any] = {}
    evidence: Evidence | None = None
    notes: Sequence[str] = ()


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
    """What `lstm-jax predict` writes. If it is `kept`, the run gets a copy of what is printed."""

    content: "pd.DataFrame | bytes | str"
    picture: "Picture | Figure | None" = None
    notes: Sequence[str] = ()
    kept: bool = False


def finite(predictions: np.ndarray) -> np.ndarray:
    """Lets no NaN pass for a prediction."""
    if not np.isfinite(predictions).all():
        raise ValueError("the model's predictions are not finite; check the data for huge values")
    return predictions


def confusion(actual: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts, by actual and then predicted class."""
    return np.bincount(actual * classes + predicted, minlength=classes**2).reshape(classes, classes)


def side_by_side(columns: Sequence[tuple[str, Any]]) -> "pd.DataFrame":
    """A table in which a user's column name may repeat one of ours."""
    import pandas as pd

    table = pd.DataFrame(dict(enumerate(values for _, values in columns)))
    return table.set_axis([name for name, _ in columns], axis=1)


def significant(table: "pd.DataFrame") -> "pd.DataFrame":
    """With five digits of each score."""
    floats = table.select_dtypes("float")
    return table.assign(**floats.map(lambda score: float(f"{score:.5g}")))
