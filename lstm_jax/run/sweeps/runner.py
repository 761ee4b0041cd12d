"""One sweep from its config to its folder."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console

from lstm_jax.core.registry import imported_only
from lstm_jax.run.config.sections import ConfigSource, config_name
from lstm_jax.run.engine import cluster, devices
from lstm_jax.run.engine.interrupts import stop_requests
from lstm_jax.run.errors import DivergedError, RunError
from lstm_jax.run.show.reports import notes
from lstm_jax.run.show.terminal import plain_console, tensorboard_writer
from lstm_jax.run.store import frames
from lstm_jax.run.store.documents import Tree, dotted, format_document, read_document
from lstm_jax.run.store.formats import FORMAT
from lstm_jax.run.store.resuming import recover, to_continue, trust
from lstm_jax.run.sweeps import adaptive, cell_search, halving
from lstm_jax.run.sweeps.batch import Planner, train_batch
from lstm_jax.run.sweeps.folder import Outcome, SweepFolder
from lstm_jax.run.sweeps.members import Recruiter
from lstm_jax.run.sweeps.ranking import Line, ranked
from lstm_jax.run.sweeps.repair import repaired_sweep
from lstm_jax.run.sweeps.report import report
from lstm_jax.run.sweeps.space import Search, Space, read_space


class Sweep(NamedTuple):
    """A finished sweep: where it is, and the rows of its `results.csv`, best first."""

    folder: Path
    results: list[Line]


def sweep(
    config: ConfigSource,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    resume: bool = False,
    quiet: bool = False,
) -> Sweep:
    """Does what `lstm-jax sweep` does.

    Args:
        config: The path of a YAML file, the name of a shipped config, or a mapping.
        overrides: Values by dotted key. One such as `{"sweep.seed": [0, 1]}` sets an axis.
        out: The folder, which must be new or empty. By default, a new one under `runs/`.
        resume: Continues the sweep in `out`, and repairs any damage.
        quiet: Prints nothing.

    Raises:
        RunError: For a mistake in any member's config, the data or the folder.
        DivergedError: If every member diverges.
        KeyboardInterrupt: After saving, on SIGINT or SIGTERM.
    """
    console = plain_console(quiet or not cluster.is_first())
    given = None if out is None else SweepFolder(out)
    if resume:
        recover(given, repaired_sweep, console)
    own_format = cluster.on_first(given.format) if given and resume else FORMAT
    overrides = {**(overrides or {}), "format": own_format}
    with (
        trust(config, out if resume else None),
        frames.as_files(config, overrides, out) as (config, overrides),
    ):
        space = cluster.on_each(lambda: read_space(config, overrides))
        return _sweep(space, config_name(config, "sweep"), given, resume, console)


def _sweep(
    space: Space, name: str, given: SweepFolder | None, resume: bool, console: Console
) -> Sweep:
    cluster.require_alike("their config", format_document(space.tree()).encode())
    cluster.on_first(lambda: _check_folder(given, space, resume))
    recruiter, adapts = Recruiter(space), space.adapts
    per_batch = min(space.search.batch, space.trials) if adapts else space.trials
    if space.search.sampler == "optuna":
        Planner(space._replace(search=Search())).cohorts(recruiter.members(space.extreme_trials()))
    first = _sampler(space).next_trials(space, [], per_batch) if adapts else space.random_trials()
    planner, members = Planner(space), cluster.on_each(lambda: recruiter.members(first))
    cohorts = planner.cohorts(members)
    # A later batch that is too small just has no rungs.
    if space.search.halving and not halving.rungs(members, space.search.halving):
        raise RunError(
            f"search.halving={space.search.halving} needs at least that many settings in a batch, "
            "and that many validations in a run; lower it, or train.eval_every"
        )
    if any(member.config.train.tensorboard for member in members):
        cluster.on_each(tensorboard_writer)

    folder = given or SweepFolder(cluster.on_first(lambda: str(SweepFolder.fresh(name).path)))
    with cluster.held_by_first(folder.locked):
        compared = cluster.on_first(lambda: _check_folder(folder, space, resume))
        if not resume:
            cluster.on_first(folder.forget_spares)
        elif not compared:
            console.print(f"note: {folder.space} is lost, so the given config is taken on trust")
        cluster.on_first(lambda: folder.write(folder.space, format_document(space.tree())))
        cluster.on_first(lambda: frames.keep(folder, space.tree()))
        for note in notes(members[0].config.task):
            console.print(note)
        batches = f" in the first batch of {len(members):,}" if per_batch < space.trials else ""
        size = space.size if batches else len(members)
        counts = _count(size, "member"), _count(len(planner.programs), "compilation")
        spread = f", on {devices.count()} devices" if devices.count() > 1 else ""
        console.print(f"{', '.join(counts)}{batches}{spread}, in {folder.path}")
        with stop_requests() as stop:
            for start in range(0, space.trials, per_batch):
                count = min(per_batch, space.trials - start)
                later = functools.partial(_next_trials, space, folder, start, count)
                trials = folder.decided(f"trials-{start}", later if start else first.copy)
                if not trials:
                    console.print("the search finds no setting that it has not tried")
                    break
                if start or trials != first:
                    recruit = functools.partial(recruiter.members, trials, start)
                    with imported_only():  # The draws are the folder's.
                        cohorts = planner.cohorts(cluster.on_each(recruit))
                try:
                    train_batch(cohorts, space.search.halving, folder, stop, console)
                except KeyboardInterrupt:
                    console.print(to_continue(folder, space.tree()))
                    raise
        results = cluster.on_first(
            lambda: report(folder, space, ranked(_outcomes(folder)), console)
        )
    if results[0]["status"] == "diverged":
        raise DivergedError(
            f"every member diverged, by step {max(line['steps'] for line in results)}; see "
            f"{folder.results}. {members[0].config.method.remedy}"
        )
    return Sweep(folder.path, results)


def _next_trials(space: Space, folder: SweepFolder, start: int, count: int) -> list[Tree]:
    def drawn() -> list[Tree]:
        earlier = [outcome for outcome in _outcomes(folder) if outcome["trial"] < start]
        return _sampler(space).next_trials(space, earlier, count)

    return cluster.on_first(drawn)


def _sampler(space: Space) -> Any:
    return cell_search if space.evolves else adaptive


def _outcomes(folder: SweepFolder) -> list[Outcome]:
    found = (outcome for _, outcomes in folder.finished_cohorts() for outcome in outcomes)
    return sorted(found, key=lambda outcome: outcome["member"])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _check_folder(folder: SweepFolder | None, space: Space, resume: bool) -> bool:
    """Returns False if a sweep has begun, but has no config left to compare with."""
    if folder is None:
        return True
    if not resume:
        folder.require_empty()
        return True
    try:
        saved = read_space(read_document(folder.space), {"format": folder.format()})
    except RunError:
        return not folder.cohorts()
    if list(saved.axes) != list(space.axes):
        raise RunError(f"cannot resume {folder.path}: its axes were {', '.join(saved.axes)}")
    folder.require_unchanged(dotted(saved.tree()), dotted(space.tree()))
    return True
