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


Picture = Chart | Confusion | Notes | Film
