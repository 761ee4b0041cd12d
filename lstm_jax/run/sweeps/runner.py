"""One sweep, from its config or its function to its results."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lstm_jax.core.registry import imported_only
from lstm_jax.run.config.frames import as_files
from lstm_jax.run.config.sections import ConfigSource, config_name
from lstm_jax.run.engine import cluster, devices
from lstm_jax.run.engine.interrupts import stop_requests
from lstm_jax.run.engine.objects import in_terms_of_arguments
from lstm_jax.run.engine.solo import Callback
from lstm_jax.run.engine.store import Place
from lstm_jax.run.errors import DivergedError, RunError
from lstm_jax.run.show.reports import notes
from lstm_jax.run.show.terminal import plain_console, require_tensorboard
from lstm_jax.run.store.documents import Tree
from lstm_jax.run.store.resuming import to_continue, trust
from lstm_jax.run.sweeps.batch import Batch
from lstm_jax.run.sweeps.cohort import Ended
from lstm_jax.run.sweeps.configs import Configs
from lstm_jax.run.sweeps.folder import FunctionFolder, SweepFolder, decided
from lstm_jax.run.sweeps.functions import Function
from lstm_jax.run.sweeps.members import Member, Origin, members_of
from lstm_jax.run.sweeps.plan import Planner
from lstm_jax.run.sweeps.repair import repaired_sweep
from lstm_jax.run.sweeps.results import Sweep, outcomes_of, report
from lstm_jax.run.sweeps.search import adaptive, cells, halving
from lstm_jax.run.sweeps.space import Search, Space, read_space


def sweep(
    config: ConfigSource | Callable[..., Any],
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    resume: bool = False,
    quiet: bool = False,
    callbacks: Sequence[Callback] = (),
    **options: Any,
) -> Sweep:
    """Trains many settings at once, of a config as `lstm-jax sweep` does, or of a function.

    Args:
        config: The path of a YAML file, the name of a shipped config, or a mapping. Or a function
            that takes a value of each axis by name, and returns `(model, task, optimizer)` for
            `fit`. It is called many times, with tracers for floats, and so must be pure.
        overrides: For a config, values by dotted key, of which one such as `{"sweep.seed": [0, 1]}`
            sets an axis. For a function, the axes, such as `{"rate": [0.1, 0.2], "seed": [0, 1]}`.
        out: The folder, which must be new or empty. By default, a config gets a new one under
            `runs/`, and for a function nothing is written.
        resume: Continues the sweep in `out`, and repairs any damage.
        quiet: Prints nothing.
        callbacks: As for `fit`. Each line also has the number of its `member`.
        **options: For a function, those of `fit`, and `tensorboard` and `search` as in a config.

    Raises:
        RunError: For a mistake in any member, the data or the folder.
        DivergedError: If every member diverges.
        KeyboardInterrupt: After saving, on SIGINT or SIGTERM.
    """
    console = plain_console(quiet or not cluster.is_first())
    if not isinstance(callbacks, list | tuple) or not all(map(callable, callbacks)):
        raise RunError(f"callbacks must be a list of functions; got {callbacks!r}")
    if callable(config):
        if options.get("tensorboard") and out is None:
            raise RunError("tensorboard needs a folder to write in; pass `out`")
        with in_terms_of_arguments():
            given = None if out is None else FunctionFolder(out)
            place: Place[Any] = Place(given, resume, console, repaired_sweep)
            return _sweep(Function(config, overrides, options, place.format), place, callbacks)
    if options:
        raise RunError(f"{min(options)} is for a sweep of a function; set a config's by dotted key")
    place = Place(None if out is None else SweepFolder(out), resume, console, repaired_sweep)
    overrides = {**(overrides or {}), "format": place.format}
    with (
        trust(config, out if resume else None),
        as_files(config, overrides, out) as (source, named),
    ):
        space = cluster.on_each(lambda: read_space(source, named))
        return _sweep(Configs(space), place, callbacks, (SweepFolder, config_name(source, "sweep")))


def _sweep(
    origin: Origin, place: Place[Any], callbacks: Sequence[Callback], fresh: Any = None
) -> Sweep:
    space, console = origin.space, place.console
    per_batch = min(space.search.batch, space.trials) if space.adapts else space.trials
    if space.search.sampler == "optuna":
        Planner(space._replace(search=Search())).cohorts(_members(origin, space.extreme_trials()))
    first = _next_trials(space, [], per_batch) if space.adapts else space.random_trials()
    members = _members(origin, first)
    place.check(tree := origin.tree(members))
    cohorts = (planner := Planner(space)).cohorts(members)
    halving.require_rungs(members, space.search.halving)
    ended: list[Ended] = []
    with place.opened(tree, fresh) as store:
        store.mark(tree)
        for note in (*notes(members[0].job.task), *origin.notes):
            console.print(note)
        where = f", in {store.folder.path}" if store.folder else ""
        console.print(_title(space, members, per_batch, len(planner.programs)) + where)
        with stop_requests() as stop:
            for start in range(0, space.trials, per_batch):
                count = min(per_batch, space.trials - start)
                later = functools.partial(_next_trials, space, ended, count)
                trials = decided(store, f"trials-{start}", later if start else first.copy)
                if not trials:
                    console.print("the search finds no setting that it has not tried")
                    break
                if start or trials != first:
                    with imported_only():  # The draws are the folder's.
                        cohorts = planner.cohorts(_members(origin, trials, start))
                try:
                    batch = Batch(cohorts, store, stop, console, callbacks)
                    ended += batch.train(space.search.halving)
                except KeyboardInterrupt:
                    if store.folder:
                        console.print(to_continue(store.folder, tree))
                    raise
        done = Sweep.of(store.folder, ended)
        cluster.on_first(lambda: report(done, store.folder, space, console))
    if done.results[0]["status"] == "diverged":
        steps = max(line["steps"] for line in done.results)
        see = f"; see {store.folder.results}" if store.folder else ""
        remedy = members[0].job.method.remedy
        raise DivergedError(f"every member diverged, by step {steps}{see}. {remedy}")
    return done


def _members(origin: Origin, trials: Sequence[Tree], start: int = 0) -> list[Member]:
    def checked() -> list[Member]:
        members = members_of(origin, trials, start)
        if any(member.job.plan.tensorboard for member in members):
            require_tensorboard()
        return members

    return cluster.on_each(checked)


def _next_trials(space: Space, ended: Sequence[Ended], count: int) -> list[Tree]:
    sampler: Any = cells if space.evolves else adaptive
    return cluster.on_first(lambda: sampler.next_trials(space, outcomes_of(ended), count))


def _title(space: Space, members: Sequence[Member], per_batch: int, programs: int) -> str:
    def count(number: int, noun: str) -> str:
        return f"{number:,} {noun}{'s' * (number != 1)}"

    batches = f" in the first batch of {len(members):,}" if per_batch < space.trials else ""
    size = space.size if batches else len(members)
    spread = f", on {devices.count()} devices" if devices.count() > 1 else ""
    return f"{count(size, 'member')}, {count(programs, 'compilation')}{batches}{spread}"
