"""What a sweep leaves behind when it ends: tables, plots, and its best member as a run."""

import collections
from collections.abc import Sequence

from rich.console import Console

from lstm_jax.run.show.plots import png
from lstm_jax.run.show.reports import reported
from lstm_jax.run.store.folder import Row
from lstm_jax.run.store.inputs import with_same_data
from lstm_jax.run.store.result import score_lines
from lstm_jax.run.store.weights import read_run
from lstm_jax.run.sweeps import adaptive, cell_search, plots, ranking
from lstm_jax.run.sweeps.axes import Axis
from lstm_jax.run.sweeps.extraction import write_member
from lstm_jax.run.sweeps.folder import Outcome, SweepFolder
from lstm_jax.run.sweeps.members import SEED, described
from lstm_jax.run.sweeps.space import Space
from lstm_jax.run.sweeps.tables import as_csv, summary_table

_NAMED = 5


def report(
    folder: SweepFolder, space: Space, outcomes: Sequence[Outcome], console: Console
) -> list[ranking.Line]:
    """Writes it all, and returns the rows of `results.csv`. The `outcomes` are ranked."""
    members = list(map(ranking.member_line, outcomes))
    by_setting = ranking.ranked_settings(outcomes)
    settings = list(map(ranking.setting_line, by_setting))
    folder.write(folder.results, as_csv(members, space.axes))
    folder.write(folder.summary, as_csv(settings, space.axes))
    sound = ranking.sound(outcomes)
    if not sound:
        return members

    best, axes = sound[0], {key: axis for key, axis in space.axes.items() if key != SEED}
    result = best["result"]
    reached = [*folder.checkpoints.steps(), *(row["step"] for row in folder.rows())]
    if max(reached, default=0) <= result["steps"]:  # Else the user has trained it further.
        write_member(folder, best["member"], folder)
        config, _, params = read_run(folder.path)
        result = reported(folder, with_same_data(config, folder), params, result)
    # Scores of different kinds share no axis, so only the best member's kind is drawn.
    _draw(folder, space, [o for o in outcomes if ranking.rule(o) == ranking.rule(best)], axes)

    metrics = [ranking.rule(seeds[0])[0] for seeds in by_setting]
    for metric in dict.fromkeys(metrics):
        lines = [line for line, own in zip(settings, metrics, strict=True) if own == metric]
        console.print(summary_table(lines, axes, metric))
    if diverged := outcomes[len(sound) :]:
        named = (f"{o['member']} at step {o['result']['steps']}" for o in diverged[:_NAMED])
        more = f", and {len(diverged) - _NAMED:,} more" if len(diverged) > _NAMED else ""
        console.print(f"diverged  member {', '.join(named)}{more}")
    console.print(f"best      member {best['member']}: {described(best['swept'])}")
    console.print("\n".join(score_lines(result)))
    if space.evolves:
        equations, file = cell_search.winner(space, outcomes), folder.path / "cell.py"
        folder.write(file, cell_search.as_python(equations))
        console.print(f"cell      {equations}, best on average, in {file}")
    console.print(f"results in {folder.results}; {folder.path} is also the best member's run")
    return members


def _draw(
    folder: SweepFolder, space: Space, outcomes: Sequence[Outcome], axes: dict[str, Axis]
) -> None:
    rows: dict[int, list[Row]] = collections.defaultdict(list)
    for cohort, _ in folder.finished_cohorts():
        for row in cohort.rows():
            rows[row["member"]].append(row)
    varied = {k: axis for k, axis in axes.items() if len(axis.values) > 1 or axis.kind == "evolve"}
    figures = {"curves": png(plots.curves, outcomes, rows, varied)}
    if space.evolves:
        figures["trials"] = png(plots.by_trial, outcomes)
    else:
        figures["settings"] = png(plots.by_setting, outcomes, varied or space.axes)
    if len(varied) > 1 and not space.evolves:
        figures["heat-map"] = png(plots.heat_map, outcomes, varied)
    if space.search.sampler == "optuna" and (shares := adaptive.importances(space, outcomes)):
        folder.write_json(folder.path / "importance.json", shares)
        figures["importance"] = png(plots.importance, shares)
    for name, content in figures.items():
        folder.write(folder.path / f"sweep-{name}.png", content)
