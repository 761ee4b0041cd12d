"""The files that a task on a user's data adds to its run folder."""

import functools
from collections.abc import Mapping
from typing import Any

import pandas as pd

from lstm_jax.core.types import Backend, Params
from lstm_jax.run.config.sections import Config
from lstm_jax.run.errors import blame
from lstm_jax.run.show.pictures import drawn
from lstm_jax.run.show.spreadsheet import table_as_csv
from lstm_jax.run.store.folder import RunFolder
from lstm_jax.run.store.result import Result
from lstm_jax.run.store.weights import save_fitted
from lstm_jax.tasks import Task
from lstm_jax.tasks.application import Content, Net, Report


def notes(task: Task) -> list[str]:
    """Lines on how the data of a loaded task was read."""
    return [f"note: {note}" for note in dict.fromkeys(task.notes)]


def bound(model: Any, params: Params, backend: Backend = "auto") -> Net:
    """The trained model as a task calls it: its `apply`, with any ways to decode as attributes."""
    net = functools.partial(model.apply, params, backend=backend)
    for name in ("beam_search", "sample"):
        if method := getattr(model, name, None):
            setattr(net, name, functools.partial(method, params, backend=backend))
    return net


def net_of(config: Config, params: Params) -> Net:
    """`bound`, for the model of a config."""
    return bound(config.model.build(config.task), params, config.backend)


def report_of(config: Config, params: Params) -> Report | None:
    """That of a loaded task."""
    with blame("task"):
        return config.task.report(net_of(config, params))


def report_files(config: Config, params: Params) -> tuple[Report, dict[str, bytes]]:
    """The report of a loaded task, and its tables and plots by the names of their files."""
    report = report_of(config, params) or Report({})
    return report, as_files(report.files, config.task)


def reported(folder: RunFolder, config: Config, params: Params, result: Result) -> Result:
    """Adds any report of the loaded task to a run that has ended, and to its `result.json`."""
    report = report_of(config, params) if result["metrics"] else None
    return write_report(folder, config, report, result) if report else result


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
