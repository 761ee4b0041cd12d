"""`lstm-jax predict`: a trained model on a new file, or on a prompt."""

import dataclasses
import itertools
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.loading import read_run
from lstm_jax.run.reports import as_file, net_of
from lstm_jax.run.sampling import continue_text
from lstm_jax.tasks.application import Answer, Application, Request
from lstm_jax.tasks.real.text import Text


def predict(
    run: Path, request: Request, prompt: str, reading: Mapping[str, Any], out: Path | None
) -> None:
    """Writes the answer to `out`, with any plot beside it. Without `out`, text is printed."""
    if not 0 <= request.temperature < math.inf:
        raise RunError(f"--temperature must be 0 or more; got {request.temperature}")
    config, model, params = read_run(run)
    task = config.task
    if isinstance(task, Text) and task.alphabet is not None:
        if request.file or out:
            raise RunError(f"{run} was trained on text: it takes --prompt, and no file or --out")
        print(continue_text(model, params, task.alphabet, prompt, request))
        return
    if not isinstance(task, Application):
        raise RunError(
            f"{run} was not trained on text or on a file of your own; load it in Python with "
            "lstm_jax.load_run"
        )
    if prompt:
        raise RunError(f"--prompt is for a run on text; give {run} a file")
    if request.length and not task.samples:
        raise RunError(
            f"--length is for text and music; {run} predicts as far as it was trained to"
        )
    if out is None and task.suffix != ".csv":
        names = (run / f"prediction-{number}{task.suffix}" for number in itertools.count(1))
        out = next(name for name in names if not any(run.glob(f"{name.stem}.*")))
    if out is not None and out.suffix.lower() != task.suffix:
        raise RunError(f"--out must end in {task.suffix} for this run; got {out}")
    with blame("cannot predict"):
        task = dataclasses.replace(task, read=dataclasses.replace(task.read, **reading))
        answer = task.apply(net_of(config, params), request)
    for note in dict.fromkeys(answer.notes):
        print(f"note: {note}", file=sys.stderr)
    if out is None:
        print(as_file(answer.content, task)[1].decode(), end="")
    else:
        _write(answer, task, out)


def _write(answer: Answer, task: Application, out: Path) -> None:
    files = {out: as_file(answer.content, task)[1]}
    if answer.picture is not None:
        suffix, picture = as_file(answer.picture, task)
        files[out.with_suffix(suffix)] = picture
    if taken := [path for path in files if path.exists()]:
        raise RunError(f"{taken[0]} already exists; pass another --out")
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, written in files.items():
        with path.open("xb") as file:
            file.write(written)
    print(f"wrote {' and '.join(map(str, files))}")
