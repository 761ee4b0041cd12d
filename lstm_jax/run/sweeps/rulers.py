"""An axis of a sweep as the x or y axis of a plot: evenly spaced levels, or a scale of numbers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lstm_jax.run.comparison.labels import labels
from lstm_jax.run.show.plots import logarithmic, spans_decades
from lstm_jax.run.sweeps.axes import Axis
from lstm_jax.run.sweeps.members import spelt

MAX_TICKS = 48
TICK_WIDTH = 24
_MAX_NUMERIC_LEVELS = 24
_MAX_UPRIGHT = 22
_INCHES_PER_SLANTED_LETTER = 0.042


def is_numeric(axis: Axis) -> bool:
    """Whether all its values are numbers."""
    return all(type(value) in (int, float) for value in axis.values)


def has_levels(axis: Axis) -> bool:
    """Whether each value gets a tick of its own."""
    many = is_numeric(axis) and len(axis.values) > _MAX_NUMERIC_LEVELS
    return axis.kind in ("grid", "choice") and not many


def slant_inches(axis: Axis) -> float:
    """The height that its labels need below a panel, if they are too long to stand side by side."""
    longest = max(map(len, labels(axis.values, TICK_WIDTH)))
    slanted = has_levels(axis) and longest * len(axis.values) > _MAX_UPRIGHT
    return slanted * longest * _INCHES_PER_SLANTED_LETTER


def places_on(axis: Axis, values: Sequence[Any], jitter: bool = False) -> np.ndarray:
    """Where the values lie along it."""
    if not has_levels(axis):
        return np.array(values, float)
    levels = {spelt(value): place for place, value in enumerate(_levels(axis))}
    places = np.array([levels[spelt(value)] for value in values], float)
    return places + jitter * np.random.default_rng(0).uniform(-0.15, 0.15, len(places))


def mark(ruler: Any, axis: Axis, name: str) -> None:
    """Gives the x or y axis of a panel its scale, ticks and name, once the data are drawn."""
    ruler.set_label_text(labels([name])[0])
    if has_levels(axis):
        names, count = labels(_levels(axis), TICK_WIDTH), len(axis.values)
        stride, across = math.ceil(count / MAX_TICKS), ruler.axis_name == "x"
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        style = slant if across and slant_inches(axis) else {}
        ruler.set_ticks(range(0, count, stride), names[::stride], **style)
        ends = -0.5, count - 0.5
        ruler.axes.set(**{"xlim": ends} if across else {"ylim": ends[::-1]})
    elif axis.kind == "log_uniform" or spans_decades(min(axis.values), max(axis.values)):
        logarithmic(ruler)
    else:
        ruler.get_major_locator().set_params(nbins=4, integer=axis.kind == "integer")


def _levels(axis: Axis) -> list[Any]:
    return sorted(axis.values) if is_numeric(axis) else axis.values
