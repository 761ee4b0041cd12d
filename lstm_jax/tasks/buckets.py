"""Batches of similar lengths, so that little of each is padding, in a few shapes."""

import functools
import itertools
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Gt, Le
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Hypotheses
from lstm_jax.tasks.application import finite
from lstm_jax.tasks.batching import in_batches, mapped
from lstm_jax.tasks.scoring import guess_scores
from lstm_jax.tasks.task import Batch, HeldOut, Sampler, Task

Most = Annotated[int, Gt(0), Le(16)]
_STEPS_PER_BATCH = 2048
# A further shape costs a compilation, so it must save this share of the steps. Outside training,
# where each example is run only a few times, it must also save this many.
_LEAST_SHARE, _LEAST_STEPS = 0.03, 30_000


class Bucket(NamedTuple):
    """Some examples. The other two count from 0 up to their longest input and target."""

    examples: np.ndarray
    inputs: np.ndarray
    targets: np.ndarray

    @property
    def rows(self) -> int:
        """How many examples to score or decode at once."""
        return max(_STEPS_PER_BATCH // max(len(self.inputs), len(self.targets), 8), 1)


def samplers(batch: Callable[..., Batch], buckets: list[Bucket]) -> list[tuple[int, Sampler]]:
    """A task's `samplers`. `batch` takes a bucket, some of its examples and, in training, a key."""

    def sample(bucket: Bucket, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        choice_key, key = jax.random.split(key)
        examples = jax.random.choice(choice_key, jnp.asarray(bucket.examples), (batch_size,))
        return batch(bucket, examples, key)

    return [(len(bucket.examples), functools.partial(sample, bucket)) for bucket in buckets]


def held_outs(batch: Callable[..., Batch], buckets: list[Bucket]) -> list[HeldOut]:
    """Likewise its `held_outs`."""

    def of_items(bucket: Bucket, items: Array) -> Batch:
        return batch(bucket, jnp.asarray(bucket.examples)[items])

    return [in_batches(len(b.examples), b.rows, functools.partial(of_items, b)) for b in buckets]


def constant_scores(
    task: Task, logits: np.ndarray, steps: Callable[[Batch], Any]
) -> dict[str, float]:
    """The test scores of giving the same `logits` at all the `steps` of a batch."""
    parts = jax.device_put(task).held_outs("test")
    return guess_scores(task, parts, lambda b: jnp.tile(logits, (*steps(b).shape[:2], 1)))


def decoded(
    decode: Callable[[Bucket, Any, Array], Hypotheses],
    data: Any,
    buckets: list[Bucket],
    cost: int = 1,
) -> dict[int, list[int]]:
    """Each example's tokens, by its number. A row of `decode` takes the room of `cost` others."""
    found = {}
    for bucket in buckets:
        rows = -(-bucket.rows // cost)
        best = mapped(functools.partial(decode, bucket), data, bucket.examples, rows)
        finite(best.scores)
        for example, tokens, length in zip(bucket.examples, best.tokens, best.lengths, strict=True):
            found[int(example)] = tokens[:length].tolist()
    return dict(sorted(found.items()))


def bucketed(
    examples: np.ndarray, inputs: np.ndarray, targets: np.ndarray, most: int, split: str = "test"
) -> list[Bucket]:
    """Divides `examples`, which index the two arrays of lengths. The longest come last.

    Each cut is made where it saves the most padding.
    """
    lengths = np.maximum(inputs, targets)[examples]
    examples, lengths = examples[np.argsort(lengths, kind="stable")], np.sort(lengths)
    ends = np.array([0, len(lengths)])
    places = np.arange(len(lengths))
    least = max(_LEAST_SHARE * lengths.sum(), _LEAST_STEPS * (split != "training"))
    while len(ends) <= most:
        bucket = np.searchsorted(ends, places, "right")
        savings = (places + 1 - ends[bucket - 1]) * (lengths[ends[bucket] - 1] - lengths)
        if savings.max() <= least:
            break
        ends = np.sort(np.append(ends, savings.argmax() + 1))

    def bucket_of(own: np.ndarray) -> Bucket:
        widths = (np.arange(max(of[own].max(), 1), dtype=np.int32) for of in (inputs, targets))
        return Bucket(own.astype(np.int32), *widths)

    return [bucket_of(examples[start:end]) for start, end in itertools.pairwise(ends)]
