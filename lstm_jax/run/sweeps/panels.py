"""Which members of a sweep share a panel of its plots, and in what order."""

import collections
import math
import statistics
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lstm_jax.run.comparison.entries import Entry, kind_of
from lstm_jax.run.comparison.labels import setting_labels
from lstm_jax.run.comparison.selection import standing_of
from lstm_jax.run.sweeps.axes import Axis
from lstm_jax.run.sweeps.members import spelt
from lstm_jax.run.sweeps.rulers import is_numeric

Axes = Mapping[str, Axis]
Tasks = dict[str, list[Entry]]
_MAX_TASKS = 12


def by_task(entries: Sequence[Entry], axes: Axes, pooled: Collection[str]) -> tuple[Tasks, Axes]:
    """The entries under the title of each panel, and the axes that vary within a panel.

    Tasks that differ only in numbers of the `pooled` keys share one. So do all of one type and
    metric, if there are too many.
    """
    numbers = {key for key in pooled if is_numeric(axes[key])}

    def task(entry: Entry) -> Hashable:
        kind = kind_of(entry)
        return spelt({k: v for k, v in kind.settings.items() if k not in numbers}), kind.metric

    if len(groups := grouped(entries, task)) > _MAX_TASKS:
        groups = grouped(entries, lambda own: (own.value("task.type"), kind_of(own).metric))
    fixed = (
        key for key in axes if all(len(_by_setting(own, [key])) == 1 for own in groups.values())
    )
    keys = [key for key in fixed if len(groups) > 1 and len(_by_setting(entries, [key])) > 1]
    # Tasks that only their seeds tell apart come together again.
    parts = grouped(entries, lambda own: (_setting(own, keys), kind_of(own).metric)).values()
    settings = [{key: own[0].swept[key] for key in keys} for own in parts]
    titles = setting_labels(settings) if keys else [""] * len(parts)
    if len(set(titles)) < len(titles):
        metrics = (kind_of(own[0]).metric for own in parts)
        titles = [f"{title} ({metric})" for title, metric in zip(titles, metrics, strict=True)]
    left = {key: axis for key, axis in axes.items() if key not in keys}
    return dict(zip(titles, parts, strict=True)), left


def grouped(entries: Iterable[Entry], key: Callable[[Entry], Any]) -> dict[Any, list[Entry]]:
    """By their `key`, in the order in which they come."""
    groups = collections.defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return groups


def _setting(entry: Entry, keys: Iterable[str]) -> str:
    return spelt([entry.swept[key] for key in keys])


def _by_setting(entries: Iterable[Entry], keys: Collection[str]) -> dict[str, list[Entry]]:
    return grouped(entries, lambda entry: _setting(entry, keys))


def ranked(entries: Sequence[Entry], axes: Axes) -> dict[str, list[Entry]]:
    """The seeds of each setting, the best first."""
    settings, kind = _by_setting(entries, axes), kind_of(entries[0])
    return dict(sorted(settings.items(), key=lambda item: standing_of(item[1], kind)))


def scores_of(entries: Sequence[Entry]) -> np.ndarray:
    """On validation. NaN stands for one that diverged."""
    return np.array([entry.validation for entry in entries], float)


def mean_of(seeds: Sequence[Entry]) -> float:
    """On validation, of those that did not diverge."""
    return statistics.fmean([*filter(math.isfinite, scores_of(seeds))] or [math.nan])
