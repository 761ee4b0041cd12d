"""The folder of a sweep. Once the sweep has ended, it is also the run folder of its best member."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lstm_jax.run.engine import cluster
from lstm_jax.run.errors import RunError
from lstm_jax.run.store import spares
from lstm_jax.run.store.folder import RunFolder
from lstm_jax.run.store.records import DecisionShape, MemberRowShape, OutcomesShape

Outcome = dict[str, Any]
"""How a member ended: its `member` number, `trial`, `swept` values, `config` and `result`."""


class CohortFolder(RunFolder):
    """Where members that train in step are kept: a run folder with an axis of members."""

    row_shape = MemberRowShape
    result_shape = OutcomesShape


class SweepFolder(RunFolder):
    """The paths of one sweep."""

    command = kind = "sweep"
    may_change = ("search.wave",)

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self.marker = self.space = self.path / "sweep.yaml"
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

    def has_begun(self) -> bool:
        marked = self.space.is_file() or spares.place(self.space).exists()
        return marked or any(self.members.glob("trials-0.json"))

    def cohort(self, first_member: int) -> CohortFolder:
        """That of the members which train in step with this one."""
        return CohortFolder(self.members / str(first_member))

    def cohorts(self) -> list[CohortFolder]:
        """All that have begun."""
        names = (path.name for path in self.members.glob("*"))
        return [self.cohort(number) for number in sorted(map(int, filter(str.isdecimal, names)))]

    def finished_cohorts(self) -> Iterator[tuple[CohortFolder, list[Outcome]]]:
        """Each with how its members ended, in the order of that axis."""
        return ((own, own.read_result()) for own in self.cohorts() if own.result.exists())

    def decided(self, name: str, decide: Callable[[], Any]) -> Any:
        """A decision, made once and kept, so that a resumed sweep stands by it."""
        path = self.members / f"{name}.json"
        if not cluster.on_first(path.exists):
            decision = decide()  # It may train, so every process takes part.
            cluster.on_first(lambda: self.write_json(path, decision))
        return cluster.on_first(lambda: self.read_json(path, DecisionShape))
