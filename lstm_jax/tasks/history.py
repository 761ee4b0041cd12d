"""How much of a task's test split an earlier run, whose weights it starts from, trained on."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from lstm_jax.tasks.application import Application
from lstm_jax.tasks.buckets import held_outs
from lstm_jax.tasks.real.text import Text
from lstm_jax.tasks.repeats import hashes_of
from lstm_jax.tasks.task import Batch, Task


def after(earlier: Task, loaded: Callable[[], Task], task: Task) -> Task:
    """The loaded `task`, with its `seen_before`. `loaded` reads the `earlier` one's data again."""
    if type(task) is not type(earlier) or not isinstance(task, Application | Text):
        return task
    try:
        return dataclasses.replace(task, seen_before=_share(loaded(), task))
    except (ValueError, OSError, LookupError):  # Its files may have changed, or be someone else's.
        if not isinstance(task, Application):
            return task
        note = (
            "the data of start.path cannot be read as it was, so make sure yourself that the test "
            "split has no rows which that run trained on"
        )
        return dataclasses.replace(task, notes=[*task.notes, note])


def _share(earlier: Any, task: Application | Text) -> float:
    if isinstance(task, Text):
        return task.share_in(earlier)
    # Rows are compared as the model reads them, so both need the same scalers and tokens.
    fitted = task.fitted | {key: own for key, own in earlier.fitted.items() if key == "classes"}
    if fitted != earlier.fitted:
        earlier = dataclasses.replace(earlier, fitted=fitted).load()
    test = _inputs(task, "test")
    if (seen := np.isin(test, _inputs(earlier, "training"))).any():
        # Those that its own training has too are new rows which look alike, as idle weeks do.
        seen &= ~np.isin(test, _inputs(task, "training"))
    return float(seen.sum() / max(len(seen), 1))


def _inputs(task: Task, split: Any) -> np.ndarray:
    """A hash for each row."""

    def of_part(part: int, batches: int) -> np.ndarray:
        def batch(task: Task, index: Any) -> Batch:
            return held_outs(task, split)[part].batch(index)._replace(targets=None)

        return hashes_of(task, batch)(np.arange(batches))

    parts = enumerate(held_outs(task, split))
    return np.concatenate([of_part(index, part.batches) for index, part in parts])
