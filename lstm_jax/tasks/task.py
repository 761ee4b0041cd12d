"""The task protocol, and the registry of tasks."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.registry import Registry
from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Outputs
from lstm_jax.tasks.repeats import drawn_share

Split = Literal["validation", "test"]
Scores = dict[str, Array]
_Score = TypeVar("_Score", bound=Callable[..., Scores])

_HELD_OUT_ROWS = 64
_HELD_OUT_BATCHES = {"validation": 8, "test": 32}
# A training key is folded from a step, which is below 2**31, so it is never one of these.
_HELD_OUT_STEPS = {"validation": 2**31, "test": 2**31 + 2**30}


class Batch(NamedTuple):
    """Sequences with their targets. Every array starts with the batch axis."""

    inputs: Array
    """`(batch, time, *features)`, or integer tokens `(batch, time)`."""
    targets: Any
    """Whatever the task's `score` compares the predictions with."""
    scored: Array | None = None
    """Which targets count; all by default."""
    lengths: Array | None = None
    """The number of valid steps in each row."""
    reset: Array | None = None
    """Where the model returns to its initial state, `(batch, time)`."""
    steps: Array | None = None
    """The only steps to predict at, `(batch, count)`. Not for rows with `lengths`."""


class Goal(NamedTuple):
    """The score by which weights are selected, and the value at which the task is solved.

    Attributes:
        metric: One of the names that `Task.score` returns.
        maximize: Whether higher is better.
        solved: If set, a score this good or better solves the task.
    """

    metric: str
    maximize: bool = False
    solved: float | None = None


class HeldOut(NamedTuple):
    """A split that is never trained on, made one batch at a time so that it need not fit."""

    batches: int
    batch: Callable[[Array], Batch]
    """From an index, which is traced, to that batch."""
    rows: int | None = None
    """How many there are in all, if the last batch is filled up with some that are not `scored`."""


def batchwise(score: _Score) -> _Score:
    """Marks a task's `score` as giving only means, each over `Task.score_weight` values.

    A split is then scored one batch at a time, so that its predictions need not fit in memory.
    The mark is on the method, and so a subclass that adds a score of its own does not inherit it.
    """
    score.batchwise = True  # type: ignore[attr-defined]
    return score


def held_out_key(split: Split, index: Array) -> PRNGKeyArray:
    """A key that neither training nor the other split uses."""
    step = jnp.uint32(_HELD_OUT_STEPS[split]) + jnp.uint32(index)
    return jax.random.fold_in(jax.random.key(0), step)


class Task(Settings, abc.ABC):
    """Sequences to learn from, and how to score predictions for them.

    Subclass it with annotated fields, and write `output_size`, `sample` and `score`.

    Attributes:
        data: The arrays that `load` read. They are no part of a config.
        seen_before: The share of the test's rows that the starting weights were trained on.
        objective: The name of the score that training minimises.
        outputs: Whether predictions are made at "all" steps or only at the "last".
        continues: Whether each row of a batch continues that row of the batch before. The state
            is then carried over and the gradient is not, which is truncated BPTT.
        predicts_inputs: Whether later inputs hold the answers, so that a model must be causal.
        reads_tables: Whether its files may be Parquet tables, and so DataFrames.
    """

    data: dict[str, Any] = dataclasses.field(
        default_factory=dict, kw_only=True, repr=False, compare=False, metadata={"config": False}
    )
    seen_before: float = dataclasses.field(
        default=0.0,
        kw_only=True,
        repr=False,
        compare=False,
        metadata={"config": False, "pytree": False},
    )
    objective: ClassVar[str] = "loss"
    outputs: ClassVar[Outputs] = "all"
    continues: ClassVar[bool] = False
    predicts_inputs: ClassVar[bool] = False
    reads_tables: ClassVar[bool] = False

    @property
    @abc.abstractmethod
    def output_size(self) -> int:
        """The width of one prediction."""

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        """The training batch of `step`, counted from 0. Pure, and traced once."""

    @abc.abstractmethod
    def score(self, predictions: Array, batch: Batch) -> Scores:
        """Named scalars, the `objective` among them. A held-out split comes as a single batch."""

    def score_weight(self, batch: Batch, name: str) -> Array | int:
        """How many values of `batch` the `batchwise` score `name` is the mean of."""
        if batch.scored is not None:
            return batch.scored.sum()
        if batch.lengths is not None and self.outputs == "all":
            return batch.lengths.sum()
        return len(batch.inputs)

    @property
    def vocabulary(self) -> int | None:
        """The number of distinct tokens, if the inputs are tokens."""
        return None

    @property
    def goal(self) -> Goal:
        """By default, the lowest objective, and no value counts as solved."""
        return Goal(self.objective)

    def unsquashed(self, targets: Array) -> Array:
        """The outputs that `score` would turn into these vectors, for fitting them directly."""
        return targets

    def baseline(self) -> dict[str, float]:
        """The test scores of a trivial predictor."""
        return {}

    def load(self) -> Self:
        """Reads files, and returns a copy that holds their arrays as `data`.

        A setting that it fills in, such as an alphabet, is saved with the run.
        """
        return self

    def other_folds(self) -> tuple[Self, ...]:
        """For a back-test, the tasks to train and report together with this one. Not loaded."""
        return ()

    def held_out(self, split: Split) -> HeldOut:
        """By default, fresh samples that are the same for every seed and batch size."""

        def batch(index: Array) -> Batch:
            return self.sample(held_out_key(split, index), _HELD_OUT_ROWS, index)

        return HeldOut(_HELD_OUT_BATCHES[split], batch)

    def repeated_share(self, batch_size: int, steps: int) -> float:
        """About what share of the test's rows a run of this length also trains on."""
        return drawn_share(self, batch_size, steps)

    def batch_shapes(self, batch_size: int) -> Batch:
        """The shapes and dtypes of a training batch, found without computing it."""
        batch = jax.eval_shape(lambda: self.sample(jax.random.key(0), batch_size, jnp.int32(0)))
        if not isinstance(batch, Batch):
            raise ValueError(f"sample must return a Batch; got {type(batch).__name__}")
        shape = batch.inputs.shape
        if len(shape) < 2 or shape[0] != batch_size:
            raise ValueError(f"expected inputs of shape ({batch_size}, time, ...); got {shape}")
        if batch.steps is not None and (batch.lengths is not None or self.outputs != "all"):
            raise ValueError('a Batch with steps needs outputs = "all", and can have no lengths')
        return batch


TASKS: Registry[Task] = Registry("task", Task)
