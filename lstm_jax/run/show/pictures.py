"""Drawing what a task describes."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from lstm_jax.run.show.plots import new_figure, png
from lstm_jax.run.show.sequence_pictures import alignment, attentions
from lstm_jax.tasks.exhibits import (
    Alignment,
    Attentions,
    Chart,
    Confusion,
    Film,
    Graphs,
    Notes,
    Panel,
    Picture,
)

_MOST_CLASSES = 25
_MOST_FRAMES = 40
_MOST_MARKERS = 40
_LONGEST_LABEL = 24
_FRAME_MILLISECONDS = 400
_LINES: tuple[dict[str, Any], ...] = (
    {"c": "0.15", "lw": 1},
    {"c": "C0", "lw": 1.5},
    {"c": "C1", "lw": 0.8, "ls": "--"},
)
# Each kind of span has its own strip, so that neither hides the other.
_SPANS: tuple[dict[str, Any], ...] = (
    {"color": "C3", "ymax": 0.93, "alpha": 0.45},
    {"color": "C2", "ymin": 0.95},
)


def drawn(picture: Picture) -> tuple[str, bytes]:
    """A file's suffix and content."""
    if isinstance(picture, Film):
        return ".gif", _gif(picture)
    draw: dict[type, Callable[..., Figure]] = {
        Chart: _chart,
        Graphs: _graphs,
        Confusion: _confusion,
        Notes: _notes,
        Alignment: alignment,
        Attentions: attentions,
    }
    return ".png", png(draw[type(picture)], picture)


def _chart(chart: Chart) -> Figure:
    figure = new_figure(10, 1 + 2.3 * len(chart.panels))
    every_axes = figure.subplots(len(chart.panels), squeeze=False)[:, 0]
    for axes, panel in zip(every_axes, chart.panels, strict=True):
        _panel(axes, panel)
    _legend_below(figure)
    return figure


def _legend_below(figure: Figure) -> None:
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=5, frameon=False)


def _panel(axes: Axes, panel: Panel) -> None:
    for index, (label, values) in enumerate(panel.lines.items()):
        if present := np.count_nonzero(~np.isnan(values)):
            style = _LINES[index] if index < len(_LINES) else {"lw": 1, "c": f"C{index}"}
            axes.plot(panel.x, values, marker="." if present < 3 else "", label=label, **style)
    for label, (low, high) in panel.bands.items():
        axes.fill_between(panel.x, low, high, color="C0", alpha=0.2, lw=0, label=label)
    limits = axes.get_xlim()
    for (label, spans), look in zip(panel.spans.items(), _SPANS, strict=False):
        for start, end in spans:
            axes.axvspan(start, end, label=label, lw=1.5, **look)
    axes.set_xlim(limits)
    axes.set_title(panel.title, loc="left")
    axes.grid(alpha=0.25)
    if panel.x.dtype.kind == "M":
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))


def _graphs(picture: Graphs) -> Figure:
    figure = new_figure(2 + 4 * len(picture.graphs), 4)
    every_axes = figure.subplots(1, len(picture.graphs), squeeze=False)[0]
    for axes, graph in zip(every_axes, picture.graphs, strict=True):
        for index, (label, (x, y)) in enumerate(graph.lines.items()):
            style = ".-" if len(x) <= _MOST_MARKERS else "-"
            axes.plot(x, y, style, label=label, lw=1 if index else 2, zorder=2 if index else 3)
            if x.dtype.kind == "i":
                ticks = MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
                axes.xaxis.set_major_locator(ticks)
        if graph.nominal:
            axes.plot(*graph.nominal, c="0.4", ls="--", lw=1, label="nominal")
        axes.set(xlabel=graph.x_label, ylabel=graph.y_label)
        # Taken into the data's range first, so that an end which is left free keeps its margin.
        if graph.y_limits[0] is not None:
            axes.update_datalim([(0, graph.y_limits[0])], updatex=False)
            axes.autoscale_view()
        axes.set(xlim=graph.x_limits, ylim=graph.y_limits)
        axes.set_title(graph.title, loc="left")
        axes.grid(alpha=0.25)
    _legend_below(figure)
    return figure


def _confusion(confusion: Confusion) -> Figure:
    uses = confusion.counts.sum(0) + confusion.counts.sum(1)
    shown = np.sort(np.argsort(-uses, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(uses))])
    counts = confusion.counts[np.ix_(shown, shown)]
    shares = counts / np.maximum(confusion.counts[shown].sum(1, keepdims=True), 1)
    labels = [confusion.labels[index][:_LONGEST_LABEL] for index in shown]
    figure = new_figure(3 + 0.42 * len(shown), 2.8 + 0.42 * len(shown))
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", c=colour, size=8)
    upright = max(map(len, labels)) > 3
    axes.set_xticks(range(len(shown)), labels, rotation=90 * upright)
    axes.set_yticks(range(len(shown)), labels)
    some = f", the {len(shown)} commonest" if len(shown) < np.count_nonzero(uses) else ""
    axes.set(xlabel="predicted", ylabel="actual", title=f"test split{some}")
    return figure


def _notes(notes: Notes) -> Figure:
    figure = new_figure(10, 4)
    axes, (frames, keys), lowest = figure.subplots(), notes.roll.shape, notes.lowest_note - 0.5
    extent = 0, frames, lowest, lowest + keys
    axes.imshow(notes.roll.T, cmap="Blues", vmax=1, origin="lower", aspect="auto", extent=extent)
    axes.axvline(notes.given, c="C1")
    axes.set(xlabel="frame", ylabel="MIDI note", title="sampled to the right of the line")
    return figure


def _gif(film: Film) -> bytes:
    times = range(len(film.captions))[:: -(-len(film.captions) // _MOST_FRAMES)]
    first, *rest = (Image.open(io.BytesIO(png(_still, film, time))) for time in times)
    content = io.BytesIO()
    first.save(
        content, "gif", save_all=True, append_images=rest, duration=_FRAME_MILLISECONDS, loop=0
    )
    return content.getvalue()


def _still(film: Film, time: int) -> Figure:
    figure = new_figure(2.2 * len(film.screens), 2.7)
    figure.suptitle(film.captions[time])
    truth = np.nan_to_num(next(iter(film.screens.values())))
    every_axes = figure.subplots(1, len(film.screens), squeeze=False)[0]
    for axes, (name, frames) in zip(every_axes, film.screens.items(), strict=True):
        axes.imshow(frames[time], cmap="Blues", vmin=truth.min(), vmax=truth.max())
        axes.set(title=name, xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
    return figure
