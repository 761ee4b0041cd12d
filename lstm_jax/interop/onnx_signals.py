"""Vectors that a graph computes at each step, and where its tensors keep their elements.

Exporters surround every layer with transposes, reshapes and slices, each in its own way. So each
element gets an address, of its signal's feature and of its row and step. Running those nodes on
addresses in place of values shows what the next layer reads, whatever they were.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lstm_jax.interop.layers import Direction
from lstm_jax.interop.onnx_graph import Node

NOWHERE = -1


class Recurrence(NamedTuple):
    """One direction of a recurrent node. `start` has the leaves of its first state."""

    direction: Direction
    backward: bool
    start: list[np.ndarray]


@dataclasses.dataclass(eq=False)
class Signal:
    """A vector for each step, which a `node` makes of other signals.

    Attributes:
        layer: A `Plain` or a `Recurrence`, if the node is one by itself.
        function: Otherwise, what it computes from arrays of its `inputs`, with a row for each step.
            A signal with neither is its `inputs` side by side, or the graph's own input.
        numbers: The constants of `function` that are single numbers.
        first: The index of its first feature, among those of all signals. It orders them.
    """

    node: Node
    inputs: Sequence["Signal"]
    width: int
    layer: Any = None
    function: Callable[..., np.ndarray] | None = None
    numbers: Sequence[float] = ()
    first: int = 0

    @property
    def backward(self) -> bool:
        return isinstance(self.layer, Recurrence) and self.layer.backward

    @property
    def joins(self) -> bool:
        return self.layer is None and self.function is None and len(self.inputs) > 1


class Signals:
    """Those of a graph that runs on `rows` sequences of `steps`.

    A place is `row * steps + step`, and an address `feature * rows * steps + place`.
    """

    def __init__(self, rows: int, steps: int) -> None:
        self.steps, self.count = steps, rows * steps
        self.grid = np.arange(self.count).reshape(rows, steps)
        self._by_first: dict[int, Signal] = {}
        self._joined: dict[tuple[Signal, ...], Signal] = {}
        self._backward: list[int] = []
        self._features = 0

    def add(self, signal: Signal, places: np.ndarray) -> np.ndarray:
        """Its addresses at those `places`, with features on a new last axis."""
        signal.first = self._features
        self._by_first[signal.first] = signal
        self._features += signal.width
        features = np.arange(signal.first, self._features)
        self._backward += features.tolist() * signal.backward
        return features * self.count + places[..., None]

    def joined(self, node: Node, parts: Sequence[Signal]) -> Signal:
        """The same object for the same `parts`."""
        if len(key := tuple(parts)) == 1:
            return key[0]
        if key not in self._joined:
            self._joined[key] = Signal(node, key, sum(part.width for part in key))
            self.add(self._joined[key], self.grid[:0])
        return self._joined[key]

    def has_backward(self, addresses: np.ndarray) -> bool:
        return bool(np.isin(addresses // self.count, self._backward).any())

    def places(self, addresses: np.ndarray) -> np.ndarray:
        """Where a backward direction has only its last output, that counts as at the last step."""
        features, places = np.divmod(addresses, self.count)
        backward = np.isin(features, self._backward)
        if backward.any() and not (places[backward] % self.steps).any():
            return places + backward * (self.steps - 1)
        return places

    def by_place(self, node: Node, addresses: np.ndarray) -> np.ndarray:
        """Indices into the flattened `addresses`, with a line for each place."""
        places = self.places(addresses).ravel()
        counts = np.bincount(places)
        if len(set(counts[counts > 0].tolist())) != 1:
            raise node.refusal("it does not treat every step alike")
        return np.argsort(places, kind="stable").reshape(-1, counts.max())

    def read(self, node: Node, lines: np.ndarray) -> tuple[Signal, np.ndarray]:
        """The signal that lies along the last axis, and the place of each line."""
        if (lines == NOWHERE).any():
            raise node.refusal("it reads a sequence that is joined with other values")
        places, features = self.places(lines), lines.reshape(-1, lines.shape[-1]) // self.count
        if (places != places[..., :1]).any():
            raise node.refusal("it mixes steps or rows")
        parts, rest = [], features[0]
        while len(rest):
            part = self._by_first.get(int(rest[0]))
            if part is None or not np.array_equal(
                rest[: part.width], part.first + np.arange(part.width)
            ):
                break
            parts.append(part)
            rest = rest[part.width :]
        if len(rest) or (features != features[0]).any():
            raise node.refusal("it reads only some of the features below it, or in another order")
        # A single number for each step may be spread over the features.
        spread = len(set(parts)) == 1 and parts[0].width == 1 and parts[0].function
        return self.joined(node, parts[:1] if spread else parts), places[..., 0]
