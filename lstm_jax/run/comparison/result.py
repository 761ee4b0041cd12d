"""What `compare` returns."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from lstm_jax.run.comparison import tables
from lstm_jax.run.comparison.figure import Panel, curves, write_figure
from lstm_jax.run.comparison.labels import labels
from lstm_jax.run.comparison.scores import Score
from lstm_jax.run.show.plots import rendered
from lstm_jax.run.show.spreadsheet import table_as_csv
from lstm_jax.run.show.terminal import plain_console

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Test scores by row and column, each of the setting that validation chose.

    Attributes:
        scores: Column by column.
        rows: Their labels, in order.
        notes: What to know before trusting the numbers.
        turned: Whether rows are shown as columns, because tasks were asked for as the rows.
    """

    scores: Sequence[Score]
    rows: Sequence[str]
    notes: Sequence[str]
    turned: bool = False

    @functools.cached_property
    def table(self) -> "pd.DataFrame":
        """A line for each score, unrounded.

        After the keys of the rows and columns come `metric`, the test `mean`, the `low` and `high`
        ends of its interval, `seeds`, `diverged`, `best`, `tied` (the best, and all that cannot
        be told from it), `baseline`, `validation`, `parameters`, `seconds_per_step`, the
        number of settings `tried`, and the value chosen for each key that was tuned.
        """
        import pandas as pd

        keys = dict.fromkeys(k for s in self.scores for k in (*s.values, *s.column.values))
        named = {key: _in_cells(self.scores, key) for key in keys}
        lines = pd.DataFrame(map(_line, self.scores)).astype(dict.fromkeys(_REAL, float))
        tuned = dict.fromkeys(key for score in self.scores for key in score.chosen)
        named_too = {key: _in_cells(self.scores, key) for key in tuned if key not in keys}
        before, after = (
            pd.DataFrame(own).rename(columns={key: f"axis.{key}" for key in lines})
            for own in (named, named_too)
        )
        return pd.concat([before, lines, after], axis=1)

    def to_csv(self) -> str:
        """`table`, in which a spreadsheet finds no formula."""
        return table_as_csv(self.table)

    def to_markdown(self, details: bool = False) -> str:
        """The scores or, with `details`, each one's settings, size and speed."""
        return tables.as_markdown(*self._content(details, "Bold", "italics"))

    def to_latex(self, details: bool = False) -> str:
        """Likewise, as a `tabular` for a document that uses booktabs."""
        return tables.as_latex(*self._content(details, "Bold", "underlined"))

    def plot(self, path: str | Path, against: str = "steps") -> None:
        """Draws the chosen settings' validation curves, with a panel for each column.

        Args:
            path: A new file that ends in `.pdf`, `.svg` or `.png`.
            against: "steps" or "seconds".
        """
        write_figure(path, self.panels(), against)

    def as_file(self, suffix: str, against: str = "steps") -> bytes:
        """The content of a table or a figure whose name ends so."""
        formats: Any = {".csv": self.to_csv, ".md": self.to_markdown, ".tex": self.to_latex}
        if suffix in formats:
            return formats[suffix]().encode()
        return rendered(suffix[1:], curves, self.panels(), against)

    def panels(self) -> list[Panel]:
        """What `plot` draws."""
        lines: dict[str, dict[str, Any]] = {}
        for score in self.scores:
            lines.setdefault(score.column.label, {})[score.row] = score.entries
        return [Panel(*item) for item in lines.items()]

    def print(self, console: Console | None = None, details: bool = True) -> None:
        """Shows the scores and the notes, after each score's settings, size and speed."""
        console = console or plain_console()
        grid, remarks = self._content(False, "*", "~")
        chosen = tables.for_terminal(tables.details_grid(self.scores), console.width, keys=2)
        for table in (*chosen * details, *tables.for_terminal(grid, console.width)):
            console.print(table)
            console.print()
        for remark in remarks:
            console.print(tables.printable(remark), markup=False, emoji=False, highlight=False)

    def __repr__(self) -> str:
        with (console := Console(color_system=None, width=120, force_jupyter=False)).capture() as c:
            self.print(console)
        return "\n".join(line.rstrip() for line in c.get().splitlines())

    def _content(self, details: bool, best: str, tied: str) -> tuple[tables.Grid, list[str]]:
        if details:
            return tables.details_grid(self.scores), []
        grid, seeds = tables.scores_grid(self.scores, self.rows), tables.seeds_of_all(self.scores)
        if self.turned:
            grid[0][0] = tables.Field()
            grid = [list(line) for line in zip(*grid, strict=True)]
        what = f"Mean test score of {seeds or 'the'} seeds ± its 95% interval (Student's t)"
        legend = (
            f"{'Test score of one seed' if seeds == 1 else what}. {best}: the best; "
            f"{tied}: not told from it (Welch's t-test at 5%, with Holm's correction)."
        )
        return grid, [legend, *(f"note: {note}" for note in self.notes)]


_REAL = ("mean", "low", "high", "baseline", "validation", "seconds_per_step")


def _line(score: Score) -> dict[str, Any]:
    mean, margin = score.mean or 0, score.margin
    validations = [own.validation for own in score.entries if own.validation is not None]
    return {
        "metric": score.column.metric,
        "mean": score.mean,
        "low": None if margin is None else mean - margin,
        "high": None if margin is None else mean + margin,
        "seeds": len(score.entries),
        "diverged": score.diverged,
        "best": score.mark == "best",
        "tied": bool(score.mark),
        "baseline": score.column.baseline,
        "validation": sum(validations) / len(validations) if validations else None,
        "parameters": score.typical("parameters"),
        "seconds_per_step": score.typical("seconds_per_step"),
        "tried": len(score.tried),
    }


def _in_cells(scores: Sequence[Score], key: str) -> list[Any]:
    """Each score's value of a key. Lists and sections go by their labels."""
    values = [(s.values | s.column.values).get(key, s.entries[0].value(key)) for s in scores]
    pairs = zip(values, labels(values), strict=True)
    return [label if isinstance(value, list | dict) else value for value, label in pairs]
