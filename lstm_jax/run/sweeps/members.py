"""The members of a sweep, and which of them can share a compiled program."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax

from lstm_jax.core.settings import is_array
from lstm_jax.run.config.fine_tuning import prepared
from lstm_jax.run.config.schema import to_tree
from lstm_jax.run.config.sections import Config, load_config
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.store.documents import Tree
from lstm_jax.run.sweeps.axes import misspelt_kind
from lstm_jax.run.sweeps.space import Space

SEED = "seed"
MAX_COMPILATIONS = 500


class Member(NamedTuple):
    """One run.

    Attributes:
        swept: Its value of each axis.
        config: With the task loaded.
        structure: Equal for members that differ only in `leaves` and the seed.
        leaves: Those of its trainer.
    """

    number: int
    trial: int
    swept: Tree
    config: Config
    structure: Any
    leaves: list[Any]


class Recruiter:
    """Makes members. Each task's data is read once, however many of them use it."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._read: dict[str, Config] = {}

    def members(self, trials: Sequence[Tree], first_trial: int = 0) -> list[Member]:
        """Those of each trial's draws, numbered through the whole sweep."""
        first = first_trial * self._space.size // self._space.trials
        points = (
            (trial, swept)
            for trial, draws in enumerate(trials, first_trial)
            for swept in self._space.on_the_grid(draws)
        )
        members, structures = [], set()
        for number, point in enumerate(points, first):
            members.append(self._member(number, *point))
            structures.add(members[-1].structure)
            if len(structures) > MAX_COMPILATIONS:
                raise RunError(
                    "the members differ in structure in too many ways, each of which is compiled; "
                    f"the limit is {MAX_COMPILATIONS}"
                )
        return members

    def _member(self, number: int, trial: int, swept: Tree) -> Member:
        with blame_member(swept):
            config = load_config(self._space.base, swept)
            if config.task.other_folds():
                raise RunError(
                    "a sweep does not pool task.folds. Sweep without them and train the best "
                    "config with them, or make each a member, as in 'sweep.task.fold=[1, 2, 3]'"
                )
            tree = to_tree(config)
            # Imported weights are checked against the model, so each model reads them anew.
            source = json.dumps([tree["task"], tree["start"], tree["start"] and tree["model"]])
            if source not in self._read:
                self._read[source] = prepared(config)
            read = self._read[source]
            with blame("task"):
                config = dataclasses.replace(config, task=read.task, start=read.start)
                leaves, structure = jax.tree.flatten(config.trainer())
        # A task's numbers may decide its data and its baseline, so they count as structure.
        shared = json.dumps([tree["task"], tree["start"]]), structure, config.train.eval_every
        return Member(number, trial, swept, config, shared, leaves)


def groups(members: Sequence[Member]) -> list[list[Member]]:
    """The members that can run under one `vmap`, in order."""
    found: dict[Any, list[Member]] = {}
    for member in members:
        found.setdefault(member.structure, []).append(member)
    return list(found.values())


def swept_leaves(group: Sequence[Member], space: Space) -> tuple[int, ...]:
    """The indices of the numbers that differ in a group, or that may in a later batch of trials."""
    draws = (group[0].swept[key] for key in space.drawn if not key.startswith("task."))
    drawn = [value for value in draws if isinstance(value, float)]
    return tuple(
        index
        for index, leaf in enumerate(group[0].leaves)
        if not is_array(leaf)
        and (leaf in drawn or any(member.leaves[index] != leaf for member in group))
    )


def setting_of(swept: Tree) -> str:
    """Equal for members that differ only in their seed."""
    return json.dumps({key: value for key, value in swept.items() if key != SEED})


def spelt(value: Any) -> str:
    """A value as it would be typed in an override."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def described(swept: Tree) -> str:
    """As in `seed=1 model.layers=2`."""
    return " ".join(f"{key}={spelt(value)}" for key, value in swept.items())


@contextlib.contextmanager
def blame_member(swept: Tree) -> Iterator[None]:
    """Adds to a mistake the member that has it."""
    try:
        yield
    except RunError as error:
        advice = next((misspelt_kind(key) for key in swept if misspelt_kind(key)), "")
        raise RunError(f"{error}{advice}, in the member with {described(swept)[:300]}") from error
    except jax.errors.JAXTypeError as error:
        raise RunError(
            f"a swept number reaches the model as a tracer, so Python cannot branch on it: "
            f"{str(error).splitlines()[0]}"
        ) from error
