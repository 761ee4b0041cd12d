"""Before a resume: restoring what is damaged, or setting it aside to be computed again."""

import json
import os
import reprlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from lstm_jax.run.errors import RunError
from lstm_jax.run.store import spares
from lstm_jax.run.store.documents import dotted, parse_document
from lstm_jax.run.store.files import PARTIALS, write_files
from lstm_jax.run.store.folder import RunFolder
from lstm_jax.run.store.records import require_shape
from lstm_jax.run.store.weights import read_arrays, read_scalers

_NAMED = 3


def repaired(folder: RunFolder, editable: Collection[str] = ()) -> Iterator[str]:
    """Repairs a locked folder, and yields a line on each thing that it does."""
    yield from restored(folder, editable or folder.may_change)
    yield from discarded(folder, folder.params, lambda: read_arrays(folder.params))
    yield from discarded(folder, folder.fitted, lambda: read_scalers(folder))
    yield from discarded(folder, folder.result, folder.read_result)
    yield from _without_damaged_rows(folder)
    yield from _without_damaged_checkpoints(folder)


def restored(folder: RunFolder, editable: Collection[str] = ()) -> Iterator[str]:
    """Makes each file and its spare agree, but for the `editable` keys of a config."""
    for partial in (*folder.path.glob(PARTIALS), *folder.spares.glob(PARTIALS)):
        if partial.is_file():  # A folder may be that of an `extract`, which needs no lock here.
            partial.unlink()
    for path in spares.originals(folder.path):
        whole, found = spares.content(path), path.read_bytes() if path.is_file() else None
        if whole is None:
            spares.place(path).unlink()
            if found is not None and not path.is_symlink():
                folder.write(path, found)
            yield f"{spares.place(path)} was damaged, and is made again"
        elif found is None:
            write_files({path: whole}, replace=True)
            yield f"{path} was missing, and is restored from its spare"
        elif found != whole:
            yield from _reconciled(folder, path, whole, found, editable)


def discarded(folder: RunFolder, path: Path, read: Callable[[], object]) -> Iterator[str]:
    """Sets a file aside if `read` refuses it, as when it had no spare."""
    try:
        if path.exists():
            read()
    except RunError:
        yield f"{path} was damaged, and will be made again; see {folder.set_aside(path)}"


def _reconciled(
    folder: RunFolder, path: Path, whole: bytes, found: bytes, editable: Collection[str]
) -> Iterator[str]:
    """A changed digit may be an edit or damage, so each setting that is kept or undone is named."""
    changes = _changes(whole, found) if path.suffix == ".yaml" else None
    if changes is not None and all(_may_stand(key, *changes[key], editable) for key in changes):
        if changes:
            yield f"{path} was edited: {_listed(changes)}"
        return
    kept = folder.set_aside(path, keep_spare=True)
    write_files({path: whole}, replace=True)
    undone = {key: (now, before) for key, (before, now) in (changes or {}).items()}
    advice = (
        f". That sets {_listed(undone)}. A resume may change only {', '.join(editable)}; to "
        "train with other settings, give that file and another --out"
    )
    yield (
        f"{path} was damaged or changed, and is restored from its spare; see {kept}"
        + advice * bool(undone)
    )


def _changes(whole: bytes, found: bytes) -> dict[str, tuple[Any, Any]] | None:
    """The old and the new value of each key that differs, with `...` for none."""
    try:
        before, now = (dotted(parse_document(content)) for content in (whole, found))
    except ValueError:
        return None
    pairs = {key: (before.get(key, ...), now.get(key, ...)) for key in before | now}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def _may_stand(key: str, before: Any, now: Any, editable: Collection[str]) -> bool:
    if key.endswith("path"):  # It has moved, and its hash will tell whether it is the same.
        return _exists(now) and bool(before) and before is not ... and not _exists(before)
    return key in editable and before is not ... and (now is None or isinstance(now, int | float))


def _exists(names: Any) -> bool:
    return bool(names) and all(
        isinstance(name, str) and os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111
        for name in (names if isinstance(names, list) else [names])
    )


def _listed(changes: dict[str, tuple[Any, Any]]) -> str:
    def spelt(value: Any) -> str:
        return "absent" if value is ... else reprlib.repr(value)

    named = [f"{key} from {spelt(old)} to {spelt(new)}" for key, (old, new) in changes.items()]
    return ", ".join(named[:_NAMED]) + f", and {len(named) - _NAMED} more" * (len(named) > _NAMED)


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
