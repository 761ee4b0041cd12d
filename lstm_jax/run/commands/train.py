"""One run from its config to its folder."""

import dataclasses
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, cast

from lstm_jax.run.config.fine_tuning import prepared
from lstm_jax.run.config.frames import as_files
from lstm_jax.run.config.saved import read_fitted, with_data, with_fitted
from lstm_jax.run.config.schema import to_tree
from lstm_jax.run.config.sections import Config, ConfigSource, config_name, load_config
from lstm_jax.run.engine import cluster
from lstm_jax.run.engine.run import Run
from lstm_jax.run.engine.solo import Reporter, begun
from lstm_jax.run.engine.store import Place, Store
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.show.reports import reported
from lstm_jax.run.show.terminal import plain_console, require_tensorboard
from lstm_jax.run.store.folder import FoldFolder, RunFolder
from lstm_jax.run.store.resuming import trust


def train(
    config: ConfigSource,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    resume: bool = False,
    quiet: bool = False,
) -> Run:
    """Does what `lstm-jax train` does.

    Args:
        config: The path of a YAML file, the name of a shipped config, or a mapping. A
            DataFrame may stand for the path of a table.
        overrides: Values by dotted key, such as `{"train.steps": 100}`.
        out: The run folder, which must be new or empty. By default, a new one under `runs/`.
        resume: Continues the run in `out` from its latest checkpoint, and repairs any damage.
        quiet: Prints nothing.

    Raises:
        RunError: For a mistake in the config, the data or the folder.
        DivergedError: If training diverges.
        KeyboardInterrupt: After saving, on SIGINT or SIGTERM.
    """
    started = time.monotonic()
    console = plain_console(quiet or not cluster.is_first())
    place = Place(None if out is None else RunFolder(out), resume, console)
    with as_files(config, overrides, out) as (config, overrides):
        with trust(config, out if resume else None):
            overrides = {**overrides, "format": place.format}
            settings = cluster.on_each(partial(load_config, config, overrides))
            if settings.train.tensorboard:
                cluster.on_each(require_tensorboard)
            settings = _loaded(settings, place.earlier)
        return _train(settings, place, started, config_name(config, "run"))


def _train(
    config: Config,
    place: Place[Any],
    started: float,
    name: str | None = None,
    reporter: Reporter = reported,
) -> Run:
    with blame("task"):
        job = config.job()
    folds = cluster.on_each(partial(_fold_configs, config))
    with begun(job, to_tree(config), place, started, name) as solo:
        if folds:
            reporter = _train_folds(folds, solo.store, place)
        return solo.finish(reporter=reporter)


def _loaded(config: Config, earlier: Store[Any]) -> Config:
    """With its data and its starting weights."""
    fitted = earlier.do(lambda own: read_fitted(config, own) if own.fitted.exists() else None)
    # A checkpoint has all the weights, so whatever they started from may be gone by now.
    has_begun = earlier.do(lambda own: own.checkpoints.steps())
    gone = config.start is not None and not Path(config.start.path).expanduser().exists()
    read = with_data if any(cluster.gathered(gone)) and has_begun else prepared
    return cluster.on_each(partial(read, with_fitted(config, fitted)))


def _fold_configs(config: Config) -> list[Config]:
    """Those to train before `config`, yet to be loaded. Each is tried, so that none fails late."""
    folds = [dataclasses.replace(config, task=task) for task in config.task.other_folds()]
    for number, fold in enumerate(folds, 1):
        try:
            with_data(fold)
        except RunError as error:
            raise RunError(f"in fold {number}: {error}") from error
    return folds


def _train_folds(folds: list[Config], within: Store[Any], place: Place[Any]) -> Reporter:
    """Starts or resumes each, and returns what reports them all. One that has ended is retested."""
    from lstm_jax.run.commands.backtest import Backtest  # It imports pandas.

    backtest = Backtest()
    within.do(lambda own: own.remove(own.result))
    for number, config in enumerate(folds, 1):
        started, folder = time.monotonic(), FoldFolder(cast(RunFolder, within.folder), number)
        own = Place(folder, Store(folder).do(RunFolder.has_begun), place.console)
        _train(_loaded(config, own.earlier), own, started, reporter=backtest.add)
    return backtest.conclude
