"""The files that a task on a user's data adds to its run folder."""

import functools
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import pandas as pd

from lstm_jax.core.types import Params
from lstm_jax.models import EncoderDecoder
from lstm_jax.run.commands.playing import played
from lstm_jax.run.config.sections import Config
from lstm_jax.run.errors import blame
from lstm_jax.run.show.pictures import drawn
from lstm_jax.run.show.spreadsheet import table_as_csv
from lstm_jax.run.store.folder import RunFolder
from lstm_jax.run.store.result import Result
from lstm_jax.run.store.weights import save_fitted
from lstm_jax.tasks import Task
from lstm_jax.tasks.application import Application, Content, Illustrated, Net, Report
from lstm_jax.tasks.control.environment import Environment


def notes(task: Task) -> list[str]:
    """Lines on how the data of a loaded task was read."""
    noted = task.notes if isinstance(task, Application) else ()
    return [f"note: {note}" for note in dict.fromkeys(noted)]


def net_of(config: Config, params: Params) -> Any:
    """The trained model, as a task calls it: a `Net`, or an encoder-decoder's three methods."""
    model = config.model.build(config.task)

    def bound(method: str) -> Net:
        return functools.partial(getattr(model, method), params, backend=config.backend)

    if isinstance(model, EncoderDecoder):
        return SimpleNamespace(**{name: bound(name) for name in ("apply", "beam_search", "sample")})
    return bound("apply")


def has_report(task: Task) -> bool:
    """Whether the task adds files of its own."""
    return isinstance(task, Application | Illustrated | Environment)


def report_of(config: Config, params: Params) -> Report:
    """That of a loaded task."""
    with blame("task"):
        return _report(config.task, net_of(config, params))


def report_files(config: Config, params: Params) -> tuple[Report, dict[str, bytes]]:
    """The report of a loaded task, and its tables and plots by the names of their files."""
    report = report_of(config, params)
    return report, as_files(report.files, config.task)


def reported(folder: RunFolder, config: Config, params: Params, result: Result) -> Result:
    """Adds any report of the loaded task to a run that has ended, and to its `result.json`."""
    if not has_report(config.task) or not result["metrics"]:
        return result
    return write_report(folder, config, report_of(config, params), result)


def write_report(folder: RunFolder, config: Config, report: Report, result: Result) -> Result:
    """Writes its files, and returns the new content of `result.json`."""
    files = as_files(report.files, config.task)
    for name, content in files.items():
        folder.write(folder.path / name, content)
    save_fitted(folder, config.task, **report.fitted)
    result = with_scores(result, report) | {"files": list(files), "notes": list(report.notes)}
    folder.write_json(folder.result, result)
    return result


def with_scores(result: Result, report: Report) -> Result:
    """With those of the report added."""
    return result | {
        key: result[key] | {name: float(score) for name, score in scores.items()}
        for key, scores in {"metrics": report.metrics, "baseline": report.baseline}.items()
    }


def as_files(contents: Mapping[str, Content], task: Task) -> dict[str, bytes]:
    """By their names, each with its suffix."""
    files = {name: as_file(content, task) for name, content in contents.items()}
    return {name + suffix: content for name, (suffix, content) in files.items()}


def as_file(content: Content, task: Any) -> tuple[str, bytes]:
    """Its suffix and its bytes."""
    if isinstance(content, pd.DataFrame):
        return ".csv", table_as_csv(content).encode()
    if isinstance(content, str):
        return ".txt", content.encode()
    return (task.suffix, content) if isinstance(content, bytes) else drawn(content)


def _report(task: Any, net: Net) -> Report:
    if isinstance(task, Application):
        return task.report(net)
    picture = played(task, net).picture if isinstance(task, Environment) else task.picture(net)
    return Report({"test": picture} if picture else {})
