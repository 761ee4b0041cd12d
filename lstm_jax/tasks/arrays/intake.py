"""From the arguments of `Arrays` to checked splits. It uses only NumPy, so it works in a trace."""

import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lstm_jax.tasks.arrays import losses
from lstm_jax.tasks.arrays.form import Form, check_guess, form_of
from lstm_jax.tasks.arrays.host import Source
from lstm_jax.tasks.arrays.parts import Part, divided
from lstm_jax.tasks.arrays.pools import Pool
from lstm_jax.tasks.arrays.reading import read_pair
from lstm_jax.tasks.arrays.streams import Stream, is_pair, joined, stream_of
from lstm_jax.tasks.splits import fixed_order
from lstm_jax.tasks.task import Goal

if TYPE_CHECKING:
    from lstm_jax.tasks.arrays.task import Arrays

_MOST_BYTES_ON_DEVICE = 2**30


def source_of(task: "Arrays") -> tuple[Source, np.ndarray, list[str]]:
    """With a digest of its values, and any notes."""
    _check_settings(task)
    xs, ys, stream = task.xs, task.ys, None
    held_out = {"validation": task.validation, "test": task.test}
    shares = {s: float(own) for s, own in held_out.items() if isinstance(own, numbers.Real)}
    if ys is None and shares and isinstance(xs, list):
        xs, ys = joined(xs, "xs")
    if ys is None:
        stream = stream_of(xs, task.per_step)
        if shares:
            raise ValueError(
                f"batches cannot be split by shares; pass {' and '.join(shares)} as (xs, ys)"
            )
        pool, per_step = stream.first, stream.per_step
    else:
        pool, per_step = read_pair(xs, ys, task.per_step)
    given = {}
    for split, own in held_out.items():
        if split not in shares:
            inputs, targets = own if is_pair(own) else joined(own, split)
            given[split] = read_pair(inputs, targets, per_step, f" of {split}")[0]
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
    order = fixed_order(count).astype(np.int32)
    feeds = _feeds(task.on_host, stream, list(parts.values()))
    return Source(form, parts, order, stream, dict(task.metrics or {}), feeds), digest, notes


def _check_settings(task: "Arrays") -> None:
    if not callable(task.loss) and not (isinstance(task.loss, str) and task.loss in losses.NAMED):
        raise ValueError(f'loss must be "mse", "cross_entropy" or a function; got {task.loss!r}')
    if task.width and not callable(task.loss):
        raise ValueError(f"width is for a loss of your own; with {task.loss}, ys decides it")
    named = task.metrics if isinstance(task.metrics, Mapping) else {None: None}
    if task.metrics is not None and not all(
        isinstance(name, str) and callable(metric) for name, metric in named.items()
    ):
        raise ValueError(f"metrics must be a dict of functions by name; got {task.metrics!r}")
    if task.objective in named:
        raise ValueError(f"metrics cannot have the name {task.objective!r}, which is the loss's")
    for split in ("validation", "test"):
        share = getattr(task, split)
        if share is None or (isinstance(share, numbers.Real) and not 0 < float(share) < 1):
            raise ValueError(f"{split} must be a share between 0 and 1, or (xs, ys); got {share}")


def selection(task: "Arrays", form: Form) -> Goal:
    """The score by which weights are selected."""
    goal = Goal(task.objective) if task.select is None else task.select
    names = [task.objective, *["accuracy"] * bool(form.labels), *(task.metrics or ())]
    if not isinstance(goal, Goal) or goal.metric not in names:
        raise ValueError(
            f"select must be a Goal(name, maximize=...) for one of {', '.join(names)}; got {goal!r}"
        )
    return goal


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
