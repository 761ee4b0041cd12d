"""Members from a config, some of whose keys are swept."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import jax

from lstm_jax.run.config.fine_tuning import prepared
from lstm_jax.run.config.schema import to_tree
from lstm_jax.run.config.sections import Config, load_config
from lstm_jax.run.config.widths import Widths, nearest_widths
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.store.documents import Tree
from lstm_jax.run.sweeps.axes import misspelt_kind
from lstm_jax.run.sweeps.cases import spelt_out
from lstm_jax.run.sweeps.folder import OBJECTS
from lstm_jax.run.sweeps.members import Member, Recipe
from lstm_jax.run.sweeps.space import Space


class Configs:
    """An `Origin`. Each task's data is read once, however many members use it."""

    def __init__(self, space: Space) -> None:
        if OBJECTS in space.base:
            raise RunError("this is a sweep of a function, so only lj.sweep(function) resumes it")
        self.space, self.notes = space, list[str]()
        self._read: dict[str, Config] = {}
        self._widths: dict[Any, Widths] = {}

    def recipe(self, swept: Tree) -> Recipe:
        """See `Origin`."""
        config = self._loaded(swept)
        tree = to_tree(config)
        with blame("task"):
            job = config.job()
        leaves, structure = jax.tree.flatten(job.trainer)
        # A task's numbers may decide its data and its baseline, so they count as structure.
        shared = json.dumps([tree["task"], tree["start"]]), structure, job.plan.eval_every
        # Leaves are found by value. A zero would also find, and turn on, every idle regulariser.
        drawn = [
            swept[key] for key in self.space.drawn if not key.startswith("task.") and swept[key]
        ]
        varying = [i for i, leaf in enumerate(leaves) if isinstance(leaf, float) and leaf in drawn]
        return Recipe(job, lambda: job, tree, shared, leaves, varying)

    def tree(self, members: Sequence[Member]) -> Tree:
        """See `Origin`."""
        return self.space.tree()

    def _loaded(self, swept: Tree) -> Config:
        try:
            config = load_config(self.space.base, spelt_out(swept, self.space.cases))
        except RunError as error:
            advice = next(filter(None, map(misspelt_kind, swept)), "")
            raise RunError(f"{error}{advice}") from error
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
        model = config.model
        if model.parameters is not None:
            # Floats are traced, and so decide no shape.
            if (kind := (source, jax.tree.structure(model))) not in self._widths:
                self._widths[kind] = nearest_widths(model, read.task)
            model = self._widths[kind].of(model)
        with blame("task"):
            return dataclasses.replace(config, task=read.task, model=model, start=read.start)
