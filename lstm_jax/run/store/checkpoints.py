"""Orbax checkpoints, one folder per step."""

import contextlib
import functools
import hashlib
import json
import logging
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from lstm_jax.core.naming import by_name
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.store.arrays import from_arrays, to_arrays
from lstm_jax.run.store.files import unused

_KEPT = 2
# The room on a disk for an array's folder and description.
_OVERHEAD = 2**13
# Orbax would read a flipped bit as another number.
_CHECKSUMS = "checksums.json"
_UNFINISHED = ".orbax-checkpoint-tmp"
# Orbax makes a folder of each name, and some file systems take `W` for `w`. Any array with another
# name is stored by number, and the names in the array `_ALIASES`.
_SAFE_NAME = re.compile(r"[a-z0-9_][a-z0-9_.]{0,199}")
_ALIASES = "aliases"
_SINCE_FORMAT_2 = ("state.tallies.", "step_times")


class Checkpoints:
    """Saves before returning, so that a failed write fails the run.

    A folder gets its step's name once it is whole and sealed, so a kill leaves the one before.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def folder(self, step: int) -> Path:
        """Where that checkpoint is."""
        return self._path / str(step)

    def steps(self) -> list[int]:
        """The saved steps, in order."""
        folders = [folder for folder in self._path.glob("*") if folder.name.isdecimal()]
        return sorted(int(folder.name) for folder in folders if any(folder.glob("*")))

    def save(self, step: int, tree: Any) -> None:
        """Adds `step` unless it is there, and then drops old and half-written checkpoints."""
        if step in self.steps():
            return
        folder, arrays = self.folder(step), _aliased(to_arrays(tree))
        unsealed = unused(self._path / f"new-{step}{_UNFINISHED}").resolve() / str(step)
        with blame(f"cannot write the checkpoint {folder}"):
            unsealed.parent.mkdir(parents=True)
            try:
                _write(unsealed, arrays)
                _seal(unsealed)
                unsealed.rename(folder)
            finally:
                shutil.rmtree(unsealed.parent, ignore_errors=True)
        self.remove(self.steps()[:-_KEPT])

    def remove(self, steps: list[int]) -> None:
        """And any that is half written. Each is renamed first, lest a kill leave a part of it."""
        for step in steps:
            self.folder(step).rename(unused(self._path / f"old-{step}{_UNFINISHED}"))
        for stale in self._path.glob(f"*{_UNFINISHED}*"):
            shutil.rmtree(stale)

    def restore(self, template: Any = None, step: int | None = None) -> Any:
        """The latest, or that of `step`, as NumPy arrays: like `template`, or else by name."""
        folder = self.folder(self.steps()[-1] if step is None else step)
        try:
            _verify(folder)
            with _quietly():
                arrays = _unaliased(_checkpointer().restore(folder.resolve()))
            if template is None:
                return arrays
            return from_arrays(_empty_additions(template) | arrays, template)
        except MemoryError:
            raise
        except Exception as error:  # Orbax reports damage with many types, even bare Exception.
            reason = str(error).partition("\n")[0][:200]
            raise RunError(f"cannot read the checkpoint {folder} ({reason})") from error


def _empty_additions(template: Any) -> dict[str, np.ndarray]:
    """Format 1 kept none."""
    return {
        name: np.zeros(like.shape, like.dtype)
        for name, like in by_name(template).items()
        if name.startswith(_SINCE_FORMAT_2)
    }


def _aliased(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    if not (unsafe := [name for name in arrays if not _SAFE_NAME.fullmatch(name)]):
        return arrays
    aliases = {name: f"alias_{number}" for number, name in enumerate(unsafe)}
    stored = {aliases.get(name, name): array for name, array in arrays.items()}
    return stored | {_ALIASES: np.frombuffer(json.dumps(aliases).encode(), np.uint8)}


def _unaliased(stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    aliases = json.loads(stored.pop(_ALIASES).tobytes()) if _ALIASES in stored else {}
    names = {alias: name for name, alias in aliases.items()}
    return {names.get(name, name): array for name, array in stored.items()}


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Orbax logs the traceback of an error that it goes on to raise, and warns of no OCDBT."""
    logger = logging.getLogger("absl")
    disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = disabled


def _checkpointer() -> Any:
    # Slow to import, which loading a run is spared.
    import orbax.checkpoint as ocp  # type: ignore[import-untyped]

    # One process saves whole arrays, so it must not wait for the others.
    rank = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=rank, active_processes={rank})
    # OCDBT finds its parts by a glob, which misses them under a folder named like `runs [old]`.
    handler = ocp.PyTreeCheckpointHandler(
        use_ocdbt=False, multiprocessing_options=alone, type_handler_registry=_array_handlers()
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


@functools.cache
def _array_handlers() -> Any:
    from orbax.checkpoint import type_handlers

    class Apart(type_handlers.NumpyHandler):
        """Writes that outlive a failed one of their batch would each print a traceback."""

        async def serialize(self, values: Any, infos: Any, args: Any = None) -> list[Any]:
            writes: list[Any] = []
            for value, info, own in zip(values, infos, args, strict=True):
                writes += await super().serialize([value], [info], [own])
            return [_Together(writes)]

    return type_handlers.create_type_handler_registry((np.ndarray, Apart()))


class _Together(NamedTuple):
    """A future that lets every write end before it reports a failure."""

    writes: list[Any]

    def result(self, timeout: float | None = None) -> None:
        with contextlib.ExitStack() as waiting:
            for write in self.writes:
                waiting.callback(write.result, timeout)


def _write(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    try:
        with _quietly():
            _checkpointer().save(folder, arrays)
    except ValueError:
        # TensorStore gives no error number. A plain write as large will, if the disk is at fault.
        with tempfile.TemporaryFile(dir=folder.parent) as file:
            file.writelines(array.tobytes() + bytes(_OVERHEAD) for array in arrays.values())
        raise


def _seal(folder: Path) -> None:
    files = sorted([*folder.glob("*/*"), folder / "_METADATA"])
    checksums = {file.relative_to(folder).as_posix(): _checksum(file) for file in files}
    (folder / _CHECKSUMS).write_text(json.dumps(checksums), "utf-8")


def _verify(folder: Path) -> None:
    for name, checksum in json.loads((folder / _CHECKSUMS).read_bytes()).items():
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise ValueError(f"{_CHECKSUMS} names a file outside it")
        if not (folder / name).is_file() or _checksum(folder / name) != checksum:
            raise ValueError(f"{name} is damaged")


def _checksum(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
