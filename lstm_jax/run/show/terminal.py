"""Reporting a run as it goes: to the terminal, and to TensorBoard."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from lstm_jax.run.errors import RunError
from lstm_jax.run.store.documents import dotted
from lstm_jax.run.store.folder import Row


def plain_console(quiet: bool = False) -> Console:
    """A console that prints users' names and paths as they are, never as markup."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=quiet)


def format_scores(scores: Mapping[str, float]) -> str:
    """As in `mse 0.00123`."""
    return "  ".join(f"{name} {score:.4g}" for name, score in scores.items())


def format_row(row: Row, steps: int) -> str:
    """One validation of a run of `steps`."""
    skipped = f"  ({row['skipped']} non-finite updates skipped)" if row["skipped"] else ""
    return (
        f"step {row['step']:>{len(str(steps))}}/{steps}  {row['seconds']:6.1f} s  "
        f"loss {row['loss']:<9.4g}  validation {format_scores(row['validation'])}{skipped}"
    )


@contextlib.contextmanager
def progress_bar(console: Console, start: int, steps: int) -> Iterator[Callable[[int], None]]:
    """A function that moves the bar to a step. Off a terminal there is no bar."""
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    if console.quiet or not console.is_terminal:
        yield lambda step: None
        return
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("", total=steps, completed=start)
        yield lambda step: bar.update(task, completed=step)


def tensorboard_writer() -> Any:
    """The writer's class, from an optional dependency."""
    try:
        from tensorboardX import SummaryWriter  # type: ignore[import-untyped]
    except ImportError as error:
        raise RunError("train.tensorboard needs: pip install 'lstm-jax[tensorboard]'") from error
    return SummaryWriter


@contextlib.contextmanager
def tensorboard_log(path: Path | None, start: int) -> Iterator[Callable[[Row], None]]:
    """A function that logs a row under `path`, if any. Events after `start` are superseded."""
    if path is None:
        yield lambda row: None
        return
    with tensorboard_writer()(str(path.resolve()), purge_step=start + 1) as writer:

        def log(row: Row) -> None:
            for name, value in dotted(row).items():
                if name != "step":
                    writer.add_scalar(name.replace(".", "/"), value, row["step"])
            writer.flush()

        yield log
