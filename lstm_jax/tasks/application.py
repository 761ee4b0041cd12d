"""Tasks on a user's own data, which also present their results and apply to new files."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from annotated_types import Gt, Le, Lt
from jaxtyping import Array

from lstm_jax.core.service import Service
from lstm_jax.core.types import State
from lstm_jax.data.table import Reading
from lstm_jax.tasks.exhibits import Picture
from lstm_jax.tasks.task import Batch, HeldOut, Scores, Task

Net = Callable[..., tuple[State, Array]]
"""A model's `apply`, with its weights given."""
Content = pd.DataFrame | Picture | bytes | str
Share = Annotated[float, Gt(0), Lt(1)]
Beam = Annotated[int, Gt(0), Le(64)]

_ON_HOST = {"config": False, "pytree": False}


class Report(NamedTuple):
    """What a trained model adds to its run folder, to `result.json` and to `fitted`."""

    files: Mapping[str, Content]
    metrics: Mapping[str, float] = {}
    baseline: Mapping[str, float] = {}
    fitted: Mapping[str, Any] = {}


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
    """Of the attributes below, only `read` is there in traced code.

    Attributes:
        fitted: Scalers and vocabularies, as JSON. A run saves them, and `load` keeps any it has.
        source: What `load` read, in the file's own terms.
        notes: What the user should know of how it was read.
        suffix: That of the file which `apply` makes.
        options: Which of `length`, `prompt`, `beam`, `sample` and `align` its `apply` reads.
    """

    read: Reading = dataclasses.field(default_factory=Reading, kw_only=True)
    fitted: dict[str, Any] = dataclasses.field(
        default_factory=dict, kw_only=True, repr=False, compare=False, metadata=_ON_HOST
    )
    source: Any = dataclasses.field(
        default=None, kw_only=True, repr=False, compare=False, metadata=_ON_HOST
    )
    notes: Sequence[str] = dataclasses.field(
        default=(), kw_only=True, repr=False, compare=False, metadata=_ON_HOST
    )
    suffix: ClassVar[str] = ".csv"
    options: ClassVar[tuple[str, ...]] = ()

    @abc.abstractmethod
    def report(self, net: Net) -> Report:
        """On the test split. The task is loaded."""

    @abc.abstractmethod
    def apply(self, net: Net, request: Request) -> Answer:
        """On new data. The task has `fitted`, and is not loaded."""

    def service(self) -> Service | None:
        """What an export does around the network, from `fitted`. By default, nothing."""
        return None


def in_batches(count: int, most_rows: int, batch: Callable[[Array], Batch]) -> HeldOut:
    """Items 0 to `count`, each scored once. `batch` takes their numbers, and sets `scored`."""
    rows = min(count, most_rows)

    def nth(index: Array) -> Batch:
        items = index * rows + jnp.arange(rows)
        made = batch(items % count)
        assert made.scored is not None
        return made._replace(scored=(made.scored.T & (items < count)).T)

    return HeldOut(-(-count // rows), nth)


def mapped(function: Callable[[Any, Array], Any], data: Any, items: np.ndarray, rows: int) -> Any:
    """`function(data, items)`, computed so many rows at a time and gathered on the host."""
    compiled, data, rows = jax.jit(function), jax.device_put(data), min(rows, len(items))

    def parts() -> Iterator[Any]:
        for start in range(0, len(items), rows):
            yield jax.device_get(compiled(data, np.resize(items[start : start + rows], rows)))

    return jax.tree.map(lambda *part: np.concatenate(part)[: len(items)], *parts())


def mean_scores(parts: Sequence[HeldOut], score: Callable[[Batch], Scores]) -> dict[str, float]:
    """Over a whole split, weighted as a model's scores are. Empty if nothing is scored."""

    def weighted(held_out: HeldOut, index: Array) -> tuple[Scores, Array]:
        batch = held_out.batch(index)
        assert batch.scored is not None
        return score(batch), batch.scored.sum()

    each = (jax.lax.map(functools.partial(weighted, p), jnp.arange(p.batches)) for p in parts)
    scores, weights = jax.tree.map(lambda *values: np.concatenate(values), *each)
    if not weights.any():
        return {}
    return {name: float(np.average(values, weights=weights)) for name, values in scores.items()}


def finite(predictions: np.ndarray) -> np.ndarray:
    """Lets no NaN pass for a prediction."""
    if not np.isfinite(predictions).all():
        raise ValueError("the model's predictions are not finite; check the data for huge values")
    return predictions


def split_in_order(count: int, validation: float, test: float, items: str) -> dict[str, np.ndarray]:
    """The numbers of the items in each split, of which the test split has the last."""
    tested, validated = (max(round(share * count), 1) for share in (test, validation))
    if count <= tested + validated:
        raise ValueError(f"too few {items} for training, validation and test: there are {count}")
    parts = np.split(np.arange(count, dtype=np.int32), [-tested - validated, -tested])
    return dict(zip(("training", "validation", "test"), parts, strict=True))


def split_at_random(
    keys: Sequence[Hashable], validation: float, test: float, count: int, items: str
) -> dict[str, np.ndarray]:
    """The numbers of the items in each split, alike for every seed. Equal keys stay together.

    If `count` is more than there are keys, the further items are the test split.
    """
    groups, distinct = pd.factorize(np.array(keys, object))
    order = np.random.RandomState(0).permutation(len(distinct))  # This generator never changes.
    parts = split_in_order(len(order), validation, test * (count == len(keys)), items)
    rows = {split: np.flatnonzero(np.isin(order[groups], part)) for split, part in parts.items()}
    if count > len(keys):
        rows["training"] = np.union1d(rows["training"], rows["test"])
        rows["test"] = np.arange(len(keys), count)
    return rows


def confusion(actual: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts, by actual and then predicted class."""
    return np.bincount(actual * classes + predicted, minlength=classes**2).reshape(classes, classes)


def side_by_side(columns: Sequence[tuple[str, Any]]) -> pd.DataFrame:
    """A table in which a user's column name may repeat one of ours."""
    table = pd.DataFrame(dict(enumerate(values for _, values in columns)))
    return table.set_axis([name for name, _ in columns], axis=1)
