"""Inputs to run a graph on: a sequence, and whatever states and lengths go with it."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from lstm_jax.interop.layers import GATES
from lstm_jax.interop.onnx_graph import SIZING, Graph, Node, TooLarge
from lstm_jax.interop.onnx_running import MAX_COMPUTED_BYTES, Run

# Rows and steps where the graph leaves them free: to follow it, and then to check the result.
_FREE, _FREE_AGAIN = (3, 7), (2, 11)
_MANY_PLACES = 4096


@dataclasses.dataclass(frozen=True)
class Probe:
    """One reading of the tensor `start` as a sequence.

    Attributes:
        axes: Its own: b for rows, t for steps and f for features.
        fixed: The rows and the steps, or None for what is free.
        tokens: The size of its vocabulary, or 0 if it holds features.
        whole: Whether `start` is the graph's input, so that no layer lies before it.
    """

    graph: Graph
    start: str
    axes: str
    fixed: tuple[int | None, int | None]
    width: int
    tokens: int
    whole: bool
    free: tuple[int, int] = _FREE

    @property
    def rows(self) -> int:
        return self.fixed[0] or self.free[0]

    @property
    def steps(self) -> int:
        return self.fixed[1] or self.free[1]

    @property
    def free_sizes(self) -> list[int]:
        return [size for size, fixed in zip(self.free, self.fixed, strict=True) if not fixed]

    @functools.cached_property
    def varying(self) -> set[str]:
        """The tensors that depend on the values of any input."""
        return self._after({self.start, *self.graph.inputs})

    @functools.cached_property
    def _of_sequence(self) -> set[str]:
        return self._after({self.start})

    @functools.cached_property
    def _callers(self) -> set[str]:
        """The states and lengths that become the caller's, whatever they are in the graph."""
        nodes, inputs = (
            [node for node in self.graph.nodes if node.op in GATES],
            {*self.graph.inputs},
        )
        states = {own for node in nodes for own in node.inputs[5:7]}
        given = {own for own in states if self._by_layer(own) or self.graph.origins(own) <= inputs}
        return given | {node.input(4) for node in nodes} & self.varying

    def resized(self) -> "Probe":
        return dataclasses.replace(self, free=_FREE_AGAIN)

    def noise(self) -> np.ndarray:
        random, shape = np.random.default_rng(1), (self.rows, self.steps, self.width)
        return (
            random.integers(self.tokens, size=shape) if self.tokens else random.normal(size=shape)
        )

    def laid(self, array: np.ndarray) -> np.ndarray:
        """From rows, steps and any features, to its own `axes`."""
        array = array.reshape(self.rows, self.steps, self.width)
        order = [*self.axes, *(axis for axis in "btf" if axis not in self.axes)]
        array = array.transpose(["btf".index(axis) for axis in order])
        return array.reshape(array.shape[: len(self.axes)])

    def lengths(self, ragged: bool) -> np.ndarray:
        return self.steps - ragged * (np.arange(1, self.rows + 1) % self.steps)

    def run(self, xs: np.ndarray, ragged: bool = False) -> Run:
        """Any other input is taken for lengths if it can be, and is otherwise zero."""
        feeds = {self.start: self.laid(xs).astype(self._dtype(self.start))}
        for name in (name for name in self.graph.inputs if name != self.start):
            dtype, sizes = self._dtype(name), self.graph.sizes(name)
            if dtype.kind == "i" and (sizes is None or len(sizes) == 1):
                feeds[name] = self.lengths(ragged).astype(dtype)
            elif sizes is not None:
                shape = [size or self.rows for size in sizes]
                _require_small(name, math.prod(shape))
                feeds[name] = np.broadcast_to(np.zeros((), dtype), shape)
        return Run(self.graph, feeds, self._callers)

    def follows_sizes(self, name: str) -> bool:
        """Whether it may change with the number of rows or steps."""
        behind = self.graph.behind([name])
        sizing = (node for node in self.graph.nodes if node.op in SIZING)
        return bool(self.free_sizes) and any(node.outputs[0] in behind for node in sizing)

    def takes_lengths(self, node: Node, run: Run) -> bool:
        """Whether the caller gives them. Raises `ValueError` if the graph sets any but the full."""
        if not (name := node.input(4)):
            return False
        if name in self.varying:
            given = self.graph.origins(name) <= set(self.graph.inputs) - {self.start}
            if given or not (self.whole or name in self._of_sequence):
                return True
        elif self.fixed[1] or self.follows_sizes(name):
            # They may come from a tensor before the part, which need not run here.
            lengths = run[name] if self.whole else run.values.get(name, self.steps)
            if np.all(lengths == self.steps):
                return False
        raise node.refusal("the graph sets its sequence_lens, which here are the caller's lengths")

    def start_of(self, node: Node, run: Run, index: int, units: int) -> list[np.ndarray]:
        """The leaves of one direction's first state, where the caller gives none."""
        leaves = []
        for role, name in (("initial_c", node.input(6)), ("initial_h", node.input(5))):
            value = run.values.get(name)
            stored = not name or (value is not None and name not in self.varying)
            if not (stored or self._zero_or_given(name, run)):
                raise node.refusal(f"the graph computes its {role}")
            if value is None or name in self._callers:
                leaves.append(np.zeros(units, np.float32))
                continue
            rows = value[:, index] if node.settings.get("layout") else value[index]
            if (rows != rows[0]).any() or not np.isfinite(rows).all():
                raise node.refusal(f"its {role} differs from row to row")
            leaves.append(rows[0])
        return leaves if node.op == "LSTM" else leaves[1:]

    def _by_layer(self, name: str) -> bool:
        makers = (self.graph.makers.get(own) for own in self.graph.origins(name))
        return any(maker and maker.op in GATES for maker in makers)

    def _zero_or_given(self, name: str, run: Run) -> bool:
        """Or, for a part of a graph, left by a layer outside it, as an encoder's is."""
        for origin in self.graph.origins(name):
            maker = self.graph.makers.get(origin)
            if origin in self._of_sequence:
                return False
            if maker is None:
                known = origin in self.graph.inputs or name in run.values or not run[origin].any()
            elif maker.op == "Where":  # A flag chooses between the caller's state and a stored one.
                given = (
                    self.graph.origins(own) <= {*self.graph.inputs} for own in maker.inputs[:2]
                )
                known = all(given) and maker.inputs[2] not in self.varying and name in run.values
            elif maker.op == "ConstantOfShape":
                known = name in run.values or not np.any(maker.settings.get("value", 0))
            elif maker.op in GATES:
                known = not self.whole
            else:
                known = origin not in self.varying and name in run.values
            if not known:
                return False
        return True

    def _after(self, names: set[str]) -> set[str]:
        for node in self.graph.nodes:
            if not names.isdisjoint(node.sources):
                names.update(filter(None, node.outputs))
        return names

    def _dtype(self, name: str) -> np.dtype[Any]:
        import onnx

        declared = name in self.graph.declared and self.graph.declared[name].elem_type
        usual = onnx.TensorProto.INT64 if self.tokens else onnx.TensorProto.FLOAT
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(declared or usual))
        return np.dtype(np.float32) if dtype.name in ("float16", "bfloat16") else dtype


def probes(graph: Graph, start: str, lowest: Node, whole: bool) -> Iterator[Probe]:
    """Each way to read `start`, likeliest first. `lowest` is the first recurrent node after it."""
    constants = Run(graph, {})
    width, tokens = _read_by(graph, start, lowest, constants)
    sizes = graph.sizes(start)
    if start == lowest.inputs[0]:
        layouts = ["btf" if lowest.settings.get("layout") else "tbf"]
    else:
        layouts = ["bt", "tb", "b", "t"] if tokens else ["btf", "tbf", "bf", "tf"]
    for axes in (own for own in layouts if sizes is None or len(own) == len(sizes)):
        size = {"b": 1, "t": 1, "f": 1} | dict(zip(axes, sizes or [None] * 3, strict=False))
        rows, steps, own = size["b"], size["t"], size["f"] or width
        places = (rows or _FREE[0]) * (steps or _FREE[1])
        # A large size is seldom built into the nodes.
        if places > _MANY_PLACES and len(axes) > 1 + (not tokens):
            yield Probe(graph, start, axes, (None, None), own, tokens, whole)
        _require_small(start, 8 * places * own)
        yield Probe(graph, start, axes, (rows, steps), own, tokens, whole)


def _read_by(graph: Graph, start: str, lowest: Node, constants: Run) -> tuple[int, int]:
    """The width of `start` and its vocabulary, from the first weights that it meets."""
    behind = graph.behind(lowest.inputs[:1])
    for node in (own for own in graph.nodes if own is lowest or own.outputs[0] in behind):
        if node.op == "Gather" and graph.origins(node.inputs[1]) == {start}:
            return 1, len(constants[node.inputs[0]])
        weighs = node is lowest or node.op in ("MatMul", "Gemm")
        if weighs and start in graph.behind(node.inputs[:1]) and node.input(1) in constants.values:
            last = node is lowest or node.settings.get("transB")
            return constants[node.inputs[1]].shape[-1 if last else 0], 0
    raise lowest.refusal("its weights are computed, and not stored")


def _require_small(name: str, elements: int) -> None:
    if 4 * elements > MAX_COMPUTED_BYTES:
        raise TooLarge(f"running it on its input {name!r} passes the limit of 1 GiB")
