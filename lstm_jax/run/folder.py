"""The run folder: its files, and who may write them."""

import contextlib
import itertools
import json
import os
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import filelock

from lstm_jax.run.checkpoints import Checkpoints
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.formats import FORMAT, format_of

Row = dict[str, Any]
"""One line of `metrics.jsonl`."""

_LOCK = ".lock"
_PARTIAL = ".partial"


class RunFolder:
    """The paths of one run."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.jsonl"
        self.result = self.path / "result.json"
        self.params = self.path / "params.npz"
        self.fitted = self.path / "fitted.json"
        self.plot = self.path / "learning-curve.png"
        self.tensorboard = self.path / "tensorboard"
        self.checkpoints = Checkpoints(self.path / "checkpoints")

    @classmethod
    def fresh(cls, name: str) -> Self:
        """Creates `runs/NAME`, or the first of `runs/NAME-2`, `runs/NAME-3`, ... that is free."""
        Path("runs").mkdir(exist_ok=True)
        for number in itertools.count(1):
            path = Path("runs", name if number == 1 else f"{name}-{number}")
            with contextlib.suppress(FileExistsError):
                path.mkdir()
                break
        return cls(path)

    def require_run(self) -> None:
        """Raises `RunError` unless a run was started here."""
        if not self.config.is_file():
            raise RunError(f"{self.path} holds no run: it has no {self.config.name}")
        self.require_known_format()

    def require_known_format(self) -> None:
        """Raises `RunError` if a later version wrote the folder, which this one might misread."""
        try:
            later = read_json(self.result)["format"] > FORMAT
        except (RunError, KeyError, TypeError):  # Nothing else needs the result.
            later = False
        if later or format_of(self.config) > FORMAT:
            raise RunError(f"a later version of lstm-jax wrote {self.path}; upgrade to open it")

    def require_empty(self) -> None:
        """Raises `RunError` if a new run here would mix with anything."""
        if self.config.exists():
            raise RunError(f"{self.path} already holds a run; pass --resume or another --out")
        for path in (self.path, *self.path.parents):
            if path.exists() and not path.is_dir():
                raise RunError(f"{path} is not a folder; pass another --out")
        if any(entry.name not in (_LOCK, _PARTIAL) for entry in self.path.glob("*")):
            raise RunError(f"{self.path} is not empty; pass another --out")

    def require_unchanged(
        self, before: Mapping[str, Any], now: Mapping[str, Any], may_change: Sequence[str]
    ) -> None:
        """Raises `RunError` if resuming would change a setting, by dotted key, that must stay."""
        for key in {**before, **now}:
            if before.get(key) != now.get(key) and key not in may_change:
                raise RunError(
                    f"cannot resume {self.path}: {key} was {reprlib.repr(before.get(key))} and is "
                    f"now {reprlib.repr(now.get(key))}; only {', '.join(may_change)} may change"
                )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Creates the folder and keeps other runs out. A killed process lets go by itself."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
        except filelock.Timeout as error:
            raise RunError(f"another process is training in {self.path}") from error
        with lock:
            yield

    def write(self, path: Path, content: str | bytes) -> None:
        """Replaces the file at once, so that a kill leaves the old content or the new."""
        partial = self.path / _PARTIAL
        with blame(f"cannot write {path}"), partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)

    def write_json(self, path: Path, content: Any) -> None:
        """Like `write`."""
        self.write(path, json.dumps(content, indent=2, allow_nan=False) + "\n")

    def append_rows(self, rows: Iterable[Row]) -> None:
        """Adds lines to the metrics."""
        with blame(f"cannot write {self.metrics}"), self.metrics.open("a", -1, "utf-8") as file:
            file.write("".join(map(_line, rows)))

    def rows(self) -> list[Row]:
        """The metrics so far, without a last line that a kill cut short."""
        with blame(self.metrics):
            text = self.metrics.read_text("utf-8") if self.metrics.exists() else ""
            rows = [json.loads(line) for line in text.split("\n")[:-1]]
            if not all(isinstance(row, dict) and "step" in row for row in rows):
                raise ValueError("expected one object with a step on every line")
            return rows

    def keep_rows(self, keep: Callable[[int], bool]) -> None:
        """Drops the metrics of all steps but those to `keep`."""
        self.write(self.metrics, "".join(_line(row) for row in self.rows() if keep(row["step"])))


def read_json(path: Path) -> Any:
    """The content of a file that `write_json` wrote."""
    with blame(path):
        return json.loads(path.read_text("utf-8"))


def _line(row: Row) -> str:
    return json.dumps(row, allow_nan=False) + "\n"
