"""The work of `Arrays` that stays outside compiled code: feeding and metrics."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lstm_jax.tasks.arrays.form import Form
from lstm_jax.tasks.arrays.parts import Part, drawn
from lstm_jax.tasks.arrays.pools import Pool
from lstm_jax.tasks.arrays.streams import Stream
from lstm_jax.tasks.task import Batch, Split

Metric = Callable[[np.ndarray, np.ndarray], Any]
_ROWS_COMPARED = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """The data as the user gave it. It is a `Host`.

    Attributes:
        order: The permutation from which each epoch's shuffle is made.
        seed: That of the run, which decides the shuffles.
    """

    form: Form
    parts: Mapping[str, Part]
    order: np.ndarray
    stream: Stream | None
    metrics: Mapping[str, Metric]
    feeds: bool
    seed: Any = 0

    @property
    def measures(self) -> bool:
        return bool(self.metrics)

    @property
    def predicts_inputs(self) -> bool:
        """Whether each target is the next input, and not merely the present one, in a batch."""
        if not self.form.per_step:
            return False
        batch = self.first_batch(_ROWS_COMPARED)
        if batch.inputs.size != batch.targets.size:
            return False
        xs, ys = batch.inputs, batch.targets.reshape(batch.inputs.shape)
        inner = np.asarray(batch.scored)[:, 1:]
        present, following, targets = xs[:, :-1][inner], xs[:, 1:][inner], ys[:, :-1][inner]
        return np.array_equal(targets, following) and not np.array_equal(targets, present)

    def batches(self, batch_size: int, start: int) -> Iterator[Batch]:
        if self.stream is not None:
            yield from self.stream.batches(self.form, start)
            return
        pool, items = part = self.parts["training"]
        widths, lengths = part.widths(), pool.all_lengths()
        for step in itertools.count(start):
            places, counts = drawn(np, self.order, batch_size, step, self.seed)
            width = widths[np.searchsorted(widths, lengths[items[places]].max())]
            yield self.form.batch(pool, items[places], counts, width)

    def first_batch(self, batch_size: int) -> Batch:
        """Without moving an iterator on."""
        if self.stream is None:
            return next(self.batches(batch_size, 0))
        return self.stream.padded(self.form, self.form.fitted(self.stream.first))

    def held_out(self, split: Split) -> Iterator[Batch]:
        return (batch for _, batch in self.parts[split].batches(self.form))

    def measure(self, split: Split, outputs: Sequence[np.ndarray]) -> dict[str, float]:
        each = _in_order(self.form, self.parts[split], outputs)
        predictions = np.concatenate(each) if self.form.per_step else np.stack(each)
        if not np.isfinite(predictions).all():
            return dict.fromkeys(self.metrics, np.nan)
        targets = self.targets(split)
        return {name: self._measured(name, predictions, targets) for name in self.metrics}

    def measure_guess(self, guess: np.ndarray) -> dict[str, float]:
        """The test's metrics of one prediction for all. Those it leaves undefined are left out."""
        targets, found = self.targets("test") if self.metrics else np.empty(0), {}
        for name in self.metrics:
            with warnings.catch_warnings(action="ignore"):
                try:
                    every = np.broadcast_to(guess, (len(targets), *guess.shape))
                    found[name] = self._measured(name, every, targets)
                except ValueError:
                    continue
        return found

    def targets(self, split: str, items: np.ndarray | None = None) -> np.ndarray:
        """Of a split or of some of its `items`, along one axis."""
        pool, own = self.parts[split]
        items = own if items is None else items
        if self.form.per_step and pool.lengths is not None:
            ys = pool.ys[np.repeat(np.isin(np.arange(pool.size), items), pool.lengths)]
        else:
            ys = pool.ys[items].reshape(-1, *self.form.target)
        return self.form.cast(Pool(None, ys)).ys

    def _measured(self, name: str, predictions: np.ndarray, targets: np.ndarray) -> float:
        given = f"for predictions {predictions.shape} and targets {targets.shape}"
        try:
            value = np.asarray(self.metrics[name](predictions.copy(), targets.copy()))
        except Exception as error:
            raise ValueError(f"the metric {name!r} raised {error!r}, {given}") from error
        if value.size != 1 or value.dtype.kind not in "biuf":
            got = f"{value.dtype}{value.shape}"
            raise ValueError(f"the metric {name!r} must give one number; got {got}, {given}")
        return float(value.item())


def _in_order(form: Form, part: Part, outputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each sequence's predictions without padding, from the outputs for `part.batches`."""
    lengths, found, remaining = part.pool.all_lengths(), {}, iter(outputs)
    for items, _, rows in part.groups(form):
        for start in range(0, len(items), rows):
            own = form.shaped(np.asarray(next(remaining), np.float32))
            for item, row in zip(items[start : start + rows].tolist(), own, strict=False):
                found[item] = row[: lengths[item]] if form.per_step else row
    return [found[item] for item in part.items.tolist()]
