"""Figures at a paper's sizes: a grid of panels over one legend, and a style for each line."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch

COLUMN, PAGE = 3.25, 6.75
"""The widths in inches of one column of a two-column paper, and of both."""
STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.labelsize": 7.5,
    "legend.fontsize": 7.5,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.4,
    "text.parse_math": False,
}
"""To draw under, with `matplotlib.rc_context`."""
# Okabe and Ito's, less the yellow that white paper swallows.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = "osD^vPp*"
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)), (0, (2, 2)), (0, (8, 1.5)))
_LETTERS_PER_INCH = 14
_TICK_POINTS = 7
_GAP, _HANDLE = 0.06, 0.5


def line_style(index: int) -> dict[str, Any]:
    """Neighbours differ in marker as well as colour, and lines of one colour in their dashes."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)],
    }


def grid(
    titles: Sequence[str],
    columns: int = 0,
    roomy: bool = False,
    height: float = 0,
    extra: float = 0,
) -> tuple[Figure, list[Axes]]:
    """A panel for each title. One alone fills a column, unless it must be `roomy`.

    The `height` of each, in inches, follows its width unless given, and `extra` is for its labels.
    """
    count = len(titles)
    if not columns:
        widest = (2 if count <= 6 else 3) if roomy else (3 if count <= 9 else 4)
        columns = math.ceil(count / math.ceil(count / widest))
    columns = min(columns, count)
    lines = math.ceil(count / columns)
    width = COLUMN if count == 1 and not roomy else PAGE
    titles = [wrapped(title, width / columns - 0.35) for title in titles]
    title_lines = max(len(title.splitlines()) for title in titles)
    height = (height or min(0.55 + 0.53 * width / columns, 3.2)) + 0.14 * title_lines + extra
    figure = Figure(figsize=(width, lines * height), dpi=300, layout="constrained")
    panels = [figure.add_subplot(lines, columns, place + 1) for place in range(count)]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, pad=4)
        small_ticks(axes)
        axes.grid(color="0.92", linewidth=0.5)
        axes.set_axisbelow(True)
    return figure, panels


def small_ticks(axes: Axes) -> None:
    """Ticks are made as the figure is saved, too late for `STYLE`."""
    axes.tick_params(labelsize=_TICK_POINTS, length=2.5, width=0.6, pad=2)
    axes.tick_params(which="minor", length=1.3, width=0.4)


def wrapped(text: str, inches: float) -> str:
    """Broken into lines of about that width."""
    return textwrap.fill(text, int(inches * _LETTERS_PER_INCH))


def remark(text: str) -> dict[str, Artist]:
    """An entry of a legend that has no symbol, or none for no text."""
    return {text: Patch(visible=False)} if text else {}


def add_legend(figure: Figure, *groups: Mapping[str, Artist]) -> None:
    """Lists each group under the last. The figure grows to hold them, so no panel shrinks."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    width, height = figure.get_size_inches()
    legends, below = [], 0.0
    for group in filter(None, reversed(groups)):
        needs = [_inches(figure, renderer, text) + _HANDLE for text in group]
        fitting = len(group) if sum(needs) <= width else max(1, int(width / max(needs)))
        legend = figure.legend(
            list(group.values()),
            [" "] * len(group),  # It would leave out a name that begins with an underscore.
            loc="lower left" if width < PAGE else "lower center",
            ncols=math.ceil(len(group) / math.ceil(len(group) / fitting)),
            frameon=False,
            borderaxespad=0,
            borderpad=0.25,
            columnspacing=1.4,
            handlelength=2.6,
            handletextpad=0.6,
            labelspacing=0.35,
        )
        for text, name in zip(legend.get_texts(), group, strict=True):
            text.set_text(name)
        legends.append((legend, below))
        below += legend.get_window_extent(renderer).height / figure.dpi
    below += _GAP * bool(legends)
    figure.set_size_inches(width, height + below)
    for legend, bottom in legends:
        legend.set_bbox_to_anchor((0.04 if width < PAGE else 0.5, bottom / (height + below)))
    share = below / (height + below)
    figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share))


def _inches(figure: Figure, renderer: Any, text: str) -> float:
    probe = figure.text(0, 0, text, fontsize=STYLE["legend.fontsize"])
    width = probe.get_window_extent(renderer).width
    probe.remove()
    return width / figure.dpi
