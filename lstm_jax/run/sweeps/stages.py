"""The order in which members are numbered: batch by batch, and then extension by extension."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from lstm_jax.run.errors import blame
from lstm_jax.run.store.documents import Tree
from lstm_jax.run.store.records import DecisionShape
from lstm_jax.run.sweeps.axes import Axis, read_axis
from lstm_jax.run.sweeps.folder import SweepFolder
from lstm_jax.run.sweeps.members import Point
from lstm_jax.run.sweeps.space import Space

Draw = Callable[[str, Space, Sequence[Tree], int], list[Tree]]
"""From a name for the decision, a space, the trials so far and a count, to that many more."""


class Points(NamedTuple):
    """Those that train as one batch, and the index of the stage that added them."""

    stage: int
    points: list[Point]


def batches(stages: Sequence[Space], draw: Draw) -> Iterator[Points]:
    """A stage is the whole space as an extension left it. It adds what no earlier one had."""
    trials: dict[int, Tree] = {}
    known: set[str] = set()
    following = 0
    for stage, space in enumerate(stages):
        first, size = max(trials, default=-1) + 1, batch_size(space)
        for start in range(first, space.trials, size) or [first]:
            name, count = f"trials-{start}" + f"-{stage}" * bool(stage), space.trials - start
            drawn = draw(name, space, [*trials.values()], min(size, count)) if count > 0 else []
            trials |= (fresh := dict(enumerate(drawn, start)))
            new = [
                (trial, swept)
                for trial, draws in (fresh if space.adapts else trials).items()
                for swept in space.on_the_grid(draws)
                if identity(swept) not in known
            ]
            if not new:
                break
            number = following if stage else start * space.size // space.trials
            known.update(identity(swept) for _, swept in new)
            following = number + len(new)
            yield Points(stage, [Point(at, *own) for at, own in enumerate(new, number)])


def batch_size(space: Space) -> int:
    """The trials that are drawn at once."""
    return min(space.search.batch, space.trials) if space.adapts else space.trials


def further_trials(space: Space, known: Sequence[Tree], count: int) -> list[Tree]:
    """Random draws: those that a sweep with more trials from the start would have gone on to."""
    seen = set(map(identity, known))
    return [draws for draws in space.random_trials() if identity(draws) not in seen][:count]


def identity(value: Any) -> str:
    """Equal for values that train alike, as 1 and 1.0 do."""
    return json.dumps(json.loads(json.dumps(value), parse_int=_number), sort_keys=True)


def as_record(stage: Space) -> Tree:
    """All that an extension can change."""
    return {"sweep": stage.tree()["sweep"], "trials": stage.search.trials}


def earlier_records(folder: SweepFolder) -> list[Tree]:
    """Those of the stages before the one in `sweep.yaml`."""
    return folder.read_json(folder.stages, DecisionShape) if folder.stages.exists() else []


def from_record(record: Tree, space: Space, folder: SweepFolder) -> Space:
    """An earlier stage of `space`. A kill may have left it an axis that was never added."""
    with blame(folder.stages):
        if not isinstance(record, dict) or not isinstance(record.get("sweep"), dict):
            raise ValueError("damaged")
        axes = {k: read_axis(k, own) for k, own in record["sweep"].items() if k in space.axes}
        search = dataclasses.replace(space.search, trials=record.get("trials"))
        return space._replace(axes=axes, search=search)


def is_within(stage: Space, space: Space) -> bool:
    """Whether it has the axes of `space`, and no value that they lack."""

    def has(axis: Axis, inner: Axis) -> bool:
        values = set(map(identity, axis.values))
        listed = values.issuperset(map(identity, inner.values))
        return axis.kind == inner.kind and (listed or axis.kind not in ("grid", "choice", "evolve"))

    alike = stage.axes.keys() == space.axes.keys()
    return alike and all(has(axis, stage.axes[key]) for key, axis in space.axes.items())


def _number(text: str) -> float:
    return float(text) if abs(int(text)) < 2**53 else int(text)
