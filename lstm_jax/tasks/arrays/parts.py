"""Which sequences are in each split, and in which batches they come."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from lstm_jax.tasks.arrays.form import Form
from lstm_jax.tasks.arrays.pools import Pool, row_keys, sequence_keys
from lstm_jax.tasks.buckets import bucketed
from lstm_jax.tasks.splits import at_random, by_label, split_examples
from lstm_jax.tasks.task import Batch

_VALUES_PER_BATCH, _MOST_ROWS, _MOST_SHAPES = 2**20, 256, 4
_SALTS = np.array([0x9E3779B9, 0x7F4A7C15, 0x2545F491], np.uint32)


class Group(NamedTuple):
    """Sequences of similar length, to be run so many `rows` at a time."""

    items: np.ndarray
    width: int
    rows: int


class Part(NamedTuple):
    """Some of a pool's sequences."""

    pool: Pool
    items: np.ndarray

    def groups(self, form: Form) -> list[Group]:
        """The longest come last."""
        lengths, found = self.pool.all_lengths(), []
        per_step = max(math.prod(form.features), math.prod(form.prediction) * form.per_step, 16)
        for bucket in bucketed(self.items, lengths, lengths, _MOST_SHAPES):
            width, items = len(bucket.inputs), np.sort(bucket.examples)
            rows = min(max(_VALUES_PER_BATCH // (width * per_step), 1), _MOST_ROWS, len(items))
            found.append(Group(items, width, rows))
        return found

    def batches(self, form: Form) -> Iterator[tuple[np.ndarray, Batch]]:
        """Each sequence once, beside its number. The last of a group is filled up, unscored."""
        for items, width, rows in self.groups(form):
            for start in range(0, len(items), rows):
                own = items[start : start + rows]
                counts = np.arange(rows) < len(own)
                yield own, form.batch(self.pool, np.resize(own, rows), counts, width)

    def widths(self) -> tuple[int, ...]:
        """Those of training batches, so that a rare long sequence slows only its own."""
        lengths = self.pool.all_lengths()[self.items]
        widths = [int(lengths.max())]
        for width in np.quantile(lengths, [0.999, 0.99, 0.95], method="lower"):
            if 2 * width <= widths[0] and widths[0] > 64:
                widths.insert(0, int(width))
        return tuple(widths)


def drawn(xp: Any, order: Any, batch_size: int, step: Any, seed: Any = 0) -> tuple[Any, Any]:
    """The places of a step's examples, and which of them count, in NumPy or in JAX.

    An epoch has each place once. Its shuffle is the permutation `order`, applied three times
    between rotations that depend on the epoch and the seed, so that any step can be drawn alone.
    """
    count = len(order)
    epoch, index = divmod(step, -(-count // batch_size))
    places = index * batch_size + xp.arange(batch_size)
    bits = xp.asarray(seed, np.uint32) * _SALTS[::-1]
    bits = (xp.asarray(epoch).astype(np.uint32) + _SALTS + (bits ^ (bits >> 16))) * _SALTS
    bits = (bits ^ (bits >> 15)) * np.uint32(0x85EBCA6B)
    turns, shuffled = ((bits ^ (bits >> 13)) % np.uint32(count)).astype(np.int32), places
    for turn in turns:
        shuffled = order[(shuffled + turn) % count]
    return shuffled, places < count


def divided(
    pool: Pool | None, held_out: Mapping[str, Pool | float], form: Form, notes: list[str]
) -> tuple[dict[str, Part], np.ndarray]:
    """The splits, and a digest of all their values. Without a `pool`, training has none."""
    given = {split: own for split, own in held_out.items() if isinstance(own, Pool)}
    pools = given | ({} if pool is None else {"training": pool})
    keys = {split: sequence_keys(own) for split, own in pools.items()}
    digest = hashlib.sha256()
    for split, own in pools.items():
        digest.update(keys[split].tobytes() + row_keys(own.ys).tobytes())
    parts = {split: Part(own, np.arange(own.size, dtype=np.int32)) for split, own in given.items()}
    if len(given) == 2 and (shared := np.isin(keys["test"], keys["validation"]).sum()):
        notes.append(f"{shared:,} test sequences are also in validation, which selects the weights")
    if pool is not None:
        taken = np.isin(
            keys["training"], np.concatenate([np.zeros(0, np.uint64), *map(keys.get, given)])
        )
        if taken.all():
            raise ValueError(f"every sequence of xs is also given for {' or '.join(given)}")
        if taken.any():
            notes.append(
                f"{taken.sum():,} sequences of xs are also given for {' or '.join(given)}, and are "
                "used only there"
            )
        free = np.flatnonzero(~taken).astype(np.int32)
        shares = {split: own for split, own in held_out.items() if not isinstance(own, Pool)}
        labels = pool.ys[free] if form.labels and not form.per_step else None
        for split, rows in _shared_out(keys["training"][free], labels, shares).items():
            parts[split] = Part(pool, free[rows])
    return parts, np.frombuffer(digest.digest(), np.uint8)


def _shared_out(keys: np.ndarray, labels: Any, shares: dict[str, float]) -> dict[str, np.ndarray]:
    if not shares:
        return {"training": np.arange(len(keys))}
    if sum(shares.values()) >= 1:
        raise ValueError(f"the shares {shares} leave nothing to train on")
    divide = at_random if labels is None else by_label(labels)
    first, second = [*shares.values(), 0.0][:2]
    rows = split_examples(keys.tolist(), divide, first, second, "sequences", [])
    if len(shares) == 2:
        return rows
    return {
        "training": np.union1d(rows["training"], rows["test"]),
        next(iter(shares)): rows["validation"],
    }
