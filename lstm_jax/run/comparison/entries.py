"""One trained run or member, and which others its score can be ranked with."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from lstm_jax.core.cell import CELLS
from lstm_jax.run.config.schema import REGISTRIES, keys_of
from lstm_jax.run.config.sections import Config
from lstm_jax.run.store.documents import Tree, dotted, overridden
from lstm_jax.run.store.folder import Result, Row
from lstm_jax.tasks import Task

_TYPED: dict[str, Any] = {"task.": REGISTRIES[Task], "model.cell.": CELLS}
# They say where or how fast a run is computed, and not what it learns.
_INCIDENTAL = {"seed", "format", "versions", "backend", "chunk", "train.chunk", "train.tensorboard"}


@dataclasses.dataclass(frozen=True, eq=False)
class Entry:
    """A run, or a member of a sweep, that has ended.

    Attributes:
        name: Where it is, for messages.
        tree: Its config or, for a run of objects, their descriptions.
        read_history: Gives its lines of `metrics.jsonl`.
        swept: Its value of each axis of its sweep.
        data: The hash of its task's data, if known.
    """

    name: str
    tree: Tree = dataclasses.field(repr=False)
    result: Result = dataclasses.field(repr=False)
    read_history: Callable[[], list[Row]] = dataclasses.field(default=list, repr=False)
    swept: Tree = dataclasses.field(default_factory=dict)
    data: str | None = None

    @functools.cached_property
    def history(self) -> list[Row]:
        return self.read_history()

    @property
    def of_objects(self) -> bool:
        return isinstance(self.tree.get("task"), str)

    @functools.cached_property
    def settings(self) -> Tree:
        """By dotted key, with the defaults of keys that are newer than its folder."""
        flat = dotted(self.tree)
        if self.of_objects:
            return flat | _types_described(flat) | self.swept
        if isinstance(layers := flat.get("model.cell"), list):
            names = (str(own.get("type")) for own in layers if isinstance(own, dict))
            flat["model.cell.type"] = " + ".join(names)
        return flat | _newer_defaults(flat) | self.cases

    @functools.cached_property
    def cases(self) -> Tree:
        """Its value of each axis that names a set of settings, and is no key of its config."""
        named = (key for key in self.swept if key.partition(".")[0] not in self.tree)
        return {} if self.of_objects else {key: self.swept[key] for key in named}

    def value(self, key: str) -> Any:
        """A setting, or a whole section as a tree. None if it has no such key."""
        if key in self.settings:
            return self.settings[key]
        section: Tree = {}
        for name, value in self.settings.items():
            if name.startswith(f"{key}."):
                section = overridden(section, name.removeprefix(f"{key}."), value)
        return section or None

    @functools.cached_property
    def choices(self) -> Tree:
        """The settings that can be tuned: all but the task's, the seed and the incidental."""
        fixed = {*_INCIDENTAL, *self.cases}
        if self.settings.get("model.parameters"):  # The width then follows from the rest.
            fixed.add("model.cell.features")
        free = (key for key in self.settings if key not in fixed and not is_of_task(key))
        return {key: self.settings[key] for key in free}

    @property
    def seed(self) -> int:
        return self.result["seed"]

    @property
    def diverged(self) -> bool:
        return self.result["status"] == "diverged"

    @property
    def dropped(self) -> bool:
        return self.result["status"] == "dropped"

    @property
    def validation(self) -> float | None:
        """Its best validation score, unless it diverged."""
        return None if self.diverged else self.result["selection"]["score"]


class Kind(NamedTuple):
    """What a score means. Scores are ranked together only if this is equal.

    Attributes:
        task: The task's settings, as JSON. They include the definition of its loss.
        data: The hash of its data, if known.
        metric: The score that selects.
    """

    task: str
    data: str | None
    metric: str
    maximize: bool

    @property
    def sign(self) -> int:
        """That which makes lower better."""
        return -1 if self.maximize else 1

    @property
    def settings(self) -> Tree:
        return json.loads(self.task)


def kind_of(entry: Entry) -> Kind:
    """Where the data's hash is known, the name of their file does not count."""
    given = entry.settings | (entry.tree if entry.of_objects else {})
    task = {key: value for key, value in given.items() if is_of_task(key)}
    if paths := [key for key in task if key.endswith("path") and task[key]]:
        task["format"] = entry.result["format"]  # Each format splits files in its own way.
    if entry.data:
        task = {key: value for key, value in task.items() if key not in paths}
    extreme, _, metric = entry.result["selection"]["rule"].split(" ", 2)
    if entry.of_objects and metric != "loss" and "select=" in task["task"]:
        task["task"] = _without_loss(task["task"])  # It only trains, and another score selects.
    return Kind(json.dumps(task, sort_keys=True), entry.data, metric, extreme == "highest")


def is_of_task(key: str) -> bool:
    """Whether a dotted key is the task's section, or in it."""
    return key.partition(".")[0] == "task"


def member_entries(
    outcomes: Iterable[Mapping[str, Any]],
    rows: Callable[[], list[Row]],
    within: str = "",
    data: str | None = None,
) -> list[Entry]:
    """Those of members that trained in step. Their `rows` are read once, if at all."""

    @functools.cache
    def by_member() -> dict[int, list[Row]]:
        found = collections.defaultdict(list)
        for row in rows():
            found[row["member"]].append(row)
        return found

    def entry(own: Mapping[str, Any]) -> Entry:
        number = own["member"]
        name = f"member {number}" + f" of {within}" * bool(within)
        history = lambda: by_member()[number]  # noqa: E731
        return Entry(name, own["config"], own["result"], history, own["swept"], data)

    return list(map(entry, outcomes))


def _without_loss(task: str) -> str:
    """From a description such as `Arrays(loss=f(a=1, b=2), select='auc')`."""
    name, _, rest = task.partition("(")
    if rest.startswith("loss="):
        depths = itertools.accumulate((char in "([{") - (char in ")]}") for char in rest)
        ends = (at for at, depth in enumerate(depths) if not depth and rest[at] == ",")
        return f"{name}({rest[next(ends, -2) + 2 :]}"
    return task


def _newer_defaults(flat: Tree) -> Tree:
    """A user's class is never looked up, so nothing of theirs is imported."""
    known = dict(_defaults(Config, ""))
    for prefix, registry in _TYPED.items():
        name = flat.get(f"{prefix}type")
        if isinstance(name, str) and ":" not in name and name in registry:
            known |= _defaults(registry.get(name), prefix)
    sections = {key[: dot.start()] for key in flat for dot in re.finditer(r"\.", key)}
    missing = (key for key in known if key not in flat and key not in sections)
    return {key: known[key] for key in missing if key.rpartition(".")[0] in sections}


@functools.cache
def _defaults(cls: type, prefix: str) -> Tree:
    found = {}
    with contextlib.suppress(ValueError):  # A default that no config can hold.
        for key in keys_of(cls, prefix):
            if key.default is not dataclasses.MISSING and not isinstance(key.default, dict):
                found[key.name] = key.default
    return found


def _types_described(flat: Tree) -> Tree:
    """The default rows and columns for a run of objects, from `Stack(layers=[LSTM(...`."""
    model, task = str(flat.get("model")), flat["task"]
    layer = re.match(r"Stack\(layers=\[(\w+)|Flax\(module=(\w+)", model)
    cell = (layer[1] or layer[2]) if layer else model.partition("(")[0]
    return {
        "model.cell.type": _registered(cell, CELLS.names()),
        "task.type": _registered(task.partition("(")[0], REGISTRIES[Task].names()),
    }


def _registered(class_name: str, names: Iterable[str]) -> str:
    """As a config would name the class, so that both share a row."""
    return next((n for n in names if n.replace("_", "") == class_name.lower()), class_name)
