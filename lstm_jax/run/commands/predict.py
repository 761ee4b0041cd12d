"""`lstm-jax predict` and `predict`: a trained model on a new file, or on a prompt."""

import contextlib
import itertools
import math
import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from lstm_jax.core.types import Params
from lstm_jax.data.location import find_data
from lstm_jax.data.table import Reading
from lstm_jax.run.config.saved import read_run, with_same_data
from lstm_jax.run.config.schema import from_tree
from lstm_jax.run.config.sections import Config
from lstm_jax.run.engine.run import Run
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.show.reports import as_file
from lstm_jax.run.store import frames
from lstm_jax.run.store.files import require_unused, write_files
from lstm_jax.run.store.folder import RunFolder
from lstm_jax.tasks import Task
from lstm_jax.tasks.application import Answer, Request

_OPTIONS = {
    "prompt": "text and translation",
    "length": "text and music",
    "beam": "translation, speech and handwriting",
    "sample": "translation",
    "align": "speech and handwriting",
    "episodes": "an environment",
}


def predict(
    run: Run | str | Path,
    data: pd.DataFrame | pd.Series | str | Path | None = None,
    *,
    read: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """The table that `lstm-jax predict` gives. Its notes are warnings, and nothing is written.

    Args:
        run: What `train`, `sweep` or `extract` returned, or its folder.
        data: A DataFrame or a file. By default, the run's own data.
        read: Keys of `task.read` that differ for this file.
        episodes, seed: For a policy, as the options of the command.

    Raises:
        RunError: For a mistake in the data or the folder, or a run that answers with no table.
    """
    if (kept := getattr(run, "folder", run)) is None:
        raise RunError("this run has no folder; its own predict method takes arrays")
    folder = Path(kept)  # type: ignore[arg-type]
    config, _, params = read_run(folder)
    task = config.task
    request = Request(seed=seed, episodes=episodes)
    with contextlib.ExitStack() as stack:
        if isinstance(data, pd.DataFrame | pd.Series):
            if not task.reads_tables:
                raise RunError(f"{folder} was not trained on a table, so it takes no DataFrame")
            file = stack.enter_context(frames.stored(data, task.time_columns))
            request = request._replace(file=file)
        elif isinstance(data, str | os.PathLike):
            with blame("cannot predict"):
                request = request._replace(file=find_data(os.fspath(data)))
        elif data is not None:
            raise RunError(f"expected a DataFrame or the path of a file; got {type(data).__name__}")
        tabular = task.suffix == ".csv"
        answer = _answer(folder, config, params, request, read or {}) if tabular else None
    if answer is None or not isinstance(answer.content, pd.DataFrame):
        raise RunError(f"{folder} answers with no table; use lstm-jax predict, or load_run")
    for note in dict.fromkeys(answer.notes):
        of_frame = isinstance(data, pd.DataFrame | pd.Series)
        warnings.warn(frames.in_users_terms(note, file) if of_frame else note, stacklevel=2)
    return answer.content.reset_index(drop=True)


def command(run: Path, request: Request, reading: Mapping[str, Any], out: Path | None) -> None:
    """Writes the answer to `out`, with any plot beside it. Without `out`, text is printed."""
    if not 0 <= request.temperature < math.inf:
        raise RunError(f"--temperature must be 0 or more; got {request.temperature}")
    config, _, params = read_run(run)
    task = config.task
    if request.file is not None:
        piped = str(request.file) == "-" and "prompt" in task.options
        with blame("cannot predict"):
            request = request._replace(file=None if piped else find_data(str(request.file)))
    if out is None and task.suffix not in (".csv", ".txt"):
        out = _unused(run, task.suffix)
    _check_out(out, task.suffix)
    answer = _answer(run, config, params, request._replace(pictured=out is not None), reading)
    for note in dict.fromkeys(answer.notes):
        print(f"note: {note}", file=sys.stderr)
    if out is None:
        print(as_file(answer.content, task)[1].decode(), end="")
    if out is not None or answer.kept:
        _write(answer, task, out or _unused(run, task.suffix))


def _answer(
    run: Path, config: Config, params: Params, request: Request, reading: Mapping[str, Any]
) -> Answer:
    task = config.task
    _check_options(run, request, task.options)
    if request.file is None and task.rereads:
        _require_same_data(run, config)
    with blame("cannot predict"), frames.kept_in(run):
        checked = from_tree(Reading, dict(reading), "read")
        task = task.with_reading(**{key: getattr(checked, key) for key in reading})
        answer = task.predict(config.net(params), request)
    if not isinstance(answer, Answer):
        raise RunError(f"a task's predict must return an Answer; got {type(answer).__name__}")
    return answer


def _unused(run: Path, suffix: str) -> Path:
    names = (run / f"prediction-{number}{suffix}" for number in itertools.count(1))
    return next(name for name in names if not any(run.glob(f"{name.stem}.*")))


def _check_out(out: Path | None, suffix: str) -> None:
    if out is not None and out.suffix.lower() != suffix:
        raise RunError(f"--out must end in {suffix} for this run; got {out}")
    require_unused([out] if out else [])


def _require_same_data(run: Path, config: Config) -> None:
    try:
        with_same_data(config, RunFolder(run))
    except RunError as error:
        raise RunError(
            f"{error}. To predict from a file as it is now, name it after {run}"
        ) from error


def _check_options(run: Path, request: Request, taken: tuple[str, ...]) -> None:
    for name, purpose in _OPTIONS.items():
        if getattr(request, name) and name not in taken:
            raise RunError(f"--{name} is for a run on {purpose}, which {run} is not")
    if request.prompt and request.file:
        raise RunError("give a file or --prompt, not both")
    if request.beam and request.sample:
        raise RunError("give --beam or --sample, not both")


def _write(answer: Answer, task: Task, out: Path) -> None:
    files = {out: as_file(answer.content, task)[1]}
    if answer.picture is not None:
        suffix, picture = as_file(answer.picture, task)
        files[out.with_suffix(suffix)] = picture
    write_files(files)
    print(f"wrote {' and '.join(map(str, files))}")
