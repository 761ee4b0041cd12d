"""What a sweep leaves behind when it ends: its members, tables, plots, and the best as a run."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from rich.console import Console

from lstm_jax.models.precision import narrowed
from lstm_jax.run.comparison.entries import member_entries
from lstm_jax.run.engine.run import Run
from lstm_jax.run.errors import RunError
from lstm_jax.run.show.plots import png, write_curve
from lstm_jax.run.show.reports import net_of, reported
from lstm_jax.run.show.summary import score_lines
from lstm_jax.run.store.folder import Result
from lstm_jax.run.sweeps import plots, ranking
from lstm_jax.run.sweeps.cohort import Ended, anonymous
from lstm_jax.run.sweeps.extraction import write_member
from lstm_jax.run.sweeps.folder import Outcome, SweepFolder
from lstm_jax.run.sweeps.members import SEED, as_overrides
from lstm_jax.run.sweeps.search import adaptive, cells
from lstm_jax.run.sweeps.space import Space
from lstm_jax.run.sweeps.tables import as_csv, summary_table

_NAMED = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Sweep:
    """A finished sweep. Like a `Run`, it unpacks as its folder and its results.

    Attributes:
        folder: Where it is kept, if anywhere.
        results: The rows of `results.csv`: one for each member, best first.
    """

    folder: Path | None
    results: list[ranking.Line]
    _ended: Sequence[Ended] = dataclasses.field(repr=False)

    @classmethod
    def of(cls, folder: SweepFolder | None, ended: Sequence[Ended]) -> Self:
        lines = list(map(ranking.member_line, ranking.ranked(outcomes_of(ended))))
        return cls(folder.path if folder else None, lines, ended)

    @property
    def best(self) -> Run:
        """The member with the best validation score."""
        return self.member(self.results[0]["member"])

    def member(self, number: int) -> Run:
        """The one whose row has this `member`, with its model, weights, history and result."""
        ended, index = _place(self._ended, number)
        job, result = ended.members[index].recipe.own(), ended.outcomes[index]["result"]
        history = [anonymous(row) for row in ended.rows() if row["member"] == number]
        trained = job.model, ended.params(index), job.task, ended.feature_shape
        tree = ended.outcomes[index]["config"]
        return Run(None, result, history, *trained, job.backend, job.plan.dtype, tree)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.folder, self.results))


def outcomes_of(ended: Sequence[Ended]) -> list[Outcome]:
    """In the order of the members."""
    return sorted((o for own in ended for o in own.outcomes), key=lambda o: o["member"])


def report(sweep: Sweep, folder: SweepFolder | None, space: Space, console: Console) -> None:
    """Prints the best settings, and writes all else if there is a folder."""
    outcomes = ranking.ranked(outcomes_of(sweep._ended))
    by_setting, sound = ranking.ranked_settings(outcomes), ranking.sound(outcomes)
    settings = list(map(ranking.setting_line, by_setting))
    if folder:
        folder.write(folder.results, as_csv(sweep.results, space.axes))
        folder.write(folder.summary, as_csv(settings, space.axes))
    if not sound:
        return
    best, result = sound[0], sound[0]["result"]
    if folder:
        result = _write_best(folder, *_place(sweep._ended, best["member"]))
        _draw(folder, space, outcomes, sweep._ended)

    metrics = [ranking.rule(seeds[0])[0] for seeds in by_setting]
    for metric in dict.fromkeys(metrics):
        lines = [line for line, own in zip(settings, metrics, strict=True) if own == metric]
        console.print(summary_table(lines, [key for key in space.axes if key != SEED], metric))
        alike = (own for own in sound if ranking.rule(own)[0] == metric)
        if len({own["result"]["baseline"].get(metric) for own in alike}) > 1:
            console.print(f"note: the tasks or losses differ, so {metric} may not compare them")
    if diverged := outcomes[len(sound) :]:
        named = (f"{o['member']} at step {o['result']['steps']}" for o in diverged[:_NAMED])
        more = f", and {len(diverged) - _NAMED:,} more" if len(diverged) > _NAMED else ""
        console.print(f"diverged  member {', '.join(named)}{more}")
    console.print(f"best      member {best['member']}: {as_overrides(best['swept'])}")
    console.print("\n".join(score_lines(result)))
    if folder and space.evolves:
        equations, file = cells.winner(space, outcomes), folder.path / "cell.py"
        folder.write(file, cells.as_python(equations))
        console.print(f"cell      {equations}, best on average, in {file}")
    if folder:
        console.print(f"results in {folder.results}; {folder.path} is also the best member's run")


def _place(ended: Sequence[Ended], number: int) -> tuple[Ended, int]:
    for own in ended:
        for index, member in enumerate(own.members):
            if member.number == number:
                return own, index
    count = sum(len(own.members) for own in ended)
    raise RunError(f"the members are numbered from 0 to {count - 1}; got {number!r}")


def _write_best(folder: SweepFolder, ended: Ended, index: int) -> Result:
    member, result = ended.members[index], ended.outcomes[index]["result"]
    reached = [*folder.checkpoints.steps(), *(row["step"] for row in folder.rows())]
    if max(reached, default=0) > result["steps"]:  # The user has trained it further.
        return result
    job, target = member.recipe.own(), folder.run_kind(folder.path)
    write_member(folder, member.number, target, job.task)
    write_curve(target, result, job.task.objective, job.title)
    net = net_of(job.model, narrowed(ended.params(index), job.plan.dtype), job.backend)
    target.write_json(target.result, result := reported(target, job.task, net, result))
    return result


def _draw(
    folder: SweepFolder, space: Space, outcomes: Sequence[Outcome], ended: Sequence[Ended]
) -> None:
    trials = {
        entry: outcome["trial"]
        for own in ended
        for entry, outcome in zip(member_entries(own.outcomes, own.rows), own.outcomes, strict=True)
    }
    entries, varied = list(trials), {k: axis for k, axis in space.varied.items() if k != SEED}
    figures = {"curves": png(plots.curves, entries, varied)}
    if space.evolves:
        figures["trials"] = png(plots.by_trial, trials, varied)
    else:
        figures["settings"] = png(plots.by_setting, entries, varied)
    if not space.evolves and plots.has_heat_map(entries, varied):
        figures["heat-map"] = png(plots.heat_map, entries, varied)
    alike = [own for own in outcomes if ranking.rule(own) == ranking.rule(outcomes[0])]
    if space.search.sampler == "optuna" and (shares := adaptive.importances(space, alike)):
        folder.write_json(folder.path / "importance.json", shares)
        figures["importance"] = png(plots.importance, shares)
    for name, content in figures.items():
        folder.write(folder.path / f"sweep-{name}.png", content)
