"""The results of a sweep, for a spreadsheet and for the terminal."""

from collections.abc import Collection, Sequence

from rich import box
from rich.table import Table

from lstm_jax.run.comparison.labels import short_names
from lstm_jax.run.show.spreadsheet import rows_as_csv
from lstm_jax.run.show.summary import split_name
from lstm_jax.run.sweeps.members import spelt
from lstm_jax.run.sweeps.ranking import Line

_SHOWN = 20


def as_csv(lines: Sequence[Line], swept: Collection[str]) -> str:
    """With every column that any line has. Only in a `swept` column is None a value."""
    columns = list({name: None for line in lines for name in line})

    def cell(line: Line, name: str) -> str | float:
        if isinstance(value := line.get(name), int | float) and not isinstance(value, bool):
            return value
        return "" if value is None and name not in swept else spelt(value)

    return rows_as_csv([columns, *([cell(line, name) for name in columns] for line in lines)])


def summary_table(lines: Sequence[Line], keys: Collection[str], metric: str) -> Table:
    """The best settings, each with the mean and spread over its seeds."""
    hidden = f"and {len(lines) - _SHOWN:,} more settings" if len(lines) > _SHOWN else None
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, caption=hidden, caption_justify="left")
    tested = split_name(max(line.get("repeated", 0) for line in lines))
    scores = {f"validation {metric}": "validation", f"{tested} {metric}": f"test_{metric}"}
    counts = [name for name in ("solved", "diverged", "dropped") if any(x[name] for x in lines)]
    for name in (*short_names(keys).values(), *scores, *counts):
        table.add_column(name, overflow="fold")
    for line in lines[:_SHOWN]:
        counted = line | {"solved": round(line["solved"] * line["seeds"])}
        table.add_row(
            *(spelt(line[key]) for key in keys),
            *(_mean_and_spread(line, name) for name in scores.values()),
            *(f"{counted[name]}/{line['seeds']}" for name in counts),
        )
    return table


def _mean_and_spread(line: Line, name: str) -> str:
    mean, spread = line.get(f"{name}_mean"), line.get(f"{name}_std")
    return "" if mean is None else f"{mean:.3g}" + ("" if spread is None else f" ± {spread:.2g}")
