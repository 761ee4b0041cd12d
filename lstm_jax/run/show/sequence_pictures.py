"""Drawing which part of an input each label or token comes from."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lstm_jax.run.show.plots import new_figure
from lstm_jax.tasks.exhibits import Alignment, Attended, Attentions

_MOST_TICKS = 30
_LONGEST_TICK = 16


def alignment(aligned: Alignment) -> Figure:
    """The recording, above the frames that the likeliest path gives to each label."""
    figure = new_figure(10, 4.6)
    above, below = figure.subplots(2, height_ratios=[3, 2])
    end = aligned.times[-1] + (aligned.times[1] if len(aligned.times) > 1 else 1)
    if aligned.spectra is not None:
        extent = 0, end, 0, aligned.spectra.shape[1]
        above.imshow(aligned.spectra.T, cmap="magma", origin="lower", aspect="auto", extent=extent)
        above.set(ylabel="mel band")
    if aligned.ink is not None:
        _ink(above, aligned.ink, aligned)
    below.stairs(aligned.chances, np.r_[aligned.times, end], color="0.15")
    for label, start, stop in aligned.marks:
        below.axvspan(start, stop, color="C1", alpha=0.35, lw=0)
        below.text((start + stop) / 2, 1.08, _shown(label), ha="center")
    below.set(xlim=(0, end), ylim=(0, 1.05), xlabel=aligned.unit, ylabel="chance of a label")
    return figure


def attentions(attended: Attentions) -> Figure:
    """A panel for each example, two to a row."""
    columns, rows = min(len(attended.panels), 2), -(-len(attended.panels) // 2)
    figure = new_figure(5 * columns, 4.4 * rows)
    for index, panel in enumerate(attended.panels, 1):
        _attention(figure.add_subplot(rows, columns, index), panel)
    return figure


def _ink(axes: Axes, ink: np.ndarray, aligned: Alignment) -> None:
    for stroke in np.split(ink, np.flatnonzero(ink[:, 2])[1:]):
        axes.plot(stroke[:, 0], stroke[:, 1], ".-", c="0.15", ms=3, lw=1)
    for _, start, stop in aligned.marks:
        axes.plot(*ink[int(start) : int(stop), :2].T, "o", c="C1")
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()


def _attention(axes: Axes, panel: Attended) -> None:
    axes.imshow(panel.weights, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for axis, names in ((axes.xaxis, panel.source), (axes.yaxis, [*panel.target, "(end)"])):
        if len(names) <= _MOST_TICKS:
            axis.set_ticks(range(len(names)), list(map(_shown, names)))
    axes.tick_params("x", rotation=45 * (max(map(len, panel.source)) > 2))
    axes.set(xlabel="source", ylabel="written")


def _shown(token: str) -> str:
    return token.strip()[:_LONGEST_TICK] or "_"
