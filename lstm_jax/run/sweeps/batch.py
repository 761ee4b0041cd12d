"""A batch of members, which is all of them unless the search is adaptive: planned, then trained."""

import functools
import threading
from collections.abc import Collection, Sequence
from typing import Any

from rich.console import Console

from lstm_jax.core.settings import is_array
from lstm_jax.run.engine import cluster
from lstm_jax.run.errors import RunError
from lstm_jax.run.show.terminal import progress_bar
from lstm_jax.run.sweeps import halving
from lstm_jax.run.sweeps.cohort import Cohort, CohortLoop, cohorts
from lstm_jax.run.sweeps.folder import CohortFolder, SweepFolder
from lstm_jax.run.sweeps.members import Member, described, groups, swept_leaves
from lstm_jax.run.sweeps.repair import reviewed
from lstm_jax.run.sweeps.space import Space
from lstm_jax.run.sweeps.waves import Mapped


class Planner:
    """Divides members into cohorts, and checks each kind of model. Batches share its programs."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self.programs: dict[Any, Mapped] = {}
        self._loaded: list[Any] = []

    def cohorts(self, members: Sequence[Member]) -> list[Cohort]:
        """Raises `RunError` if any member cannot be trained."""
        search, found = self._space.search, groups(members)
        goals = {member.config.task.goal.metric for member in members}
        if len(goals) > 1 and (search.halving or self._space.adapts):
            raise RunError(f"search cannot compare scores of {' and '.join(sorted(goals))}")
        return [cohort for group in found for cohort in cohorts(group, self._program(group))]

    def _program(self, group: Sequence[Member]) -> Mapped:
        traced, leaves = swept_leaves(group, self._space), enumerate(group[0].leaves)
        constants = tuple(None if i in traced or is_array(leaf) else leaf for i, leaf in leaves)
        if (key := (group[0].structure, constants)) not in self.programs:
            self.programs[key] = Mapped(group, traced, self._space.search, self._loaded)
        return self.programs[key]


def train_batch(
    batch: Sequence[Cohort],
    factor: int | None,
    folder: SweepFolder,
    stop: threading.Event,
    console: Console,
) -> None:
    """Trains what is left of a batch, rung by rung. Raises `KeyboardInterrupt` after saving."""
    members = sorted((m for cohort in batch for m in cohort.members), key=lambda m: m.number)
    dropped: set[int] = set()
    train = functools.partial(_train, folder=folder, dropped=dropped, stop=stop, console=console)

    def home(cohort: Cohort) -> CohortFolder:
        return folder.cohort(cohort.members[0].number)

    def rung(cohort: Cohort, divisor: int) -> int:
        return halving.rung_step(cohort.members[0].config.train, divisor)

    def weakest(divisor: int, factor: int) -> list[int]:
        scores: dict[int, float | None] = {}
        for cohort in batch:
            scores |= train(cohort, rung(cohort, divisor)).standings()
        return halving.weakest(members, scores, dropped, factor)

    for cohort in batch:
        for note in cluster.on_first(functools.partial(reviewed, home(cohort), cohort.members)):
            console.print(f"note: {note}")
    for divisor in halving.rungs(members, factor):
        name = f"dropped-{members[0].number}-{divisor}"
        leaving = folder.decided(name, functools.partial(weakest, divisor, factor or 1))
        for cohort in batch:
            # One that fell back to an earlier checkpoint catches up before it loses members.
            if cluster.on_first(functools.partial(_is_behind, home(cohort), rung(cohort, divisor))):
                train(cohort, rung(cohort, divisor))
        dropped.update(leaving)
        console.print(
            f"after 1/{divisor} of the steps, {len(members) - len(dropped)} members go on"
        )
    for cohort in batch:
        if not cluster.on_first(home(cohort).result.exists):
            loop = train(cohort, None)
            loop.finish()
            console.print(f"{_title(cohort)}: {loop.step} steps in {loop.seconds:.1f} s")


def _is_behind(folder: CohortFolder, step: int) -> bool:
    return not folder.result.exists() and max(folder.checkpoints.steps(), default=0) < step


def _train(
    cohort: Cohort,
    until: int | None,
    folder: SweepFolder,
    dropped: Collection[int],
    stop: threading.Event,
    console: Console,
) -> CohortLoop:
    first = cohort.members[0]
    loop = CohortLoop(cohort, folder.cohort(first.number), dropped)
    with progress_bar(console, loop.step, until or first.config.train.steps) as move_bar:
        if not loop.run(stop, move_bar, until):
            raise KeyboardInterrupt
    return loop


def _title(cohort: Cohort) -> str:
    first, *others = members = cohort.members
    shared = {k: v for k, v in first.swept.items() if all(m.swept[k] == v for m in others)}
    count = f"{len(members):,} members in waves of {cohort.mapped.size}" if others else "1 member"
    return ", ".join(filter(None, [described(shared), count, cohort.mapped.checked.backend]))
