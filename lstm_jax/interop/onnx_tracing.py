"""From the nodes that a sequence passes through, to the signals that they compute."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lstm_jax.interop import plain
from lstm_jax.interop.layers import GATES
from lstm_jax.interop.onnx_cells import WEIGHT_INPUTS, directions_of
from lstm_jax.interop.onnx_graph import CASTING, MOVING, Node, decimal
from lstm_jax.interop.onnx_probe import Probe
from lstm_jax.interop.onnx_running import (
    NORMS,
    POINTWISE,
    REDUCING,
    SOFTMAXES,
    by_channel,
    evaluated,
)
from lstm_jax.interop.onnx_signals import NOWHERE, Recurrence, Signal, Signals
from lstm_jax.interop.weights import Weights

# Exporters write "to the end" as the largest integer of 32 or 64 bits, or as 1e9.
_ENDLESS = 10**9


class Trace:
    """Of a graph, from the tensor that a `Probe` feeds.

    Attributes:
        addresses: For each tensor so far that depends on that one.
    """

    def __init__(self, probe: Probe) -> None:
        self.probe, self.graph = probe, probe.graph
        self.signals = Signals(probe.rows, probe.steps)
        self.run = probe.run(probe.noise(), ragged=True)
        source = Node("Input", probe.start, [], [], {}, None)
        self.source = Signal(source, [], probe.width)
        self.addresses = {probe.start: probe.laid(self.signals.add(self.source, self.signals.grid))}
        self._has_lengths: set[bool] = set()

    def follow(self, ends: Sequence[str]) -> None:
        """Raises `ValueError` for a node on the way to them that does not act step by step."""
        needed = self.graph.behind(ends, self._followed)
        for node in self.graph.nodes:
            if needed.isdisjoint(node.outputs) or self.probe.start in node.outputs:
                continue
            if any(name in self.addresses for name in node.sources):
                results = self._results(node)
                self.run.spend(2 * sum(own.size for own in results))
                self.addresses |= dict(zip(node.outputs, results, strict=False))
                self.addresses.pop("", None)

    def _followed(self, node: Node) -> list[str]:
        if self.probe.start in node.outputs:
            return []
        if node.op == "If" and node.inputs[0] in self.run.values:
            return [node.inputs[0], self._branches(node)[0]]
        return node.sources

    def _results(self, node: Node) -> Sequence[np.ndarray]:
        if node.op in GATES:
            return self._recurrent(node)
        result = self._result(node)
        if node.op == "If":
            return [self._chosen(node)]
        if node.op == "Gather" and node.inputs[1] in self.addresses:
            return [self._embedding(node)]
        if node.op in MOVING:
            return self._moved(node)
        if node.op in CASTING:
            addresses = self.addresses[node.inputs[0]]
            tokens = self.probe.tokens and addresses.max() < self.signals.count
            exact = self.run[node.inputs[0]].dtype == bool or (tokens and result.itemsize >= 4)
            if result.dtype.kind != "f" and not exact:
                raise node.refusal("it rounds")
            return [addresses]
        if node.op == "Where" and node.inputs[0] not in self.addresses:
            return [self._masked(node, result.shape)]
        if node.op in POINTWISE:
            operands = [self._operand(node, name) for name in node.inputs]
            return [self._pointwise(node, node, operands, result.shape)]
        if node.op == "BatchNormalization":
            return [self._batch_norm(node)]
        if node.op not in {"MatMul", "Gemm", *NORMS, *SOFTMAXES, *REDUCING}:
            raise node.refusal("no layer here does what it does")
        if node.inputs[0] not in self.addresses:
            raise node.refusal("the sequence is not its first input")
        along = self._reduced if node.op in REDUCING else self._along_features
        return [along(node, self.addresses[node.inputs[0]]).reshape(result.shape)]

    def _result(self, node: Node) -> np.ndarray:
        """Raises `ValueError` if it did not run."""
        return self.run[next(filter(None, node.outputs))]

    def _constant(self, node: Node, name: str) -> Any:
        """None for an input that is left out."""
        if name in self.probe.varying:
            raise node.refusal(f"its input {name!r} is computed from the graph's, and not stored")
        return self.run.optional(name)

    def _weight(self, node: Node, index: int) -> Any:
        if (array := self._constant(node, name := node.input(index))) is None or not array.ndim:
            return array
        return Weights({name: array}, None).take(name, *[None] * array.ndim)

    def _operand(self, node: Node, name: str) -> tuple[bool, Any]:
        """Whether it is of the sequence, and then its addresses; otherwise its value."""
        if name in self.addresses:
            return True, self.addresses[name]
        return False, self._constant(node, name)

    def _branches(self, node: Node) -> list[str]:
        """The one that was taken, and the other."""
        return node.inputs[1:][:: 1 if self.run[node.inputs[0]].all() else -1]

    def _chosen(self, node: Node) -> np.ndarray:
        condition, (taken, other) = node.inputs[0], self._branches(node)
        ours, theirs = self.run[taken], self.run.values.get(other)
        alike = theirs is not None and np.array_equal(ours.ravel(), theirs.ravel())
        # Exporters guard against sizes that cannot occur, such as that of an empty sequence.
        guard = theirs is None or other not in self.probe.varying
        if condition in self.probe.varying and not alike:
            raise node.refusal("its branches differ, and an input chooses between them")
        if self.probe.follows_sizes(condition) and not (alike or guard):
            raise node.refusal("its branches differ, and a size chooses between them")
        return self.addresses[taken]

    def _moved(self, node: Node) -> list[np.ndarray]:
        arrays = [
            self.addresses.get(name, np.broadcast_to(NOWHERE, self.run[name].shape))
            if name in node.moved
            else self._constant(node, name)
            for name in node.inputs
        ]
        if node.op == "Slice":
            self._require_bounds_inside(node, *arrays)
        return evaluated(node, self.graph.opset, arrays)

    def _require_bounds_inside(self, node: Node, addresses: np.ndarray, *given: Any) -> None:
        """One that lies past the probe's few steps would cut a longer sequence."""
        keys = "starts", "ends", "axes"
        given = given or tuple(map(node.settings.get, keys))
        starts, ends, axes = given[0], given[1], given[2] if given[2:] else None
        for axis, *bounds in zip(
            range(len(starts)) if axes is None else axes, starts, ends, strict=True
        ):
            free = addresses.shape[axis] in self.probe.free_sizes
            if free and any(addresses.shape[axis] < abs(int(own)) < _ENDLESS for own in bounds):
                raise node.refusal("it cuts long sequences short")

    def _embedding(self, node: Node) -> np.ndarray:
        table = self._weight(node, 0)
        tokens, places = self.signals.read(node, self.addresses[node.inputs[1]][..., None])
        if tokens is not self.source or table.ndim != 2 or node.settings.get("axis", 0) % 2:
            raise node.refusal("it is no lookup of the input's tokens in a table")
        layer = plain.embedding(node.label, table)
        return self.signals.add(Signal(node, [tokens], table.shape[1], layer), places)

    def _masked(self, node: Node, shape: tuple[int, ...]) -> np.ndarray:
        """Zeros past each row's length, which a model here gives too."""
        condition, kept, filler = node.inputs
        if kept in self.addresses and not self._constant(node, filler).any():
            addresses = np.broadcast_to(self.addresses[kept], shape)
            row, step = np.divmod(self.signals.places(addresses), self.probe.steps)
            if (self.run[condition] == (step < self.probe.lengths(ragged=True)[row])).all():
                return addresses
        raise node.refusal("it masks something other than the steps past each row's length")

    def _by_step(
        self, node: Node, operands: Sequence[tuple[bool, Any]], shape: tuple[int, ...]
    ) -> tuple[list[Any], np.ndarray, np.ndarray]:
        """Each operand as a signal or a vector, the places, and how to restore the `shape`."""
        first = np.broadcast_to(next(array for traced, array in operands if traced), shape)
        order = self.signals.by_place(node, first)
        places = self.signals.places(first).ravel()[order[:, 0]]
        read: list[Any] = []
        for traced, array in operands:
            if not traced and (array is None or array.size == 1):
                read.append(array if array is None else array.reshape(()))
                continue
            lines = np.broadcast_to(array, shape).ravel()[order]
            own, at = self.signals.read(node, lines) if traced else (lines[0], places)
            if (at != places).any() or not (traced or (lines == own).all()):
                raise node.refusal("it mixes steps or rows, or does not treat them alike")
            read.append(own)
        return read, places, np.argsort(order, None).reshape(shape)

    def _pointwise(
        self, node: Node, acting: Node, operands: Sequence[tuple[bool, Any]], shape: tuple[int, ...]
    ) -> np.ndarray:
        read, places, back = self._by_step(node, operands, shape)
        inputs = [own for own in read if isinstance(own, Signal)]
        numbers = [float(own) for own in read if isinstance(own, np.ndarray) and not own.ndim]
        function = functools.partial(_applied, acting, self.graph.opset, read)
        signal = Signal(acting, inputs, back.size // len(places), None, function, numbers)
        return self.signals.add(signal, places).ravel()[back]

    def _batch_norm(self, node: Node) -> np.ndarray:
        if node.settings.get("training_mode") or node.inputs[0] not in self.addresses:
            raise node.refusal("it uses the statistics of each batch")
        addresses = self.addresses[node.inputs[0]]
        stored = [(False, by_channel(self._weight(node, i), addresses.ndim)) for i in (3, 4, 1, 2)]
        (below, *vectors), places, back = self._by_step(
            node, [(True, addresses), *stored], addresses.shape
        )
        layer = plain.batch_norm(node.label, node.settings.get("epsilon", 1e-5), *vectors)
        return self.signals.add(Signal(node, [below], below.width, layer), places).ravel()[back]

    def _along_features(self, node: Node, addresses: np.ndarray) -> np.ndarray:
        settings, old = node.settings, node.op in SOFTMAXES and self.graph.opset < 13
        axis = 0 if settings.get("transA") else settings.get("axis", 1 if old else -1)
        if old or node.op in NORMS:
            addresses, axis = addresses.reshape(math.prod(addresses.shape[:axis]), -1), -1
        below, places = self.signals.read(node, np.moveaxis(addresses, axis, -1))
        width, second, third = below.width, self._weight(node, 1), self._weight(node, 2)
        if node.op in SOFTMAXES:
            layer = plain.activation(node.label, SOFTMAXES[node.op])
        elif node.op in NORMS:
            scale, bias = (own if own is None else own.ravel() for own in (second, third))
            epsilon, center = decimal(settings.get("epsilon", 1e-5)), node.op[0] == "L"
            layer = plain.layer_norm(node.label, epsilon, scale, bias, center)
        else:
            kernel = (second.T if settings.get("transB") else second) * settings.get("alpha", 1)
            if kernel.ndim != 2 or (third is not None and third.size not in (1, kernel.shape[1])):
                raise node.refusal("its weights are not one matrix and one vector")
            width = kernel.shape[1]
            if third is not None:
                third = np.broadcast_to(third.ravel() * settings.get("beta", 1), width)
            layer = plain.dense(node.label, kernel, third)
        result = self.signals.add(Signal(node, [below], width, layer), places)
        return np.moveaxis(result, -1, axis) if node.op in SOFTMAXES else result

    def _reduced(self, node: Node, addresses: np.ndarray) -> np.ndarray:
        import onnx

        axes = node.settings.get("axes", self._constant(node, node.input(1)))
        axes = list(range(addresses.ndim) if axes is None else axes)
        lines = np.moveaxis(addresses, axes, range(-len(axes), 0))
        lines = lines.reshape(*lines.shape[: lines.ndim - len(axes)], -1)
        if (self.signals.places(lines) != self.signals.places(lines)[..., :1]).any():
            raise node.refusal("it pools steps or rows")
        acting = Node(node.op, node.name, [], node.outputs, {}, onnx.NodeProto())
        if node.op == "ReduceSum" and lines.shape[-1] == 2 and self.signals.has_backward(lines):
            acting.op = "Add"
            halves = [(True, lines[..., index]) for index in range(2)]
            return self._pointwise(node, acting, halves, lines.shape[:-1])
        below, places = self.signals.read(node, lines)
        acting.proto.attribute.append(onnx.helper.make_attribute("axes", [-1]))
        function = functools.partial(_applied, acting, 11, [below])
        return self.signals.add(Signal(node, [below], 1, None, function), places)

    def _recurrent(self, node: Node) -> list[np.ndarray]:
        names = {role: node.input(index) for role, index in WEIGHT_INPUTS.items()}
        arrays = {role: self._constant(node, name) for role, name in names.items() if name}
        directions, grid = list(directions_of(node, arrays)), self.signals.grid
        by_row, lines = node.settings.get("layout"), self.addresses[node.inputs[0]]
        below, places = self.signals.read(node, lines if by_row else lines.swapaxes(0, 1))
        flipped = not np.array_equal(places, grid)
        if flipped and not np.array_equal(places, grid[:, ::-1]):
            raise node.refusal(
                "it reads other steps or rows than the layer below; import them apart"
            )
        self._has_lengths.add(self.probe.takes_lengths(node, self.run))
        if len(self._has_lengths) > 1 or (flipped and any(self._has_lengths)):
            raise node.refusal("it does not take the same lengths as the rest")
        ys, lasts, cells = [], [], []
        for index, own in enumerate(directions):
            reverse = bool(index) or node.settings.get("direction") == b"reverse"
            start = self.probe.start_of(node, self.run, index, own.cell.features)
            layer = Recurrence(own, reverse != flipped, start)
            ys.append(self.signals.add(Signal(node, [below], own.cell.features, layer), places))
            lasts.append(ys[-1][:, 0 if reverse else -1])
            cells.append(self.signals.add(Signal(node, [], own.cell.features), grid[:, -1]))
        self._result(node)
        states = [np.stack(own, 1 if by_row else 0) for own in (lasts, cells)]
        return [np.stack(ys, 2) if by_row else np.stack(ys).transpose(2, 0, 1, 3), *states]


def _applied(node: Node, opset: int, operands: Sequence[Any], *arrays: np.ndarray) -> np.ndarray:
    """In 64 bits, with `arrays` for those `operands` that are signals."""
    given = iter(arrays)
    values = [next(given) if isinstance(own, Signal) else own for own in operands]
    wide = [own if own is None or own.dtype == bool else own.astype(float) for own in values]
    return evaluated(node, opset, wide)[0]
