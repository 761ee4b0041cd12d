"""An ONNX graph as one list of nodes, with its branches laid side by side."""

import dataclasses
import math
from collections import ChainMap
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any

import numpy as np

from lstm_jax.interop.files import as_path, check_size, unreadable
from lstm_jax.interop.layers import GATES

MAX_NODES = 10_000
_MAX_VISITS = 200 * MAX_NODES

# These move the elements of their first input about, or for Concat of all its inputs.
MOVING = {
    "Concat", "Dropout", "Expand", "Flatten", "Gather", "Identity", "Reshape", "ReverseSequence",
    "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
}  # fmt: skip
CASTING = {"Cast", "CastLike"}
SIZING = {"Shape", "Size"}


class TooLarge(ValueError):
    """A graph asks for more than the limits allow."""


@dataclasses.dataclass(eq=False)
class Node:
    """An `If` here has three inputs, its condition and each branch's result, and one output."""

    op: str
    name: str
    inputs: list[str]
    outputs: list[str]
    settings: dict[str, Any]
    proto: Any

    @property
    def label(self) -> str:
        return self.name or next(filter(None, self.outputs), self.op)

    @property
    def sources(self) -> list[str]:
        """The inputs whose values reach its outputs, apart from a recurrent node's states."""
        if self.op in SIZING:
            return []
        return list(filter(None, self.inputs[: 1 if self.op in {*GATES, *CASTING} else None]))

    @property
    def moved(self) -> list[str]:
        """The inputs whose elements it passes on unchanged."""
        if self.op in ("Concat", "If"):
            return self.inputs[self.op == "If" :]
        return self.inputs[:1] if self.op in MOVING | CASTING else []

    def input(self, index: int) -> str:
        """Empty for one that is left out."""
        return self.inputs[index] if index < len(self.inputs) else ""

    def refusal(self, reason: str) -> ValueError:
        return ValueError(f"cannot import the {self.op} node {self.label!r}: {reason}")


class Graph:
    """Of an `onnx.ModelProto` or a file.

    Attributes:
        declared: The type of each tensor that has one on record, which every input does.
    """

    def __init__(self, source: Any) -> None:
        import onnx

        self._path = as_path(source)
        if self._path:
            with unreadable(self._path):
                if self._path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
                    raise ValueError("it is larger than ONNX's limit of 2 GiB")
                source = onnx.load(self._path, "protobuf", load_external_data=False)
                if not (source.graph.node and source.opset_import):
                    raise ValueError("it holds no whole graph")
        if not isinstance(source, onnx.ModelProto):
            raise TypeError(
                f"expected an ONNX model or a file's name; got a {type(source).__name__}"
            )
        top = source.graph
        self.opset = max(
            (own.version for own in source.opset_import if own.domain in ("", "ai.onnx")), default=1
        )
        self.nodes: list[Node] = []
        self.makers: dict[str, Node] = {}
        self.stored: dict[str, np.ndarray] = {}
        self.stored_bytes = self._branches = self._visits = 0
        self.declared = {own.name: own.type.tensor_type for own in (*top.value_info, *top.input)}
        self.outputs = self._read(top, ChainMap({own.name: own.name for own in top.input}), "")
        self.inputs = [own.name for own in top.input if own.name not in self.stored]

    def behind(
        self, names: Iterable[str], through: Callable[[Node], Iterable[str]] | None = None
    ) -> set[str]:
        """These tensors, and all that they come from, by default `through` any node's `sources`."""
        found, waiting = set(), list(names)
        while waiting:
            self._visits += 1
            if self._visits > _MAX_VISITS:
                raise TooLarge(f"following the graph passes the limit of {_MAX_VISITS:,} visits")
            if (name := waiting.pop()) and name not in found:
                found.add(name)
                if node := self.makers.get(name):
                    waiting += through(node) if through else node.sources
        return found

    def origins(self, name: str) -> set[str]:
        """The tensors that it is a mere rearrangement of."""
        found = self.behind([name], lambda node: node.moved)
        return {own for own in found if own not in self.makers or not self.makers[own].moved}

    def sizes(self, name: str) -> list[int | None] | None:
        """As declared, with None for what is free or unknown."""
        if name not in self.declared or not self.declared[name].HasField("shape"):
            return None
        return [
            own.dim_value if own.dim_value > 0 else None for own in self.declared[name].shape.dim
        ]

    def _read(self, graph: Any, scope: MutableMapping[str, str], suffix: str) -> list[str]:
        """Returns its outputs. Branches may reuse names, so each adds a `suffix` to its own."""
        import onnx

        if len(self.nodes) + len(graph.node) + len(graph.output) > MAX_NODES:
            raise TooLarge(f"the graph has more than the limit of {MAX_NODES:,} nodes")
        for tensor in graph.initializer:
            scope[tensor.name] = tensor.name + suffix
            self.stored[tensor.name + suffix] = self._array(tensor)
        for proto in graph.node:
            # A node may read only earlier ones, so following these never goes round in a circle.
            if any(own and own not in scope for own in proto.input) or any(
                own in scope or own + suffix in self.makers for own in proto.output
            ):
                raise ValueError(f"the graph is not in order at the node {proto.name!r}")
            op = proto.op_type
            op = op if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{op}"
            inputs = [own and scope[own] for own in proto.input]
            outputs = [own and own + suffix for own in proto.output]
            settings = {own.name: onnx.helper.get_attribute_value(own) for own in proto.attribute}
            for key, value in settings.items():
                settings[key] = self._array(value) if isinstance(value, onnx.TensorProto) else value
            if op == "If":
                results = [
                    self._branch(settings[f"{own}_branch"], scope) for own in ("then", "else")
                ]
                for output, *both in zip(outputs, *results, strict=True):
                    self._add(Node(op, proto.name, [inputs[0], *both], [output], {}, proto))
            elif op == "Constant" and "value" in settings:
                self.stored[outputs[0]] = settings["value"]
            else:
                self._add(Node(op, proto.name, inputs, outputs, settings, proto))
            scope.update({own: own + suffix for own in proto.output if own})
        if missing := [own.name for own in graph.output if own.name not in scope]:
            raise ValueError(f"nothing in the graph makes its output {missing[0]!r}")
        return [scope[own.name] for own in graph.output]

    def _branch(self, graph: Any, scope: MutableMapping[str, str]) -> list[str]:
        self._branches += 1
        return self._read(graph, ChainMap({}, scope), f"#{self._branches}")

    def _add(self, node: Node) -> None:
        self.nodes.append(node)
        self.makers |= {name: node for name in node.outputs if name}

    def _array(self, tensor: Any) -> np.ndarray:
        import onnx

        self.stored_bytes += 4 * abs(math.prod(tensor.dims))
        check_size(self.stored_bytes)
        if not onnx.external_data_helper.uses_external_data(tensor):
            return widened(onnx.numpy_helper.to_array(tensor))
        # PyTorch keeps weights under the name of the file, which it is the caller who chose.
        places = {own.value for own in tensor.external_data if own.key == "location"}
        if not self._path or places != {f"{self._path.name}.data"}:
            raise ValueError(
                f"the weight {tensor.name!r} is in another file, {min(places, default='')!r}; if "
                "you trust the model, pass onnx.load(path), which reads that too"
            )
        check_size(self._path.with_name(min(places)).stat().st_size)
        return widened(onnx.numpy_helper.to_array(tensor, str(self._path.parent)))


def widened(array: Any) -> np.ndarray:
    """With 32 bits, if it holds floats of 16."""
    array = np.asarray(array)
    return array.astype(np.float32) if array.dtype.name in ("float16", "bfloat16") else array


def decimal(number: float) -> float:
    """As it was written, before it was rounded to 32 bits."""
    return float(str(np.float32(number)))
