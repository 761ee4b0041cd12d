"""Tasks whose input never ends, and which are over at the first mistake."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Count, Free
from lstm_jax.tasks.task import Batch, Goal, HeldOut, Scores, Split, Task, held_out_key

_HELD_OUT_STREAMS = 10


class Symbol(NamedTuple):
    """One step of a stream."""

    input: Array
    target: Array
    scored: Array
    reset: Array | None = None


class StreamTask(Task):
    """A process that makes one step at a time, so that online learning can start it anew.

    The score `survived` is the share of its targets that a stream gets right before the first
    mistake, as a mean over ten streams. The task is solved when all reach their end.

    Attributes:
        window: The number of steps in a training batch.
        tolerance: The least error in any output that is a mistake.
    """

    window: Free[Count] = 1000

    objective = "squared_error"
    goal = Goal("survived", maximize=True, solved=1)
    streams = True
    keeps_apart = True  # A stream has no rows, and what is tested is how long it lasts.
    tolerance: ClassVar[float] = 0.49

    @property
    @abc.abstractmethod
    def training_steps(self) -> int:
        """The length at which a training stream ends without a mistake."""

    @property
    @abc.abstractmethod
    def held_out_steps(self) -> int:
        """The length of a held-out stream."""

    @abc.abstractmethod
    def start(self) -> Any:
        """The position before the first step."""

    @abc.abstractmethod
    def emit(self, position: Any, draw: Array) -> tuple[Any, Symbol]:
        """The next position and step, for a `draw` that is uniform in [0, 1)."""

    def activate(self, predictions: Array) -> Array:
        """The output units."""
        return jax.nn.sigmoid(predictions)

    def judge(self, prediction: Array, target: Array, scored: Array) -> tuple[Array, Array]:
        """For any leading axes, half the squared error and whether it is a mistake."""
        errors = jnp.where(scored[..., None], self.activate(prediction) - target, 0)
        return jnp.square(errors).sum(axis=-1) / 2, ~(jnp.abs(errors) < self.tolerance).all(axis=-1)

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        return self._streams(key, batch_size, self.window)

    def held_out(self, split: Split) -> HeldOut:
        def batch(index: Array) -> Batch:
            return self._streams(held_out_key(split, index), _HELD_OUT_STREAMS, self.held_out_steps)

        return HeldOut(1, batch)

    def unsquashed(self, targets: Array) -> Array:
        raise ValueError("method.evolino cannot fit a stream; use online or bptt")

    def score(self, predictions: Array, batch: Batch) -> Scores:
        scored = jnp.asarray(batch.scored)
        losses, mistakes = self.judge(predictions, batch.targets, scored)
        time = jnp.arange(scored.shape[1])
        first = jnp.where(mistakes, time, len(time)).min(axis=1, keepdims=True)
        # What follows the first mistake is no part of the stream.
        counted, right = scored & (time <= first), scored & (time < first)
        return {
            "squared_error": jnp.where(counted, losses, 0).sum() / jnp.maximum(counted.sum(), 1),
            "survived": jnp.where(mistakes.any(), right.sum() / jnp.maximum(scored.sum(), 1), 1),
        }

    def baseline(self) -> dict[str, float]:
        """Always answering 0."""

        def survived() -> Array:
            batch = self.held_out("test").batch(jnp.int32(0))
            before = jnp.cumsum((batch.targets >= self.tolerance).any(-1) & batch.scored, 1) == 0
            return jnp.mean(before, where=batch.scored)

        return {"survived": float(jax.jit(survived)())}

    def _streams(self, key: PRNGKeyArray, rows: int, steps: int) -> Batch:
        def stream(draws: Array) -> Symbol:
            return jax.lax.scan(self.emit, self.start(), draws)[1]

        symbols = jax.vmap(stream)(jax.random.uniform(key, (rows, steps)))
        return Batch(symbols.input, symbols.target, symbols.scored, reset=symbols.reset)
