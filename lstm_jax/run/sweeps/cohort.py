"""Members that train in step, and the loop that they share."""

import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

import jax
import numpy as np

from lstm_jax.run.config.schema import to_tree
from lstm_jax.run.engine import cluster
from lstm_jax.run.engine.loop import Loop
from lstm_jax.run.engine.memory import size_in_bytes
from lstm_jax.run.store.folder import RunFolder
from lstm_jax.run.store.result import conclude
from lstm_jax.run.store.weights import save_fitted, save_params
from lstm_jax.run.sweeps.members import Member
from lstm_jax.run.sweeps.waves import Mapped, Waves
from lstm_jax.tasks.task import Scores
from lstm_jax.training.trainer import TrainState

# Not a share of the memory, so that a sweep divides the same way when it resumes elsewhere.
_STATE_BYTES = 2**30


class Cohort(NamedTuple):
    """Members of one group whose states fit in the host's memory together."""

    members: Sequence[Member]
    mapped: Mapped


def cohorts(group: Sequence[Member], mapped: Mapped) -> list[Cohort]:
    """A group in as few parts as will do, which is one unless its models are large."""
    size = max(_STATE_BYTES // size_in_bytes(mapped.checked.template), 1)
    return [Cohort(group[start : start + size], mapped) for start in range(0, len(group), size)]


class CohortLoop(Loop):
    """Writes every member's metrics into one file, and their results at the end."""

    def __init__(self, cohort: Cohort, folder: RunFolder, dropped: Collection[int]) -> None:
        self._members, self._checked = cohort.members, cohort.mapped.checked
        self._waves = Waves(cohort.mapped, cohort.members)
        self._waves.dropped[:] = [member.number in dropped for member in cohort.members]
        config = cohort.members[0].config
        super().__init__(config, self._waves, self._waves.template, folder, time.monotonic())

    def standings(self) -> dict[int, float | None]:
        """Each member's best validation score so far, or None if it has diverged."""
        state = self.state
        return {
            member.number: None if diverged else float(score)
            for member, diverged, score in zip(
                self._members, state.diverged, state.best.score, strict=True
            )
        }

    def finish(self) -> None:
        """Tests the members, and writes how each ended."""
        metrics = self._waves.test(self.state)
        cluster.on_first(lambda: self._write_outcomes(metrics))

    def _begin(self) -> None:
        self._folder.remove(self._folder.result)
        super()._begin()
        save_fitted(self._folder, self._members[0].config.task)

    def _write_outcomes(self, metrics: Scores) -> None:
        outcomes = []
        task = self._members[0].config.task
        repeated = task.repeated_share(self._train.batch_size, self.step)
        shared = self._checked.backend, task.baseline(), repeated, self.seconds
        cut_short = self._waves.dropped & self._waves.would_run(self.state)
        for index, member in enumerate(self._members):
            state, scores = jax.tree.map(lambda leaf, i=index: leaf[i], (self.state, metrics))
            dropped = cut_short[index] and state.step < self._train.steps
            result = conclude(member.config, state, scores, *shared, "dropped" if dropped else None)
            identity = {"member": member.number, "trial": member.trial, "swept": member.swept}
            outcomes.append({**identity, "config": to_tree(member.config), "result": result})
        save_params(self._folder, self.state.best.params, self._checked.feature_shape)
        self._folder.write_json(self._folder.result, outcomes)

    def _record(self, before: TrainState, scores: Scores) -> None:
        reviewed = np.flatnonzero(
            (before.loss_count > self.state.loss_count) & ~self.state.diverged
        )
        self._folder.append_rows(
            {"member": self._members[index].number, **self._row(before, scores, index)}
            for index in reviewed.tolist()
        )
