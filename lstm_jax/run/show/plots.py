"""The learning curve, and the style of every plot."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from lstm_jax.run.store.folder import Result, Row, RunFolder

_MAX_PANELS = 4
_MAX_MARKERS = 50
_STYLE: Any = {"axes.spines.top": False, "axes.spines.right": False, "text.usetex": False}


def png(draw: Callable[..., Figure], *arguments: Any) -> bytes:
    """The figure that `draw` makes of the `arguments`."""
    content = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A letter that the font lacks is drawn as a box, which says as much.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = draw(*arguments)
        # Names come from users, and a `$` in one is not mathematics. A log scale's ticks are.
        for text in figure.findobj(Text):
            text.set_parse_math(
                text.get_text() == "" or text.get_text().startswith("$\\mathdefault")
            )
        figure.savefig(content, format="png")
    return content.getvalue()


def new_figure(width: float, height: float) -> Figure:
    """An empty figure, of a size in inches."""
    return Figure(figsize=(width, height), dpi=130, layout="constrained")


def spans_decades(low: float, high: float) -> bool:
    """Whether values between these call for a logarithmic scale."""
    return 0 < 10 * low < high


def write_curve(folder: RunFolder, result: Result, objective: str, title: str) -> None:
    """Draws the metrics of a run into its folder."""
    if rows := folder.rows():
        folder.write(folder.plot, png(learning_curve, rows, objective, result["baseline"], title))


def learning_curve(
    rows: Sequence[Row], objective: str, baseline: Mapping[str, float], title: str
) -> Figure:
    """A panel for each validation score. The objective's has the training loss too."""
    names = sorted(rows[-1]["validation"], key=lambda name: name != objective)[:_MAX_PANELS]
    steps = [row["step"] for row in rows]
    style = ".-" if len(rows) <= _MAX_MARKERS else "-"
    figure = new_figure(1 + 5 * len(names), 3.8)
    figure.suptitle(title)
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        if name == objective:
            axes.plot(steps, [row["loss"] for row in rows], style, c="C1", label="training")
        scores = [row["validation"].get(name, math.nan) for row in rows]
        axes.plot(steps, scores, style, c="C0", label="validation")
        if name in baseline:
            axes.axhline(baseline[name], c="0.4", ls="--", label="trivial baseline")
        axes.set_ylabel(name)
        _finish(axes, may_be_logarithmic=name == objective)
    return figure


def _finish(axes: Axes, may_be_logarithmic: bool) -> None:
    if may_be_logarithmic and spans_decades(*axes.dataLim.intervaly):
        axes.set_yscale("log")
    axes.set_xlabel("step")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
