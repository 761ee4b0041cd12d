"""The keys of a config, and the job that they describe."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Le

from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Backend, Params
from lstm_jax.models.precision import narrowed
from lstm_jax.run.config.model import ModelConfig
from lstm_jax.run.config.schema import from_tree, setting_names, to_tree
from lstm_jax.run.config.shipped import find_config
from lstm_jax.run.config.start import Names, StartConfig
from lstm_jax.run.config.widths import with_some_width
from lstm_jax.run.engine.job import Job, Plan
from lstm_jax.run.errors import RunError
from lstm_jax.run.show.reports import net_of
from lstm_jax.run.store.documents import Tree, overridden, read_document
from lstm_jax.run.store.formats import FORMAT
from lstm_jax.tasks import Task
from lstm_jax.tasks.application import Net
from lstm_jax.training.bptt import BPTTConfig
from lstm_jax.training.method import MethodConfig
from lstm_jax.training.optimizer import Optimizer
from lstm_jax.training.start import Start

ConfigSource = str | Path | Mapping[str, Any]
SWEEP_SECTIONS = ("sweep", "search", "cases")


class Config(Settings):
    """One run.

    Attributes:
        task: What to learn.
        method: How the weights change.
        seed: Decides the first weights, the batches and every mask.
        backend: As for `unroll`.
        format: That of the run's folder. The run sets it, whatever a config says.
    """

    task: Task
    model: ModelConfig
    method: MethodConfig = dataclasses.field(default_factory=BPTTConfig)
    optimizer: Optimizer = dataclasses.field(default_factory=Optimizer)
    train: Plan = dataclasses.field(default_factory=Plan)
    seed: Annotated[int, Ge(0)] = 0
    backend: Backend = "auto"
    start: StartConfig | None = None
    format: Annotated[int, Ge(1), Le(FORMAT)] = FORMAT

    def validate(self) -> None:
        if not self.method.regularizes and (names := self.model.regularizers):
            raise ValueError(f"model.{names[0]} would do nothing under this method; set it to 0")

    @property
    def title(self) -> str:
        """As in `lstm on adding, seed 0`."""
        tree = to_tree(self)
        layers = tree["model"]["cell"]
        names = [layer["type"] for layer in (layers if isinstance(layers, list) else [layers])]
        return f"{' + '.join(names)} on {tree['task']['type']}, seed {self.seed}"

    def net(self, params: Params) -> Net:
        """Its model with these weights, as its task calls it."""
        return net_of(self.model.build(self.task), narrowed(params, self.train.dtype), self.backend)

    def job(self) -> Job:
        """The objects that it describes. The task must be loaded."""
        own = self.start or StartConfig("")
        start = Start(own.weights, (*own.fresh_names, *own.drawn), _names(self.train.frozen))
        parts = self.model.build(self.task), self.task, self.optimizer, self.method, self.train
        return Job.of(*parts, self.seed, self.backend, start, format=self.format, title=self.title)


def load_config(source: ConfigSource, overrides: Mapping[str, Any] | None = None) -> Config:
    """The checked config from a path, a shipped name or a mapping, with values by dotted key.

    Its attributes are the config's keys. `task` is a `Task`, whose `load()` reads any files.
    """
    tree = read_config(source, overrides)
    if "model" in tree:
        tree["model"] = with_some_width(tree["model"])
    return from_tree(Config, {key: tree[key] for key in tree if key not in SWEEP_SECTIONS})


def read_config(source: ConfigSource, overrides: Mapping[str, Any] | None = None) -> Tree:
    """Like `load_config`, as a tree that is yet to be checked."""
    written = dict(source) if isinstance(source, Mapping) else read_document(find_config(source))
    tree, overrides = written, overrides or {}
    for key, value in overrides.items():
        tree = overridden(tree, key, value)
    asked = {key for key, value in overrides.items() if value is not None}
    if "model.cell.features" in asked and tree["model"].get("parameters") is not None:
        raise RunError(
            "model.parameters picks model.cell.features; to set the width yourself, "
            "add model.parameters=null"
        )
    return _retyped(written, tree, asked)


def config_name(source: ConfigSource, otherwise: str) -> str:
    """What to call the folder of a run."""
    return otherwise if isinstance(source, Mapping) else Path(source).stem


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names


def _retyped(written: Any, tree: Any, asked: set[str], prefix: str = "") -> Any:
    """`tree` without the written settings that a changed `type` lacks, unless they are `asked`."""
    if not (isinstance(written, dict) and isinstance(tree, dict)):
        return tree
    lost: set[str] = set()
    if f"{prefix}type" in asked and "type" in written:
        lost = (setting_names(written["type"]) & set(written)) - setting_names(tree.get("type"))
    return {
        name: _retyped(written.get(name), value, asked, f"{prefix}{name}.")
        for name, value in tree.items()
        if name not in lost or f"{prefix}{name}" in asked
    }
