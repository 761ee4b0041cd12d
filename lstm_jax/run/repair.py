"""Before a resume: restoring what is damaged, or setting it aside to be computed again."""

import json
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from lstm_jax.run import spares
from lstm_jax.run.documents import dotted, parse_document
from lstm_jax.run.errors import RunError
from lstm_jax.run.files import PARTIAL, write_files
from lstm_jax.run.folder import RunFolder
from lstm_jax.run.loading import read_arrays, read_scalers
from lstm_jax.run.records import require_shape


def repaired(folder: RunFolder, editable: Collection[str] = RunFolder.may_change) -> Iterator[str]:
    """Repairs a locked folder, and yields a line on each thing that it does."""
    yield from restored(folder, editable)
    yield from discarded(folder, folder.params, lambda: read_arrays(folder.params))
    yield from discarded(folder, folder.fitted, lambda: read_scalers(folder))
    yield from discarded(folder, folder.result, folder.read_result)
    yield from _without_damaged_rows(folder)
    yield from _without_damaged_checkpoints(folder)


def restored(folder: RunFolder, editable: Collection[str] = ()) -> Iterator[str]:
    """Makes each file and its spare agree, but for the `editable` keys of a config."""
    for partial in (*folder.path.glob(f"*{PARTIAL}"), *folder.spares.glob(f"*{PARTIAL}")):
        if partial.name.startswith("."):
            partial.unlink()
    for path in spares.originals(folder.path):
        whole, found = spares.content(path), path.read_bytes() if path.is_file() else None
        if whole is None:
            spares.place(path).unlink()
            if found is not None:
                folder.write(path, found)
            yield f"{spares.place(path)} was damaged, and is made again"
        elif found is None:
            write_files({path: whole}, replace=True)
            yield f"{path} was missing, and is restored from its spare"
        elif found != whole and not (path.suffix == ".yaml" and _is_edit(whole, found, editable)):
            kept = folder.set_aside(path, keep_spare=True)
            write_files({path: whole}, replace=True)
            yield f"{path} was damaged or changed, and is restored from its spare; see {kept}"


def discarded(folder: RunFolder, path: Path, read: Callable[[], object]) -> Iterator[str]:
    """Sets a file aside if `read` refuses it, as when it had no spare."""
    try:
        if path.exists():
            read()
    except RunError:
        yield f"{path} was damaged, and will be made again; see {folder.set_aside(path)}"


def _is_edit(whole: bytes, found: bytes, editable: Collection[str]) -> bool:
    try:
        before, now = (dotted(parse_document(content)) for content in (whole, found))
    except ValueError:
        return False
    return before.keys() == now.keys() and all(
        before[key] == value
        or (key in editable and (value is None or isinstance(value, int | float)))
        for key, value in now.items()
    )


def _without_damaged_rows(folder: RunFolder) -> Iterator[str]:
    def is_whole(line: bytes) -> bool:
        try:
            return bool(require_shape(folder.row_shape, json.loads(line)))
        except ValueError:
            return False

    if not folder.metrics.exists():
        if any(folder.checkpoints.steps()):
            yield f"{folder.metrics} is missing, and starts again from the latest checkpoint"
        return
    lines = folder.metrics.read_bytes().split(b"\n")[:-1]
    if len(whole := list(filter(is_whole, lines))) < len(lines):
        kept = folder.set_aside(folder.metrics)
        folder.write(folder.metrics, b"".join(line + b"\n" for line in whole))
        yield f"{folder.metrics} was damaged, and keeps its {len(whole)} whole lines; see {kept}"


def _without_damaged_checkpoints(folder: RunFolder) -> Iterator[str]:
    steps, damaged = folder.checkpoints.steps(), {}
    for step in steps:
        try:
            folder.checkpoints.restore(step=step)
        except RunError as error:
            damaged[step] = error
    # That all are unreadable is likelier the fault of this machine than of the files.
    if len(damaged) == len(steps) > 1:
        raise RunError(
            f"{damaged[steps[-1]]}, nor any other; start.path can still take the weights"
        )
    latest = max(set(steps) - set(damaged), default=0)
    for step, reason in damaged.items():
        kept = folder.set_aside(folder.checkpoints.folder(step))
        yield f"{reason}; going on from step {latest}; see {kept}"
