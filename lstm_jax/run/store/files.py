"""Writing files, whole or not at all, and over nothing that a run does not own."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from lstm_jax.run.errors import RunError, blame

PARTIAL = ".partial"
"""Ends the name of a file that is still being written, or was when its process was killed."""
PARTIALS = f".{'[0-9a-f]' * 16}{PARTIAL}"
"""The glob of such names."""


def write_files(files: Mapping[Path, bytes], *, replace: bool = False) -> None:
    """Gives the files their names, in order, once all are on the disk.

    Unless it may `replace`, a name that is taken is an error, and then none is written.
    """
    if not replace:
        require_unused(files)
    partials = {path: _partial_in(path.parent) for path in files}
    with contextlib.ExitStack() as tidying, contextlib.ExitStack() as undoing:
        for path, partial in partials.items():
            with blame(f"cannot write {path}"):
                path.parent.mkdir(parents=True, exist_ok=True)
                with partial.open("xb") as file:
                    tidying.callback(partial.unlink, missing_ok=True)
                    file.write(files[path])
                    file.flush()
                    os.fsync(file.fileno())
        for path, partial in partials.items():
            with blame(f"cannot write {path}"):
                if replace:
                    partial.replace(path)
                else:
                    _name_new(partial, path)
                    undoing.callback(path.unlink)
        undoing.pop_all()


@contextlib.contextmanager
def whole_folder(path: Path, last: str) -> Iterator[Path]:
    """A hidden folder to fill, which then becomes `path`.

    If that exists, it may be someone's working directory. It then takes the files, `last` last.
    """
    partial = _partial_in(path if path.is_dir() else path.parent)
    with blame(f"cannot write {path}"):
        partial.mkdir(parents=True)
    try:
        yield partial
        entries = sorted(partial.iterdir(), key=lambda entry: entry.name == last)
        moves = {e: path / e.name for e in entries} if partial.parent == path else {partial: path}
        require_unused(moves.values())
        with blame(f"cannot write {path}"):
            for source, target in moves.items():
                source.rename(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def require_unused(paths: Iterable[Path]) -> None:
    """Raises `RunError` if anything has one of these names, even a link to nothing."""
    for path in filter(os.path.lexists, paths):
        raise RunError(f"{path} already exists; move it away, or choose another name")


def unused(path: Path) -> Path:
    """`path`, or the first of `NAME-2`, `NAME-3`, ... that is free, with the same suffix."""
    free, number = path, 1
    while os.path.lexists(free):
        number += 1
        free = path.with_stem(f"{path.stem}-{number}")
    return free


def _partial_in(folder: Path) -> Path:
    return folder / f".{secrets.token_hex(8)}{PARTIAL}"


def _name_new(partial: Path, path: Path) -> None:
    try:
        os.link(partial, path)  # Unlike a rename, it fails if the name has been taken meanwhile.
    except OSError:  # Or if the file system has no links.
        require_unused([path])
        partial.rename(path)
