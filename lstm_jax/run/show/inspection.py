"""The pictures of `lstm-jax inspect`."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lstm_jax.diagnostics import GradientFlow, Saturation
from lstm_jax.run.show.plots import new_figure

MAX_UNITS = 512
_MAX_MAPS, _ROWS = 12, 128
# Further out, a curve is as good as gone, and would flatten the others.
_SMALLEST, _LARGEST = 1e-20, 1e20


class Findings(NamedTuple):
    """The diagnostics of one cell on one sequence.

    Attributes:
        activity: Each state and gate, as time by units.
    """

    flow: GradientFlow
    memory_times: np.ndarray
    radii: np.ndarray
    saturation: dict[str, Saturation]
    activity: dict[str, np.ndarray]


def gradient(findings: Findings, title: str) -> Figure:
    """The gradient against the lag, the memory times, and how saturated the gates are."""
    count = 2 + bool(findings.saturation)
    figure = new_figure(4.4 * count, 3.8)
    figure.suptitle(title)
    flow, times, *gates = figure.subplots(1, count)
    _flow(flow, findings.flow)
    _memory_times(times, findings.memory_times, len(findings.flow.output))
    for panel in gates:
        for name, (shut, open_) in findings.saturation.items():
            panel.scatter(shut, open_, s=18, alpha=0.6, label=name, clip_on=False)
        panel.plot([0, 1], [1, 0], c="0.8", lw=1)
        panel.set(xlabel="share of steps below 0.1", ylabel="share above 0.9")
        panel.set(title="Saturation of each unit's gates", xlim=(0, 1), ylim=(0, 1))
        panel.legend(frameon=False, loc="upper right")
    return figure


def activity(findings: Findings, title: str) -> Figure:
    """A heat map of each state and gate."""
    maps = list(findings.activity.items())[:_MAX_MAPS]
    columns = min(len(maps), 2)
    rows = math.ceil(len(maps) / columns)
    figure = new_figure(6 * columns, 0.6 + 2.1 * rows)
    figure.suptitle(title)
    for index, (name, values) in enumerate(maps, 1):
        panel, limit = figure.add_subplot(rows, columns, index), np.abs(values).max() or 1
        scale = ("viridis", 0, 1) if name in findings.saturation else ("RdBu_r", -limit, limit)
        # Smoothing keeps an event of one step visible. Thick rows keep it from mixing the units.
        steps, units = values.shape
        thick = np.repeat(values.T, max(_ROWS // units, 1), axis=0)
        extent = -0.5, steps - 0.5, units - 0.5, -0.5
        image = panel.imshow(
            thick, scale[0], vmin=scale[1], vmax=scale[2], aspect="auto", extent=extent
        )
        figure.colorbar(image, pad=0.01)
        panel.set(title=name, ylabel="unit", xlabel="step" * (index > len(maps) - columns))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return figure


def _flow(panel: Axes, flow: GradientFlow) -> None:
    labels = "output by state", "memory, full Jacobian", "memory, direct path"
    for norms, label, style in zip(flow, labels, ("-", "-", "--"), strict=True):
        shown = (norms >= _SMALLEST) & (norms <= _LARGEST)
        panel.semilogy(np.where(shown, norms, np.nan), style, label=label)
    panel.set(xlabel="lag", title="Norm of the gradient")
    panel.grid(alpha=0.25)
    panel.legend(frameon=False)


def _memory_times(panel: Axes, times: np.ndarray, length: int) -> None:
    ordered = np.sort(times)[::-1]
    top = 10 * np.max(ordered, where=np.isfinite(ordered), initial=length)
    panel.semilogy(np.where(np.isfinite(ordered) & (ordered > 0), ordered, np.nan), ".")
    if endless := np.isinf(ordered).sum():
        panel.semilogy(np.full(endless, top), "^", c="C0", label="never fades")
    panel.axhline(length, c="0.4", ls="--", label="length of the sequence")
    panel.set(xlabel="unit, in order", ylabel="steps", title="Memory time")
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    panel.legend(frameon=False)
