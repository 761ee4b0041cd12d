"""One run from its config to its folder."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
from rich.console import Console

from lstm_jax.core.types import Params
from lstm_jax.run.commands.backtest import Backtest, fold_configs
from lstm_jax.run.config.documents import dotted, format_document, read_document
from lstm_jax.run.config.schema import to_tree
from lstm_jax.run.config.sections import Config, ConfigSource, config_name, load_config
from lstm_jax.run.engine import cluster, devices
from lstm_jax.run.engine.interrupts import stop_requests
from lstm_jax.run.engine.program import Program
from lstm_jax.run.engine.solo import Solo
from lstm_jax.run.errors import DivergedError, RunError
from lstm_jax.run.show.plots import learning_curve, png
from lstm_jax.run.show.reports import notes, reported
from lstm_jax.run.show.terminal import (
    format_row,
    plain_console,
    progress_bar,
    tensorboard_log,
    tensorboard_writer,
)
from lstm_jax.run.store import frames
from lstm_jax.run.store.folder import FoldFolder, Row, RunFolder
from lstm_jax.run.store.formats import FORMAT
from lstm_jax.run.store.repair import repaired
from lstm_jax.run.store.result import Result, summary
from lstm_jax.run.store.resuming import recover, to_continue, trust
from lstm_jax.run.store.start import prepared
from lstm_jax.run.store.weights import read_fitted, save_fitted, with_data, with_fitted

_Reporter = Callable[[RunFolder, Config, Params, Result], Result]


class Run(NamedTuple):
    """A finished run: where it is, and the content of its `result.json`."""

    folder: Path
    result: Result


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
    given = None if out is None else RunFolder(out)
    console = plain_console(quiet or not cluster.is_first())
    if resume:
        recover(given, repaired, console)
    with frames.as_files(config, overrides, out) as (config, overrides):
        with trust(config, out if resume else None):
            settings = _prepare(config, overrides, given if resume else None)
        return _train(settings, given, config_name(config, "run"), resume, console, started)


def _train(
    settings: Config,
    given: RunFolder | None,
    name: str,
    resume: bool,
    console: Console,
    started: float,
    reporter: _Reporter = reported,
) -> Run:
    document = format_document(to_tree(settings))
    cluster.require_alike("their config", document.encode())
    cluster.on_first(lambda: _check_folder(given, settings, resume))
    program = cluster.on_each(lambda: Program(settings))
    folds = cluster.on_each(lambda: fold_configs(settings))

    folder = given or RunFolder(cluster.on_first(lambda: str(RunFolder.fresh(name).path)))
    with cluster.held_by_first(folder.locked):
        # Another run may have come and gone during compilation.
        compared = cluster.on_first(lambda: _check_folder(folder, settings, resume))
        if not resume:
            cluster.on_first(folder.forget_spares)
        elif not compared:
            console.print(f"note: {folder.config} is lost, so the given config is taken on trust")
        loop = Solo(settings, program, folder, started)
        cluster.on_first(lambda: folder.write(folder.config, document))
        cluster.on_first(lambda: frames.keep(folder, to_tree(settings)))
        cluster.on_first(lambda: save_fitted(folder, settings.task))
        if folds:
            reporter = _train_folds(folds, folder, console).conclude
        result = _run(settings, program, loop, folder, console, reporter)
    if result["status"] == "diverged":
        cause = f", where held-out {', '.join(loop.unsound)} is not finite" if loop.unsound else ""
        kept = cluster.on_first(folder.checkpoints.steps)[-1]
        raise DivergedError(
            f"the run diverged at step {result['steps']}{cause}; {folder.path} keeps the "
            f"checkpoint of step {kept}. {settings.method.remedy}"
        )
    if result["status"] == "interrupted":
        console.print(to_continue(folder.resumes_with, to_tree(settings)))
        raise KeyboardInterrupt
    return Run(folder.path, result)


def _train_folds(folds: list[Config], within: RunFolder, console: Console) -> Backtest:
    """Starts or resumes each. One that has ended is only tested again."""
    backtest = Backtest()
    cluster.on_first(lambda: within.remove(within.result))
    for number, config in enumerate(folds, 1):
        started, folder = time.monotonic(), FoldFolder(within, number)
        if resume := cluster.on_first(folder.has_begun):
            recover(folder, repaired, console)
        config = _loaded(config, folder if resume else None)
        _train(config, folder, "", resume, console, started, backtest.add)
    return backtest


def write_result(folder: RunFolder, config: Config, result: Result) -> None:
    """Writes `result.json`, and draws the metrics."""
    folder.write_json(folder.result, result)
    if rows := folder.rows():
        plot = png(learning_curve, rows, config.task.objective, result["baseline"], _title(config))
        folder.write(folder.plot, plot)


def _prepare(
    source: ConfigSource, overrides: Mapping[str, Any] | None, resumed: RunFolder | None
) -> Config:
    """The config, with its data and its starting weights."""
    own_format = cluster.on_first(resumed.format) if resumed else FORMAT
    overrides = {**(overrides or {}), "format": own_format}
    config = cluster.on_each(lambda: load_config(source, overrides))
    if config.train.tensorboard:
        cluster.on_each(tensorboard_writer)
    return _loaded(config, resumed)


def _loaded(config: Config, resumed: RunFolder | None) -> Config:
    started = False
    if resumed is not None:
        if cluster.on_first(resumed.fitted.exists):
            config = with_fitted(config, cluster.on_first(partial(read_fitted, config, resumed)))
        started = bool(cluster.on_first(resumed.checkpoints.steps))
    # A checkpoint has all the weights, so whatever they started from may be gone by now.
    gone = config.start is not None and not Path(config.start.path).expanduser().exists()
    gone = any(cluster.gathered(gone))
    return cluster.on_each(partial(with_data if started and gone else prepared, config))


def _check_folder(folder: RunFolder | None, config: Config, resume: bool) -> bool:
    """Returns False if a run has begun, but has no config left to compare with."""
    if folder is None:
        return True
    if not resume:
        folder.require_empty()
        return True
    try:
        saved, given = dotted(read_document(folder.config)), dotted(to_tree(config))
    except RunError:
        return not folder.checkpoints.steps()
    # A key that only one side has was added by a later version, or follows from another `type`.
    before = {key: value for key, value in saved.items() if key in given}
    folder.require_unchanged(before, {key: given[key] for key in before})
    return True


def _title(config: Config) -> str:
    tree = to_tree(config)
    layers = tree["model"]["cell"]
    names = [layer["type"] for layer in (layers if isinstance(layers, list) else [layers])]
    return f"{' + '.join(names)} on {tree['task']['type']}, seed {config.seed}"


def _notes_on_devices(config: Config) -> list[str]:
    key, rows = config.method.shared_out(config.train.batch_size)
    used, count = devices.count_for(rows), devices.count()
    if used < count:
        return [f"note: {key} is {rows}, which divides among only {used} of the {count} devices"]
    return [f"each of {count} devices takes {rows // count} of {key}"] if count > 1 else []


def _run(
    config: Config,
    program: Program,
    loop: Solo,
    folder: RunFolder,
    console: Console,
    reporter: _Reporter,
) -> Result:
    steps, title = config.train.steps, _title(config)
    for note in (*notes(config.task), *_notes_on_devices(config)):
        console.print(note)
    console.print(
        f"{title}, backend {program.checked.backend}, from step {loop.step}, in {folder.path}"
    )
    if not program.running(loop.state):
        console.print("the run has stopped: to go on, change train.stop_at or train.patience")
    events = folder.tensorboard if config.train.tensorboard and cluster.is_first() else None
    with (
        stop_requests() as stop,
        progress_bar(console, loop.step, steps) as move_bar,
        tensorboard_log(events, loop.step) as log,
    ):

        def report(row: Row) -> None:
            # The result of an earlier end no longer describes this folder.
            folder.remove(folder.result)
            console.print(format_row(row, steps))
            log(row)

        loop.on_row = report
        ended = loop.run(stop, move_bar)
    cluster.on_first(loop.save_weights)  # The file may be lost, or of another end.
    tested = loop.result(ended)
    cluster.on_first(lambda: write_result(folder, config, tested))
    params = jax.device_put(jax.device_get(loop.state.best.params))
    result = cluster.on_first(lambda: reporter(folder, config, params, tested))
    console.print(summary(result))
    return result
