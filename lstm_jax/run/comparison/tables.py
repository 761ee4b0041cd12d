"""A comparison's tables as text: for the terminal, Markdown and LaTeX."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from lstm_jax.run.comparison.labels import labels, short_names
from lstm_jax.run.comparison.scores import Column, Mark, Score

_MAX_DIGITS = 7
_GAP = 2
_IN_TERMINAL = {"best": " *", "tied": " ~", "": ""}
_IN_MARKDOWN = {"best": "**{}**", "tied": "*{}*", "": "{}"}
_IN_LATEX = {"best": r"{{\boldmath {}}}", "tied": r"\underline{{{}}}", "": "{}"}
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # A bracket or a star after `\\` would be its argument, and the others would form ligatures.
    **{sign: f"{{{sign}}}" for sign in "[]*'`"},
    **{sign: f"${sign}$" for sign in "<>|"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': r"\texttt{\char34}",
    "…": r"\ldots{}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
}


class Field(NamedTuple):
    """A cell of a table: a number that we wrote, then text that may be a user's."""

    text: str = ""
    number: str = ""
    mark: Mark = ""


Grid = list[list[Field]]
"""The first line is the header."""


def with_margin(mean: float, margin: float | None) -> str:
    """As in `0.412 ± 0.035`: two digits of the margin, and the mean to the same place."""
    if not margin:
        return f"{mean:.4g}" + " ± 0" * (margin is not None)
    size = math.floor(math.log10(max(abs(mean), margin)))
    place = max(int(f"{margin:.1e}".partition("e")[2]) - 1, size - _MAX_DIGITS + 1)
    power = 0 if -5 < size < 6 else size
    pair = (f"{round(x, -place) / 10**power:z.{max(power - place, 0)}f}" for x in (mean, margin))
    return f"({' ± '.join(pair)})e{power}" if power else " ± ".join(pair)


def scores_grid(scores: Sequence[Score], rows: Sequence[str]) -> Grid:
    """The test scores, and the baseline's. The seeds are counted where they are not all alike."""
    columns = list({score.column.label: score.column for score in scores}.values())
    counted = seeds_of_all(scores) is None
    found = {(score.row, score.column.label): _field(score, counted) for score in scores}
    grid = [[Field(", ".join(short_names(scores[0].values).values())), *map(_heading, columns)]]
    for row in rows:
        grid.append([Field(row), *(found.get((row, own.label), Field()) for own in columns)])
    trivial = ["" if own.baseline is None else f"{own.baseline:.4g}" for own in columns]
    if any(trivial):
        grid.append([Field("baseline"), *(Field(number=own) for own in trivial)])
    return grid


def details_grid(scores: Sequence[Score]) -> Grid:
    """A line for each score, with what was chosen, its size and its speed."""
    lines = [["", "", "seeds", "parameters", "ms/step", "chosen on validation"]]
    for score in scores:
        count, seconds = score.typical("parameters"), score.typical("seconds_per_step")
        names = short_names(score.chosen).items()
        chosen = ", ".join(f"{name}={labels([score.chosen[key]])[0]}" for key, name in names)
        of = f" (of {len(score.tried)})" * (len(score.tried) > 1)
        size = "" if count is None else f"{count:,}"
        speed = "" if seconds is None else f"{float(f'{1000 * seconds:.3g}'):g}"
        seeds = f"{len(score.entries)}" + f" ({score.diverged} diverged)" * bool(score.diverged)
        lines.append([score.column.label, score.row, seeds, size, speed, chosen + of])
    used = (column for column in zip(*lines, strict=True) if any(column[1:]))
    return [list(map(Field, line)) for line in zip(*used, strict=True)]


def seeds_of_all(scores: Sequence[Score]) -> int | None:
    """The number of seeds, if every score has the same."""
    counts = {len(score.entries) for score in scores}
    return counts.pop() if len(counts) == 1 else None


def for_terminal(grid: Grid, width: int, keys: int = 1) -> list[Table]:
    """As many tables as the width needs, each with the first `keys` columns. Text is no markup."""

    def shown(field: Field) -> Text:
        text = _joined(field.number and field.number + _IN_TERMINAL[field.mark], field.text)
        return Text(text, style="bold" if field.mark == "best" else "")

    header = [Text("\n".join(printable(own.text).rsplit(": ", 1))) for own in grid[0]]
    lines = [header, *(list(map(shown, line)) for line in grid[1:])]
    needs = [
        _GAP + max(cell_len(part) for text in column for part in text.plain.split("\n"))
        for column in zip(*lines, strict=True)
    ]
    blocks = [list(range(keys + 1))]
    for at in range(keys + 1, len(needs)):
        if sum(needs[own] for own in (*blocks[-1], at)) > width:
            blocks.append(list(range(keys)))
        blocks[-1].append(at)
    tables = []
    for block in blocks:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for at in block:
            table.add_column(header[at], overflow="fold")
        for line in lines[1:]:
            table.add_row(*(line[at] for at in block))
        tables.append(table)
    return tables


def as_markdown(grid: Grid, remarks: Sequence[str]) -> str:
    """A pipe table, with a paragraph for each remark."""

    def shown(field: Field) -> str:
        return _joined(_IN_MARKDOWN[field.mark].format(field.number), _markdown(field.text))

    lines = [f"| {' | '.join(map(shown, line))} |\n" for line in grid]
    lines.insert(1, "|---" * len(grid[0]) + "|\n")
    return "".join(lines) + "".join(f"\n{_markdown(remark)}\n" for remark in remarks)


def as_latex(grid: Grid, remarks: Sequence[str]) -> str:
    """A `tabular` with the rules of booktabs. The remarks are comments, for the caption."""

    def shown(field: Field) -> str:
        number = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", field.number)
        number = number and _IN_LATEX[field.mark].format(f"${number}$".replace("±", r"\pm"))
        return _joined(number, _latex(field.text))

    header, *body = (" & ".join(map(shown, line)) + r" \\" for line in grid)
    lines = [f"% {_latex(remark)}" for remark in remarks]
    lines += [rf"\begin{{tabular}}{{{'l' * len(grid[0])}}}", r"\toprule", header, r"\midrule"]
    return "\n".join([*lines, *body, r"\bottomrule", r"\end{tabular}", ""])


def printable(text: str) -> str:
    """On one line, without control characters."""
    return "".join(sign if sign.isprintable() else " " for sign in text)


def _field(score: Score, counted: bool) -> Field:
    seeds = len(score.entries)
    if score.diverged:
        count = f"({score.diverged} of {seeds} diverged)"
    else:
        count = f"({seeds} seed{'s' * (seeds > 1)})" * counted
    number = "" if score.mean is None else with_margin(score.mean, score.margin)
    return Field(count, number, score.mark)


def _heading(column: Column) -> Field:
    return Field(f"{column.label}: {column.metric} {'↑' if column.maximize else '↓'}")


def _joined(number: str, text: str) -> str:
    return " ".join(filter(None, [number, printable(text)]))


def _markdown(text: str) -> str:
    """An underscore between letters is plain already."""
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(sign, sign) for sign in printable(text)))
