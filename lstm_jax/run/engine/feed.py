"""Training and scoring a task whose `host` feeds it batches, or computes some of its scores.

The host works between compiled calls and never inside one, so it may run any code, JAX's included.
While the device is busy, a thread prepares what comes next, and it ends before the call returns.
"""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from lstm_jax.run.engine.job import Job
from lstm_jax.run.engine.memory import size_in_bytes
from lstm_jax.run.errors import blame
from lstm_jax.tasks.task import Batch, Host, Scores, Split
from lstm_jax.training.trainer import TrainState

_BYTES_PER_BLOCK, _MOST_STEPS_PER_BLOCK = 2**23, 32

T = TypeVar("T")
Call = Callable[..., Any]
"""`call(name, each, *shared)` runs that method of `Trainer`. Members differ only in `each`."""


class _Block(NamedTuple):
    """The batches of the steps from `first` up to `end`, which have one shape, stacked."""

    batches: Batch
    first: int
    end: int


def rehearsals(job: Job) -> list[tuple[Any, ...]]:
    """The name and shared arguments of a call that trains, and of one that validates."""
    if (host := job.task.host) is None:
        return [("advance", np.int32(0)), ("review",)]
    fed = (_stacked([job.task.batch_shapes(job.plan.batch_size)], 1), np.int32(0))
    held_out = next(host.held_out("validation"))
    return [("advance", np.int32(0), *fed[: 2 * host.feeds]), ("scored", held_out, np.False_)]


class Hosted:
    """`advance`, `review` and `test` of a `Trainer`, for one run or for members in step."""

    def __init__(self, host: Host, job: Job, call: Call) -> None:
        self._host = job.task.seeded(job.seed).host or host
        self._plan, self._call = job.plan, call
        self._length = _block_length(job.task.batch_shapes(job.plan.batch_size))
        self._batches: Iterator[Batch] = iter(())
        self._blocks: list[_Block] = []
        self._next: Future[list[_Block]] | None = None

    def advance(self, state: TrainState, steps: int) -> TrainState:
        """See `Trainer.advance`."""
        if not self._host.feeds:
            return self._call("advance", state, np.int32(steps))
        step = int(np.max(state.step))
        end = step + steps
        while step < end:
            batches, first, last = self._block_at(step)
            count = min(last, end) - step
            with ThreadPoolExecutor(1, "lstm_jax feed") as thread:
                self._next = self._next or thread.submit(self._read, self._blocks[-1].end)
                state = self._call("advance", state, np.int32(count), batches, np.int32(first))
                jax.block_until_ready(state)
            step += count
        return state

    def review(self, state: TrainState) -> tuple[TrainState, Scores]:
        """See `Trainer.review`."""
        scores = self._scores(state, "validation")
        return self._call("reviewed", (state, scores)), scores

    def test(self, state: TrainState) -> Scores:
        """See `Trainer.test`."""
        self._batches, self._blocks, self._next = iter(()), [], None  # Ends a loader's workers.
        return self._scores(state, "test")

    def _block_at(self, step: int) -> _Block:
        with blame("task"):
            if self._next and step == self._blocks[-1].end:
                # What went wrong in reading ahead matters only now that those steps have come.
                self._blocks, self._next = self._next.result(), None
            if not self._blocks or not self._blocks[0].first <= step < self._blocks[-1].end:
                self._batches = self._host.batches(self._plan.batch_size, step)
                self._blocks, self._next = self._read(step), None
        return next(block for block in self._blocks if step < block.end)

    def _read(self, first: int) -> list[_Block]:
        """Never past the run's end, where an iterator may have run out."""
        count = min(self._length, max(self._plan.steps - first, 0))
        blocks = []
        for _, alike in itertools.groupby(itertools.islice(self._batches, count), shapes_of):
            batches = list(alike)
            length = _block_length(batches[0])
            for start in range(0, len(batches), length):
                own = batches[start : start + length]
                blocks.append(_Block(_stacked(own, length), first, first + len(own)))
                first += len(own)
        return blocks

    def _scores(self, state: TrainState, split: Split) -> Any:
        """Each has the axes of `state.step`."""
        host, outputs, means, counts = self._host, [], [], []
        with ThreadPoolExecutor(1, "lstm_jax feed") as thread:
            for batch in _ahead(host.held_out(split), thread):
                own, mean, count = self._call("scored", state, batch, np.bool_(split == "test"))
                outputs += [np.asarray(own)] if host.measures else []
                means.append(jax.device_get(mean))
                counts.append(jax.device_get(count))
        scores = {
            name: np.average([own[name] for own in means], 0, [own[name] for own in counts])
            for name in means[0]
        }
        members = np.shape(state.step)
        for member in np.ndindex(members) if host.measures else ():
            with blame("task"):
                measured = host.measure(split, [own[member] for own in outputs])
            for name, score in measured.items():
                scores[name] = np.array(np.broadcast_to(scores.get(name, 0.0), members))
                scores[name][member] = score
        return {name: np.asarray(scores[name], np.float32) for name in sorted(scores)}


def shapes_of(tree: Any) -> tuple[Any, ...]:
    """Equal for arguments that one compiled function can take."""
    return jax.tree.structure(tree), *map(np.shape, jax.tree.leaves(tree))


def _block_length(batch: Batch) -> int:
    return min(max(_BYTES_PER_BLOCK // size_in_bytes(batch), 1), _MOST_STEPS_PER_BLOCK)


def _stacked(batches: list[Batch], length: int) -> Batch:
    """Filled up with zeros, so that a shorter block needs no compiling. Shapes give only zeros."""

    def stack(*arrays: Any) -> np.ndarray:
        block = np.zeros((length, *arrays[0].shape), arrays[0].dtype)
        if isinstance(arrays[0], np.ndarray):
            np.stack(arrays, out=block[: len(arrays)])
        return block

    return jax.tree.map(stack, *batches)


def _ahead(items: Iterator[T], thread: ThreadPoolExecutor) -> Iterator[T]:
    coming = thread.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = thread.submit(next, items, None)
        yield item
