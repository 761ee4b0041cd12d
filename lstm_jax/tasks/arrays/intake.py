"""From the arguments of `Arrays` to checked splits. It uses only NumPy, so it works in a trace."""

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from lstm_jax.tasks.arrays.form import Form, check_guess, form_of
from lstm_jax.tasks.arrays.host import Source
from lstm_jax.tasks.arrays.parts import Part, divided
from lstm_jax.tasks.arrays.pools import Pool
from lstm_jax.tasks.arrays.reading import read_pair
from lstm_jax.tasks.arrays.streams import Stream, is_pair, joined

if TYPE_CHECKING:
    from lstm_jax.tasks.arrays.task import Arrays

_MOST_BYTES_ON_DEVICE = 2**30


def source_of(task: "Arrays") -> tuple[Source, np.ndarray, list[str]]:
    """With a digest of its values, and any notes."""
    xs, ys, stream = task.xs, task.ys, None
    held_out = {"validation": task.validation, "test": task.test}
    shares = {s: float(own) for s, own in held_out.items() if isinstance(own, numbers.Real)}
    if ys is None and shares and isinstance(xs, list):
        xs, ys = joined(xs, "xs")
    if ys is None:
        # A copy of the task must not take a second first batch from an iterator.
        stream = task.source and task.source.stream
        stream = stream if stream and stream.source is xs else Stream(xs, task.per_step)
        if shares:
            raise ValueError(
                f"batches cannot be split by shares; pass {' and '.join(shares)} as (xs, ys)"
            )
        pool, per_step = stream.first, stream.per_step
    else:
        pool, per_step = read_pair(xs, ys, task.per_step)
    given = {
        split: read_pair(*(own if is_pair(own) else joined(own, split)), per_step, f" of {split}")[
            0
        ]
        for split, own in held_out.items()
        if split not in shares
    }
    counts = task.vocabulary_size, task.classes, task.width
    form = form_of([pool, *given.values()], per_step, task.loss, *counts, whole=stream is None)
    pool = form.fitted(pool)
    given = {split: form.fitted(own, f" of {split}") for split, own in given.items()}
    if task.per_step is None:
        check_guess(pool, form)
    notes: list[str] = []
    parts, digest = divided(None if stream else pool, shares | given, form, notes)
    if stream is None and form.labels and not per_step and not task.classes:
        _require_seen(pool, given, form)
    count = len(parts["training"].items) if stream is None else 0
    order = np.random.RandomState(task.shuffle_seed).permutation(count).astype(np.int32)
    feeds = _feeds(task.on_host, stream, list(parts.values()))
    return Source(form, parts, order, stream, dict(task.metrics or {}), feeds), digest, notes


def _require_seen(pool: Pool, given: dict[str, Pool], form: Form) -> None:
    for split, own in given.items():
        if len(unseen := np.setdiff1d(own.ys, pool.ys)):
            raise ValueError(
                f"ys of {split} has the label {unseen[0]}, which ys lacks; if that is meant, pass "
                f"classes={form.output_size}"
            )


def _feeds(asked: bool | None, stream: Stream | None, parts: list[Part]) -> bool:
    if stream is not None and asked is False:
        raise ValueError("an iterable of batches is fed from the host, so on_host cannot be False")
    arrays = {id(own): own for part in parts for own in (part.pool.xs, part.pool.ys)}.values()
    large = 4 * sum(own.size for own in arrays) > _MOST_BYTES_ON_DEVICE
    return bool(stream or large or any(map(_is_mapped, arrays))) if asked is None else asked


def _is_mapped(array: Any) -> bool:
    if isinstance(array, np.memmap) and array.filename:
        return True
    return isinstance(array, np.ndarray) and _is_mapped(array.base)
