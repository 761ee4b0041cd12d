"""Following the tensors of an ONNX graph, to tell what lies around its recurrent nodes."""

from typing import Any

import numpy as np

from lstm_jax.interop.files import as_path, check_size, unreadable
from lstm_jax.interop.layers import GATES

_RESHAPING = {"Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
# These move weights and states about. On a sequence, they would change the function.
_MOVING = _RESHAPING | {"Cast", "Concat", "Constant", "Gather", "Slice", "Split"}
_SPREADING = {"Expand", "Tile"}


class Graph:
    """Of an `onnx.ModelProto` or a file."""

    def __init__(self, source: Any) -> None:
        import onnx

        if path := as_path(source):
            with unreadable(path):
                if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
                    raise ValueError("it is larger than ONNX's limit of 2 GiB")
                source = onnx.load(path, "protobuf")
                if not (source.graph.node and source.opset_import):
                    raise ValueError("it holds no whole graph")
        if not isinstance(source, onnx.ModelProto):
            raise TypeError(
                f"expected an ONNX model or a file's name; got a {type(source).__name__}"
            )
        self.nodes = list(source.graph.node)
        self._opsets = {opset.domain: opset.version for opset in source.opset_import}
        self._stored = {tensor.name: tensor for tensor in source.graph.initializer}
        self._constants: dict[str, np.ndarray | None] = {}
        self._moved_bytes = 0
        # A node may read only earlier ones, so following these never goes round in a circle.
        self._makers: dict[str, Any] = {}
        known = {"", *self._stored, *(value.name for value in source.graph.input)}
        for node in self.nodes:
            if not known.issuperset(node.input) or (set(node.output) - {""}) & known:
                raise ValueError(f"the graph is not in order at the node {node.name!r}")
            known.update(node.output)
            self._makers |= {name: node for name in node.output if name}

    def constant(self, name: str) -> np.ndarray | None:
        """The value of a tensor, or None if it is computed."""
        if name not in self._constants:
            self._constants[name] = self._evaluated(name)
        return self._constants[name]

    def _evaluated(self, name: str) -> np.ndarray | None:
        import onnx.reference

        if name in self._stored:
            return onnx.numpy_helper.to_array(self._stored[name])
        node = self._makers.get(name)
        if node is None or node.op_type not in _MOVING:
            return None
        inputs: dict[str, Any] = {own: self.constant(own) for own in node.input if own}
        if any(value is None for value in inputs.values()):
            return None
        if node.op_type == "Concat":  # Each in a chain of them can double the size.
            self._moved_bytes += sum(inputs[own].nbytes for own in node.input)
            check_size(self._moved_bytes)
        evaluator: Any = onnx.reference.ReferenceEvaluator(node, opsets=self._opsets)
        return np.asarray(evaluator.run([name], inputs)[0])

    def zero_or_given(self, state: str, by_a_layer: bool) -> bool:
        """Whether a state is zero, or comes from the caller or, if allowed, from another layer."""
        import onnx

        if (value := self.constant(state)) is not None:
            return not value.any()
        if (node := self._makers.get(state)) is None:
            return True
        if node.op_type == "ConstantOfShape":
            return not any(onnx.numpy_helper.to_array(a).any() for a in settings_of(node).values())
        if node.op_type not in _MOVING | _SPREADING:
            return by_a_layer and node.op_type in GATES
        parts = node.input if node.op_type == "Concat" else node.input[:1]
        return all(self.zero_or_given(part, by_a_layer) for part in set(parts))

    def sums_directions(self, node: Any) -> bool:
        """Whether its two directions are added, where they would otherwise lie side by side."""
        return any(self._is_sum(other) and other.input[0] == node.output[0] for other in self.nodes)

    def reads(self, node: Any, below: Any) -> bool:
        """Whether it reads the outputs of `below`, with time and batch still what they were."""
        steps, name = [], node.input[0]
        while name != below.output[0]:
            step = self._makers.get(name)
            if step is None or not (step.op_type in _RESHAPING or self._is_sum(step)):
                return False
            steps.append(step)
            name = step.input[0]
        axes = list("BTDH" if settings_of(below).get("layout") else "TDBH")
        both = settings_of(below).get("direction") == b"bidirectional"
        for step in reversed(steps):
            order = settings_of(step).get("perm", range(len(axes))[::-1])
            if step.op_type == "Transpose" and len(order) == len(axes):
                axes = [axes[index] for index in order]
            elif step.op_type == "Reshape" and both and "D" in axes and axes[2:] != ["D", "H"]:
                return False
            elif step.op_type in ("Reshape", "Squeeze", "ReduceSum"):
                axes = [axis for axis in axes if axis != "D"]
            elif step.op_type != "Identity":
                return False
        return axes == list("BTH" if settings_of(node).get("layout") else "TBH")

    def require_nothing_else(self) -> None:
        """Besides recurrent nodes, it may only reshape sequences and move states and weights."""
        sizes, sequences = {"", *self._stored}, set()
        for node in (node for node in self.nodes if node.op_type in GATES):
            name = node.input[0]
            while (maker := self._makers.get(name)) and maker.input and maker.op_type not in GATES:
                name = maker.input[0]
            sequences |= {name, node.output[0]} - {""}
        for node in self.nodes:
            moves_sequence = not sequences.isdisjoint(node.input)
            # A branch or a loop reads more than its inputs.
            nests = any(own.HasField("g") for own in node.attribute)
            on_sizes = sizes.issuperset(node.input) and not nests
            if node.op_type in ("Shape", "Size") or on_sizes:
                sizes.update(node.output)
            elif moves_sequence and (node.op_type in _RESHAPING or self._is_sum(node)):
                sequences.update(node.output)
            elif node.op_type not in GATES and (
                moves_sequence or node.op_type not in _MOVING | _SPREADING
            ):
                raise ValueError(
                    f"cannot import the {node.op_type} node {node.name!r}; to import a part of "
                    'a graph, pass the start of its nodes\' names as prefix, or "" for all'
                )

    def _is_sum(self, node: Any) -> bool:
        if node.op_type != "ReduceSum" or node.input[0] not in self._makers:
            return False
        axes = self.constant(node.input[1]) if node.input[1:] else settings_of(node).get("axes")
        return self._makers[node.input[0]].op_type in GATES and np.array_equal(axes, [1])  # type: ignore[arg-type]


def settings_of(node: Any) -> dict[str, Any]:
    """Its attributes."""
    import onnx

    return {own.name: onnx.helper.get_attribute_value(own) for own in node.attribute}
