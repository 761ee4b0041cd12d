"""Which members share a compiled program, and which of those train in step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lstm_jax.core.validation import is_array
from lstm_jax.run.engine.memory import size_in_bytes
from lstm_jax.run.store import inputs
from lstm_jax.run.sweeps.members import Member
from lstm_jax.run.sweeps.space import Space
from lstm_jax.run.sweeps.waves import Mapped

# Not a share of the memory, so that a sweep divides the same way when it resumes elsewhere.
STATE_BYTES = 2**30


class Cohort(NamedTuple):
    """Members of one group whose states fit in the host's memory together."""

    members: Sequence[Member]
    mapped: Mapped

    @property
    def number(self) -> int:
        return self.members[0].number

    def data(self) -> str:
        """The hash of what they all train on."""
        return inputs.hashes(self.members[0].job.task)["data"]

    @property
    def state_bytes(self) -> int:
        return len(self.members) * size_in_bytes(self.mapped.checked.template)


class Planner:
    """Divides members into cohorts, and checks each kind of model. Batches share its programs."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self.programs: dict[Any, Mapped] = {}
        self._loaded: list[Any] = []

    def cohorts(self, members: Sequence[Member]) -> list[Cohort]:
        """Raises `RunError` if any member cannot be trained."""
        found = []
        for group in groups(members):
            mapped = self._program(group)
            size = max(STATE_BYTES // size_in_bytes(mapped.checked.template), 1)
            found += [Cohort(group[at : at + size], mapped) for at in range(0, len(group), size)]
        return found

    def _program(self, group: Sequence[Member]) -> Mapped:
        traced, first = swept_leaves(group), group[0].recipe
        leaves = enumerate(first.leaves)
        constants = tuple(None if i in traced or is_array(leaf) else leaf for i, leaf in leaves)
        if (key := (first.structure, constants)) not in self.programs:
            self.programs[key] = Mapped(group, traced, self._space.search, self._loaded)
        return self.programs[key]


def groups(members: Sequence[Member]) -> list[list[Member]]:
    """The members that can run under one `vmap`, in order."""
    found: dict[Any, list[Member]] = {}
    for member in members:
        found.setdefault(member.recipe.structure, []).append(member)
    return list(found.values())


def swept_leaves(group: Sequence[Member]) -> tuple[int, ...]:
    """The indices of the numbers that differ in a group, or that may in a later batch of trials."""
    first = group[0].recipe
    return tuple(
        index
        for index, leaf in enumerate(first.leaves)
        if not is_array(leaf)
        and (index in first.varying or any(own.recipe.leaves[index] != leaf for own in group))
    )
