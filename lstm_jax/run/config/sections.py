"""The keys of a config, and the trainer that they describe."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Le

from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Backend, Count
from lstm_jax.data.table.table import as_tuple
from lstm_jax.run.config.documents import Tree, overridden, read_document
from lstm_jax.run.config.model import ModelConfig
from lstm_jax.run.config.schema import from_tree, setting_names
from lstm_jax.run.config.shipped import find_config
from lstm_jax.run.config.start import Names, StartConfig
from lstm_jax.run.store.formats import FORMAT
from lstm_jax.tasks import Task
from lstm_jax.training.bptt import BPTTConfig
from lstm_jax.training.method import MethodConfig
from lstm_jax.training.optimizer import Optimizer, Steps
from lstm_jax.training.start import Start
from lstm_jax.training.trainer import Trainer

ConfigSource = str | Path | Mapping[str, Any]
SWEEP_SECTIONS = ("sweep", "search")


class TrainConfig(Settings):
    """The length and rhythm of a run.

    Attributes:
        eval_every: The steps between validations, each of which also saves a checkpoint.
        frozen: The weights, or the parts of the model, that do not learn.
        steps: The most updates to make.
        batch_size: The sequences in one update, on all devices together.
        patience: Stop after this many validations without a better score.
        stop_at: Stop once the validation score is this good.
        chunk: Keep only every `chunk`-th state for the backward pass, to save memory.
        tensorboard: Also write the metrics for TensorBoard.
    """

    steps: Steps = 1000
    batch_size: Count = 32
    eval_every: Steps = 100
    patience: Steps | None = None
    stop_at: float | None = None
    chunk: Count | None = None
    tensorboard: bool = False
    frozen: Names = ()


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
    train: TrainConfig = dataclasses.field(default_factory=TrainConfig)
    seed: Annotated[int, Ge(0)] = 0
    backend: Backend = "auto"
    start: StartConfig | None = None
    format: Annotated[int, Ge(1), Le(FORMAT)] = FORMAT

    def validate(self) -> None:
        if not self.method.regularizes and (names := self.model.regularizers):
            raise ValueError(f"model.{names[0]} would do nothing under this method; set it to 0")

    def trainer(self) -> Trainer:
        """The pure half of the run. The task must be loaded."""
        own = self.start or StartConfig("")
        start = Start(own.weights, (*as_tuple(own.fresh), *own.drawn), as_tuple(self.train.frozen))
        method = self.method.build(
            task=self.task,
            model=self.model.build(self.task),
            optimizer=self.optimizer,
            batch_size=self.train.batch_size,
            steps=self.train.steps,
            chunk=self.train.chunk,
            backend=self.backend,
            start=start,
        )
        return Trainer(method, self.train.patience, self.train.stop_at)


def load_config(source: ConfigSource, overrides: Mapping[str, Any] | None = None) -> Config:
    """The checked config from a path, a shipped name or a mapping, with values by dotted key."""
    tree = read_config(source, overrides)
    return from_tree(Config, {key: tree[key] for key in tree if key not in SWEEP_SECTIONS})


def read_config(source: ConfigSource, overrides: Mapping[str, Any] | None = None) -> Tree:
    """Like `load_config`, as a tree that is yet to be checked."""
    written = dict(source) if isinstance(source, Mapping) else read_document(find_config(source))
    tree, overrides = written, overrides or {}
    for key, value in overrides.items():
        tree = overridden(tree, key, value)
    return _retyped(written, tree, {key for key, value in overrides.items() if value is not None})


def config_name(source: ConfigSource, otherwise: str) -> str:
    """What to call the folder of a run."""
    return otherwise if isinstance(source, Mapping) else Path(source).stem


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
