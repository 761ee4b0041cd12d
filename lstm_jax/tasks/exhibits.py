"""What a task can have drawn. These are descriptions: the run layer does the drawing."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Panel(NamedTuple):
    """Lines over one axis. The first is the truth, and a NaN breaks a line.

    Attributes:
        bands: The lower and upper edge of each shaded band.
        spans: Shaded stretches of `x`, each from and to.
    """

    title: str
    x: np.ndarray
    lines: Mapping[str, np.ndarray]
    bands: Mapping[str, tuple[np.ndarray, np.ndarray]] = {}
    spans: Mapping[str, Sequence[tuple[Any, Any]]] = {}


class Chart(NamedTuple):
    """Panels, one above the other."""

    panels: Sequence[Panel]


class Graph(NamedTuple):
    """Scores against one quantity. Each line is its x and y, and the first is the model's.

    Attributes:
        nominal: The line that the model's should follow.
        x_limits, y_limits: With None for an end that follows the data.
    """

    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, tuple[np.ndarray, np.ndarray]]
    nominal: tuple[Sequence[float], Sequence[float]] | None = None
    x_limits: tuple[float | None, float | None] = (None, None)
    y_limits: tuple[float | None, float | None] = (None, None)


class Graphs(NamedTuple):
    """Side by side."""

    graphs: Sequence[Graph]


class Confusion(NamedTuple):
    """How often each actual label, by row, was taken for each other."""

    counts: np.ndarray
    labels: Sequence[str]


class Notes(NamedTuple):
    """A piano roll, `(time, key)`, whose first frames were `given`."""

    roll: np.ndarray
    lowest_note: int
    given: int


class Film(NamedTuple):
    """Frames `(time, height, width)` side by side, with a caption for each time."""

    screens: Mapping[str, np.ndarray]
    captions: Sequence[str]


class Mark(NamedTuple):
    """The stretch of a recording that an alignment gives to a label."""

    label: str
    start: float
    end: float


class Alignment(NamedTuple):
    """A recording, with the chance that each frame is a label and not a blank.

    Attributes:
        spectra: Of a sound, `(frames, bands)`.
        ink: Of a pen: each point's x and y, and whether it starts a stroke.
    """

    times: np.ndarray
    unit: str
    chances: np.ndarray
    marks: Sequence[Mark]
    spectra: np.ndarray | None = None
    ink: np.ndarray | None = None


class Attended(NamedTuple):
    """The weight of each source token, by column, for each target token and then the end."""

    weights: np.ndarray
    source: Sequence[str]
    target: Sequence[str]


class Attentions(NamedTuple):
    """A few examples."""

    panels: Sequence[Attended]


Picture = Chart | Graphs | Confusion | Notes | Film | Alignment | Attentions
