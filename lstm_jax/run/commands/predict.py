"""`lstm-jax predict` and `predict`: a trained model on a new file, or on a prompt."""

import contextlib
import dataclasses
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
from lstm_jax.data.text import read_stream
from lstm_jax.run.commands.playing import played
from lstm_jax.run.commands.sampling import continue_text
from lstm_jax.run.commands.train import Run
from lstm_jax.run.config.schema import from_tree, to_tree
from lstm_jax.run.config.sections import Config
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.show.reports import as_file, net_of
from lstm_jax.run.store import frames
from lstm_jax.run.store.files import require_unused, write_files
from lstm_jax.run.store.folder import RunFolder
from lstm_jax.run.store.inputs import with_same_data
from lstm_jax.run.store.weights import read_run
from lstm_jax.tasks import Task
from lstm_jax.tasks.application import Answer, Application, Net, Request
from lstm_jax.tasks.control.environment import Environment
from lstm_jax.tasks.real.text import Text

_DEFAULT_EPISODES = 10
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
    data: frames.Frame | str | Path | None = None,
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
    folder = Path(getattr(run, "folder", run))  # type: ignore[arg-type]
    config, _, params = read_run(folder)
    task = config.task
    request = Request(seed=seed, episodes=episodes)
    with contextlib.ExitStack() as stack:
        if isinstance(data, frames.Frame):
            if not task.reads_tables:
                raise RunError(f"{folder} was not trained on a table, so it takes no DataFrame")
            file = stack.enter_context(frames.stored(data, getattr(task, "time", None)))
            request = request._replace(file=file)
        elif isinstance(data, str | os.PathLike):
            with blame("cannot predict"):
                request = request._replace(file=find_data(os.fspath(data)))
        elif data is not None:
            raise RunError(f"expected a DataFrame or the path of a file; got {type(data).__name__}")
        if isinstance(task, Environment):
            answer = _played(folder, task, net_of(config, params), request)
        elif getattr(task, "suffix", None) == ".csv":
            answer = _applied(folder, config, params, request, read or {})
        else:
            raise RunError(f"{folder} answers with no table; use lstm-jax predict, or load_run")
    for note in dict.fromkeys(answer.notes):
        of_frame = isinstance(data, frames.Frame)
        warnings.warn(frames.in_users_terms(note, file) if of_frame else note, stacklevel=2)
    assert isinstance(answer.content, pd.DataFrame)
    return answer.content.reset_index(drop=True)


def command(run: Path, request: Request, reading: Mapping[str, Any], out: Path | None) -> None:
    """Writes the answer to `out`, with any plot beside it. Without `out`, text is printed."""
    if not 0 <= request.temperature < math.inf:
        raise RunError(f"--temperature must be 0 or more; got {request.temperature}")
    config, model, params = read_run(run)
    task = config.task
    if request.file is not None:
        piped = str(request.file) == "-" and "prompt" in getattr(task, "options", ())
        with blame("cannot predict"):
            request = request._replace(file=None if piped else find_data(str(request.file)))
    if isinstance(task, Text) and task.alphabet is not None:
        if request.file or out:
            raise RunError(f"{run} was trained on text: it takes --prompt, and no file or --out")
        _check_options(run, request, ("prompt", "length", "sample"))
        print(continue_text(model, params, task.alphabet, request.prompt, request))
        return
    if isinstance(task, Environment):
        _play(run, task, net_of(config, params), request, out)
        return
    if not isinstance(task, Application):
        raise RunError(
            f"{run} was not trained on text, an environment or a file of your own; load it in "
            "Python with lstm_jax.load_run"
        )
    if out is None and task.suffix not in (".csv", ".txt"):
        out = _unused(run, task.suffix)
    _check_out(out, task.suffix)
    answer = _applied(run, config, params, request._replace(pictured=out is not None), reading)
    for note in dict.fromkeys(answer.notes):
        print(f"note: {note}", file=sys.stderr)
    if out is None:
        print(as_file(answer.content, task)[1].decode(), end="")
    else:
        _write(answer, task, out)


def _applied(
    run: Path, config: Config, params: Params, request: Request, reading: Mapping[str, Any]
) -> Answer:
    task: Any = config.task
    _check_options(run, request, task.options)
    if request.file is None and task.rereads:
        _require_same_data(run, config)
    with blame("cannot predict"), frames.kept_in(run):
        read = from_tree(Reading, to_tree(task.read) | dict(reading), "read")
        read = dataclasses.replace(read, format_1=task.format_1)
        task = dataclasses.replace(task, read=read)
        if "prompt" in task.options and not (request.file or request.prompt):
            typed = read_stream(sys.stdin.buffer, "standard input", task.read.encoding)
            request = request._replace(prompt=typed)
        return task.apply(net_of(config, params), request)


def _played(run: Path, world: Environment, net: Net, request: Request) -> Answer:
    _check_options(run, request, ("episodes",))
    if request.file:
        raise RunError(f"{run} plays episodes of its environment, and takes no file")
    with blame("cannot predict"):
        return played(world, net, request.seed, request.episodes or _DEFAULT_EPISODES)


def _play(run: Path, world: Environment, net: Net, request: Request, out: Path | None) -> None:
    _check_out(out, ".csv")
    answer = _played(run, world, net, request)
    print(as_file(answer.content, world)[1].decode(), end="")
    _write(answer, world, out or _unused(run, ".csv"))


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
