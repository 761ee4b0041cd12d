"""The members of a sweep, wherever they come from, and their names."""

import contextlib
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import jax

from lstm_jax.run.comparison.labels import short_names
from lstm_jax.run.engine.job import Job
from lstm_jax.run.errors import RunError
from lstm_jax.run.store.documents import Tree
from lstm_jax.run.sweeps.space import Space

SEED = "seed"
MAX_COMPILATIONS = 500
_MAX_NAME = 80


class Recipe(NamedTuple):
    """How to train one combination of values.

    Attributes:
        job: To compile. It may borrow the task of another with its `structure`.
        own: Gives the job with its own task, which it may build anew.
        tree: What its run folder would recognise it by.
        structure: Equal for those that differ only in `leaves` and the seed.
        leaves: Those of the job's trainer.
        varying: The indices of leaves that may differ later on, even if they do not yet.
    """

    job: Job
    own: Callable[[], Job]
    tree: Tree
    structure: Any
    leaves: list[Any]
    varying: Collection[int]


class Origin(Protocol):
    """What makes the members: a config, or a function."""

    space: Space
    notes: list[str]

    def recipe(self, swept: Tree) -> Recipe:
        """That of the member with these values. Raises `RunError` for a mistake in them."""

    def tree(self, members: Sequence["Member"]) -> Tree:
        """What the sweep's folder recognises it by, given the first batch of members."""


class Point(NamedTuple):
    """A member that is yet to be built."""

    number: int
    trial: int
    swept: Tree


class Member(NamedTuple):
    """One run.

    Attributes:
        swept: Its value of each axis.
        name: Short, distinct, and safe for a folder.
    """

    number: int
    trial: int
    swept: Tree
    name: str
    recipe: Recipe

    @property
    def job(self) -> Job:
        return self.recipe.job


def members_of(origin: Origin, trials: Sequence[Tree]) -> list[Member]:
    """Those of each trial's draws, in a sweep that has no others."""
    grids = enumerate(map(origin.space.on_the_grid, trials))
    places = ((trial, swept) for trial, grid in grids for swept in grid)
    return members_at(origin, origin.space, [Point(n, *own) for n, own in enumerate(places)])


def members_at(origin: Origin, space: Space, points: Sequence[Point]) -> list[Member]:
    """Named for the `space` that the sweep had when they joined it."""
    names, digits = short_names(space.varied), len(str(space.size - 1))
    members, structures = [], set()
    for number, trial, swept in points:
        values = (f"{name}={_briefly(swept[key])}" for key, name in names.items())
        name = re.sub(r"[^\w.=,+-]+", "_", ",".join([f"{number:0{digits}}", *values]), flags=re.A)
        with blame_member(swept):
            recipe = origin.recipe(swept)
        members.append(Member(number, trial, swept, name[:_MAX_NAME].rstrip("._"), recipe))
        structures.add(recipe.structure)
        if len(structures) > MAX_COMPILATIONS:
            raise RunError(
                "the members differ in structure in too many ways, each of which is compiled; "
                f"the limit is {MAX_COMPILATIONS}"
            )
    return members


def setting_of(swept: Tree) -> str:
    """Equal for members that differ only in their seed."""
    return json.dumps({key: value for key, value in swept.items() if key != SEED})


def spelt(value: Any) -> str:
    """A value as it would be typed in an override."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_overrides(swept: Tree) -> str:
    """As in `seed=1 model.layers=2`."""
    return " ".join(f"{key}={spelt(value)}" for key, value in swept.items())


@contextlib.contextmanager
def blame_member(swept: Tree) -> Iterator[None]:
    """Adds to a mistake the member that has it."""
    try:
        yield
    except RunError as error:
        raise RunError(f"{error}, in the member with {as_overrides(swept)[:300]}") from error
    except jax.errors.JAXTypeError as error:
        raise RunError(
            f"a swept number reaches the model as a tracer, so Python cannot branch on it: "
            f"{str(error).splitlines()[0]}"
        ) from error


def _briefly(value: Any) -> str:
    values = jax.tree.leaves(value) if isinstance(value, dict | list) else [value]
    if isinstance(value, dict) and "type" in value:
        values = [value["type"], *(own for own in values if own != value["type"])]
    return "-".join(f"{own:.4g}" if isinstance(own, float) else spelt(own) for own in values)
