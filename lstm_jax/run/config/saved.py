"""A config with what it reads: its task's data, or what a run folder has kept."""

import dataclasses
from pathlib import Path
from typing import Any

from lstm_jax.core.registry import imported_only
from lstm_jax.core.types import Params
from lstm_jax.run.config.schema import to_tree
from lstm_jax.run.config.sections import Config, load_config
from lstm_jax.run.config.widths import nearest_widths
from lstm_jax.run.engine.objects import load_objects
from lstm_jax.run.engine.run import Run
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.store import frames, inputs
from lstm_jax.run.store.folder import RunFolder
from lstm_jax.run.store.formats import format_of
from lstm_jax.run.store.weights import read_params, read_scalers


def read_fitted(config: Config, folder: RunFolder) -> dict[str, Any] | None:
    """What `save_fitted` wrote, if the task is one that has it."""
    return read_scalers(folder) if config.task.fits or folder.fitted.exists() else None


def with_fitted(config: Config, fitted: dict[str, Any] | None) -> Config:
    """`config`, whose task has what `read_fitted` found."""
    if fitted is None:
        return config
    return dataclasses.replace(config, task=dataclasses.replace(config.task, fitted=fitted))


def with_data(config: Config) -> Config:
    """`config`, whose task has read its files, and whose model has the width that they imply."""
    config = _with_task_loaded(config)
    if config.model.parameters is None:
        return config
    widths = nearest_widths(config.model, config.task)
    return dataclasses.replace(config, model=widths.of(config.model))


def _with_task_loaded(config: Config) -> Config:
    given = [key for key, value in vars(config.task).items() if frames.is_stored(value)]
    if given and not config.task.reads_tables:
        raise RunError(
            f"task.{given[0]} is a DataFrame, but this task reads no tables; give it a file"
        )
    with blame("task"):
        return dataclasses.replace(config, task=_in_its_format(config).task.load())


def _in_its_format(config: Config) -> Config:
    return dataclasses.replace(config, task=config.task.in_format(config.format))


def with_same_data(config: Config, folder: RunFolder) -> Config:
    """The `config` of the run in `folder`, whose task has read again what it was trained on."""
    with frames.kept_in(folder.path):
        config = _with_task_loaded(config)
    inputs.require_same(folder, inputs.hashes(config.task))
    return config


def read_run(path: str | Path) -> tuple[Config, Any, Params]:
    """Like `load_run`, with the config."""
    folder = RunFolder(path)
    config, model = _built(folder)
    return config, model, read_params(folder, model)[1]


def saved_run(path: str | Path) -> Run:
    """What `train` returned for this folder. If it diverged before any validation, no weights."""
    folder = RunFolder(path)
    config, model = _built(folder)
    shape, params = read_params(folder, model) if folder.params.exists() else ((), {})
    trained = model, params, config.task, shape, config.backend, config.train.dtype
    return Run(folder.path, folder.read_result(), folder.rows(), *trained, to_tree(config))


def load_run(path: str | Path, model: Any = None) -> tuple[Any, Params]:
    """The model of the run in the folder `path`, and its weights with the best validation score.

    A run of `fit` needs the `model` that it was given. A `package.module:Class` in a run's config
    must be imported already, since opening a run executes nothing that came with it.
    """
    return read_run(path)[1:] if model is None else load_objects(path, model)


def _built(folder: RunFolder) -> tuple[Config, Any]:
    folder.require_run()
    with imported_only():
        config = load_config(folder.config, {"format": format_of(folder.config)})
    config = with_fitted(_in_its_format(config), read_fitted(config, folder))
    with blame(folder.config):
        return config, config.model.build(config.task)
