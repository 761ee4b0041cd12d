"""The folder of a sweep. Once the sweep has ended, it is also the run folder of its best member."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lstm_jax.run import cluster
from lstm_jax.run.errors import RunError
from lstm_jax.run.folder import RunFolder, read_json

Outcome = dict[str, Any]
"""How a member ended: its `member` number, `trial`, `swept` values, `config` and `result`."""


class SweepFolder(RunFolder):
    """The paths of one sweep."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self.space = self.path / "sweep.yaml"
        self.results = self.path / "results.csv"
        self.summary = self.path / "summary.csv"
        self.members = self.path / "members"

    def require_sweep(self) -> None:
        """Raises `RunError` unless a sweep was started here."""
        if not self.space.is_file():
            raise RunError(f"{self.path} holds no sweep: it has no {self.space.name}")
        self.require_known_format()

    def require_empty(self) -> None:
        if self.space.exists():
            raise RunError(f"{self.path} already holds a sweep; pass --resume or another --out")
        super().require_empty()

    def cohort(self, first_member: int) -> RunFolder:
        """Where members that train in step are kept: a run folder with an axis of members."""
        return RunFolder(self.members / str(first_member))

    def finished_cohorts(self) -> Iterator[tuple[RunFolder, list[Outcome]]]:
        """Each with how its members ended, in the order of that axis."""
        for path in sorted(self.members.glob("*/result.json")):
            yield RunFolder(path.parent), read_json(path)

    def decided(self, name: str, decide: Callable[[], Any]) -> Any:
        """A decision, made once and kept, so that a resumed sweep stands by it."""
        path = self.members / f"{name}.json"
        if not cluster.on_first(path.exists):
            decision = decide()  # It may train, so every process takes part.
            cluster.on_first(lambda: self.members.mkdir(exist_ok=True))
            cluster.on_first(lambda: self.write_json(path, decision))
        return cluster.on_first(lambda: read_json(path))
