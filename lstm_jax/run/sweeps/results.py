"""What a sweep leaves behind when it ends: its members, tables, plots, and the best as a run."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from rich.console import Console

from lstm_jax.run.comparison.entries import Entry, is_of_task
from lstm_jax.run.comparison.selection import COLUMNS, ROWS, compare_entries
from lstm_jax.run.engine.run import Run
from lstm_jax.run.errors import RunError
from lstm_jax.run.show.plots import png
from lstm_jax.run.show.summary import score_lines
from lstm_jax.run.sweeps import best_run, plots, ranking
from lstm_jax.run.sweeps.advice import edge_notes, to_extend, with_edges
from lstm_jax.run.sweeps.cohort import Ended, anonymous
from lstm_jax.run.sweeps.folder import Outcome, SweepFolder
from lstm_jax.run.sweeps.members import SEED, as_overrides
from lstm_jax.run.sweeps.search import adaptive, cells
from lstm_jax.run.sweeps.space import Space
from lstm_jax.run.sweeps.tables import as_csv, summary_table

_NAMED = 5
_MAX_TABLES = 3
_MAX_COLUMNS = 12
_COMPARISON_FILES = (".md", ".tex", ".csv", ".pdf", ".png")


@dataclasses.dataclass(frozen=True, eq=False)
class Sweep:
    """A finished sweep. Like a `Run`, it unpacks as its folder and its results.

    Attributes:
        folder: Where it is kept, if anywhere.
        results: The rows of `results.csv`: one for each member, best first. Scores of different
            tasks, data or losses are ranked apart, and `ranking` then numbers their kinds.
    """

    folder: Path | None
    results: list[ranking.Line]
    _ended: Sequence[Ended] = dataclasses.field(repr=False)

    @classmethod
    def of(cls, folder: SweepFolder | None, ended: Sequence[Ended]) -> Self:
        outcomes = ranking.ranked(outcomes_of(ended))
        apart = ranking.ranking_column(outcomes)
        lines = [ranking.member_line(own) | apart[own["member"]] for own in outcomes]
        return cls(folder.path if folder else None, lines, ended)

    @property
    def best(self) -> Run:
        """The member with the best validation score. If there are several kinds, of the first."""
        return self.member(self.results[0]["member"])

    def member(self, number: int) -> Run:
        """The one whose row has this `member`, with its model, weights, history and result."""
        ended, index = _place(self._ended, number)
        job, result = ended.members[index].recipe.own(), ended.outcomes[index]["result"]
        history = [anonymous(row) for row in ended.rows() if row["member"] == number]
        trained = job.model, ended.params(index), job.task, ended.feature_shape
        tree = ended.outcomes[index]["config"]
        return Run(None, result, history, *trained, job.backend, job.plan.dtype, tree)

    def entries(self) -> list[Entry]:
        """Its members, as `compare` takes them."""
        return [entry for own in self._ended for entry in own.entries()]

    def __iter__(self) -> Iterator[Any]:
        return iter((self.folder, self.results))


def outcomes_of(ended: Sequence[Ended]) -> list[Outcome]:
    """In the order of the members."""
    return sorted((o for own in ended for o in own.outcomes), key=lambda o: o["member"])


def report(sweep: Sweep, folder: SweepFolder | None, space: Space, console: Console) -> None:
    """Prints the best settings, and writes all else if there is a folder."""
    outcomes = ranking.ranked(outcomes_of(sweep._ended))
    by_setting, sound = ranking.ranked_settings(outcomes), ranking.sound(outcomes)
    apart = ranking.ranking_column(outcomes)
    settings = [ranking.setting_line(seeds) | apart[seeds[0]["member"]] for seeds in by_setting]
    if folder:
        best_run.remember(folder)
        folder.write(folder.results, as_csv(sweep.results, space.axes))
        folder.write(folder.summary, as_csv(settings, space.axes))
        if kept := best_run.make_way(folder, outcomes):
            console.print(f"note: the best member has changed; the run you trained on is in {kept}")
    if not sound:
        return
    best, result = sound[0], sound[0]["result"]
    entries = sweep.entries()
    comparison = with_edges(compare_entries(entries, *_rows_and_columns(space)))
    kinds = max(line.get(ranking.RANKING, 1) for line in settings)
    tabled = len(comparison.scores) > 1 and kinds <= _MAX_COLUMNS
    if folder:
        result = best_run.write(folder, *_place(sweep._ended, best["member"]))
        _draw(folder, space, outcomes, sweep._ended)
        for suffix in _COMPARISON_FILES if tabled else ():
            folder.write(folder.path / f"compare{suffix}", comparison.as_file(suffix))

    # Across many tasks, no one member is the best, and the table says it all.
    if not (brief := tabled and kinds > _MAX_TABLES):
        _print_settings(by_setting, settings, space, console)
    if diverged := outcomes[len(sound) :]:
        named = (f"{o['member']} at step {o['result']['steps']}" for o in diverged[:_NAMED])
        more = f", and {len(diverged) - _NAMED:,} more" if len(diverged) > _NAMED else ""
        console.print(f"diverged  member {', '.join(named)}{more}")
    among = ", among those of its task and loss" * bool(apart[best["member"]])
    if not brief:
        console.print(f"best      member {best['member']}{among}: {as_overrides(best['swept'])}")
        console.print("\n".join(score_lines(result)))
    if folder and space.evolves:
        equations, file = cells.winner(space, outcomes), folder.path / "cell.py"
        folder.write(file, cells.as_python(equations))
        console.print(f"cell      {equations}, best on average, in {file}")
    if folder:
        whose = f"member {best['member']}" if brief else "the best member"
        console.print(f"results in {folder.results}; {folder.path} is also {whose}'s run")
    if tabled:
        console.print()
        comparison.print(console, details=False)
        if folder:
            console.print(
                f"table and figure in {folder.path / 'compare'}{', '.join(_COMPARISON_FILES)}"
            )
    else:
        for note in edge_notes(comparison.scores):
            console.print(f"note: {note}")
    if folder and (command := to_extend(comparison.scores, space, folder.path)):
        console.print(command)


def _rows_and_columns(space: Space) -> tuple[list[str], list[str]]:
    """Cases that set the task are columns. Any others are rivals, as cells are."""
    tasks = [
        axis
        for axis, named in space.cases.items()
        if any(is_of_task(key) for keys in named.values() for key in keys)
    ]
    rivals = [axis for axis in space.cases if axis in space.varied and axis not in tasks]
    return [ROWS, *rivals], tasks or [COLUMNS]


def _print_settings(
    by_setting: Sequence[Sequence[Outcome]],
    lines: Sequence[ranking.Line],
    space: Space,
    console: Console,
) -> None:
    tables: dict[tuple[int, str], list[ranking.Line]] = {}
    for (first, *_), line in zip(by_setting, lines, strict=True):
        tables.setdefault((line.get(ranking.RANKING, 1), ranking.rule(first)[0]), []).append(line)
    for (_, metric), own in list(tables.items())[:_MAX_TABLES]:
        console.print(summary_table(own, [key for key in space.axes if key != SEED], metric))
    if len(tables) > 1:
        shown = f", and the first {_MAX_TABLES} are shown" * (len(tables) > _MAX_TABLES)
        console.print(f"note: {len(tables)} tasks or losses are ranked apart{shown}")


def _place(ended: Sequence[Ended], number: int) -> tuple[Ended, int]:
    for own in ended:
        for index, member in enumerate(own.members):
            if member.number == number:
                return own, index
    count = sum(len(own.members) for own in ended)
    raise RunError(f"the members are numbered from 0 to {count - 1}; got {number!r}")


def _draw(
    folder: SweepFolder, space: Space, outcomes: Sequence[Outcome], ended: Sequence[Ended]
) -> None:
    trials = {
        entry: outcome["trial"]
        for own in ended
        for entry, outcome in zip(own.entries(), own.outcomes, strict=True)
    }
    entries, varied = list(trials), {k: axis for k, axis in space.varied.items() if k != SEED}
    figures = {"curves": png(plots.curves, entries, varied)}
    if space.evolves:
        figures["trials"] = png(plots.by_trial, trials, varied)
    else:
        figures["settings"] = png(plots.by_setting, entries, varied)
    if not space.evolves and plots.has_heat_map(entries, varied):
        figures["heat-map"] = png(plots.heat_map, entries, varied)
    if space.search.sampler == "optuna" and (shares := adaptive.importances(space, outcomes)):
        folder.write_json(folder.path / "importance.json", shares)
        figures["importance"] = png(plots.importance, shares)
    for name, content in figures.items():
        folder.write(folder.path / f"sweep-{name}.png", content)
