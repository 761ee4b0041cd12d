"""Running an ONNX graph node by node, within limits.

`onnx.reference` runs all but the recurrent nodes, where it ignores activations, coupled gates and
lengths. Those are run here as the standard words them, with none of this package's cells.
"""

import functools
import math
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from lstm_jax.interop.files import check_size
from lstm_jax.interop.layers import GATES
from lstm_jax.interop.onnx_cells import functions_of
from lstm_jax.interop.onnx_graph import CASTING, MOVING, SIZING, Graph, Node, TooLarge, widened

# What one run may compute, beyond a few copies of the weights.
MAX_COMPUTED_BYTES = 2**30
MAX_STEPS = 200_000
_PRODUCTS_PER_ELEMENT = 512  # So that the limit on memory is one on time too.

POINTWISE = {
    "Abs", "Add", "Celu", "Clip", "Div", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish",
    "LeakyRelu", "Log", "Max", "Min", "Mish", "Mul", "Neg", "Pow", "PRelu", "Reciprocal", "Relu",
    "Selu", "Sigmoid", "Softplus", "Softsign", "Sqrt", "Sub", "Sum", "Swish", "Tanh",
    "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Where",
}  # fmt: skip
REDUCING = {"ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum", "ReduceSumSquare"}
NORMS = {"LayerNormalization", "RMSNormalization"}
SOFTMAXES = {"Softmax": "softmax", "LogSoftmax": "log_softmax"}
_BROADCASTING = {*POINTWISE, *NORMS, "And", "Mod", "Or"}
# A loop, a convolution or the like could take any time.
_RUNNABLE = {
    *MOVING, *CASTING, *SIZING, *_BROADCASTING, *REDUCING, *SOFTMAXES, *GATES, "BatchNormalization",
    "Constant", "ConstantOfShape", "CumSum", "Gemm", "If", "MatMul", "Not", "Range", "ReduceProd",
}  # fmt: skip


class Run:
    """The value of every tensor that can be computed.

    `feeds` may replace any of them, and a recurrent node takes the states in `zeroed` for zeros.
    """

    def __init__(
        self, graph: Graph, feeds: Mapping[str, np.ndarray], zeroed: Collection[str] = ()
    ) -> None:
        self.graph, self._zeroed = graph, zeroed
        self.values = {**graph.stored, **feeds}
        self._failures: dict[str, ValueError] = {}
        self._bytes = self._steps = 0
        for node in graph.nodes:
            try:
                results = zip(node.outputs, self._results(node), strict=False)
                self.values |= {name: own for name, own in results if name and name not in feeds}
            except TooLarge:
                raise
            except ValueError as error:  # It matters only if something needs this node.
                self._failures |= dict.fromkeys(node.outputs, error)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.values:
            unknown = ValueError(f"the graph does not give the shape of its input {name!r}")
            raise self._failures.get(name, unknown).with_traceback(None)
        return self.values[name]

    def optional(self, name: str) -> Any:
        return self[name] if name else None

    def spend(self, elements: int) -> None:
        """Before making an array."""
        self._bytes += 4 * max(elements, 0)
        limit = MAX_COMPUTED_BYTES + 8 * self.graph.stored_bytes
        try:
            check_size(self._bytes)
        except ValueError as error:
            raise TooLarge(str(error)) from None
        if self._bytes > limit:
            raise TooLarge(f"running it takes {self._bytes:,} bytes, and the limit is {limit:,}")

    def _results(self, node: Node) -> Sequence[np.ndarray]:
        if node.op not in _RUNNABLE:
            raise node.refusal("no layer here does what it does")
        if node.op == "If":
            return [self[node.inputs[1 if self[node.inputs[0]].all() else 2]]]
        if node.op in GATES:
            # A state or the lengths may be an input of unknown shape, for which defaults stand.
            arrays: list[Any] = [self[node.input(index)] for index in range(3)]
            for name in map(node.input, range(3, 8)):
                arrays.append(None if name in self._zeroed else self.values.get(name))
        else:
            arrays = [self.optional(name) for name in node.inputs]
        try:
            self.spend(_largest_output(node, arrays))
            if node.op not in GATES:
                return evaluated(node, self.graph.opset, arrays)
            self._steps += arrays[0].shape[node.settings.get("layout", 0)]
            if self._steps > MAX_STEPS:
                raise TooLarge(f"running it takes more than the limit of {MAX_STEPS:,} steps")
            with np.errstate(all="ignore"):
                return _recurrent(node, *arrays)
        except TooLarge:
            raise
        except Exception as error:  # Inputs that do not suit a node can draw any exception.
            cause = error.__cause__ or error
            raise node.refusal(f"it does not run ({str(cause)[:200]})") from error


def evaluated(node: Node, opset: int, arrays: Sequence[Any]) -> list[np.ndarray]:
    """The outputs of any node that is not recurrent."""
    import onnx.reference

    if node.op in ("Dropout", "Identity"):
        if len(arrays) > 2 and arrays[2] is not None and arrays[2].any():
            raise ValueError("it is in training mode")
        return [arrays[0]]
    if (
        node.op == "BatchNormalization"
    ):  # Before opset 14, the reference takes a batch's statistics.
        scale, bias, mean, variance = (by_channel(own, arrays[0].ndim) for own in arrays[1:])
        deviation = np.sqrt(variance + node.settings.get("epsilon", 1e-5))
        return [(arrays[0] - mean) / deviation * scale + bias]
    names = ["" if own is None else f"in{index}" for index, own in enumerate(arrays)]
    proto = onnx.helper.make_node(node.op, names, [f"out{i}" for i in range(len(node.outputs))])
    proto.attribute.extend(node.proto.attribute)
    if node.op in SOFTMAXES and opset < 13:  # It then spanned every axis from its own on.
        lines = arrays[0].reshape(math.prod(arrays[0].shape[: node.settings.get("axis", 1)]), -1)
        plain = Node(node.op, node.name, [], ["y"], {}, onnx.NodeProto())
        return [evaluated(plain, 13, [lines])[0].reshape(arrays[0].shape)]
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        feeds = {name: own for name, own in zip(names, arrays, strict=True) if name}
        # A whole graph, since some operators are defined as functions of their inputs' types.
        types = onnx.helper.np_dtype_to_tensor_dtype
        inputs = [onnx.helper.make_tensor_value_info(n, types(feeds[n].dtype), None) for n in feeds]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in proto.output]
        graph = onnx.helper.make_graph([proto], "node", inputs, outputs)
        evaluator: Any = onnx.reference.ReferenceEvaluator(graph, opsets={"": opset})
        return [widened(own) for own in evaluator.run(None, feeds)]


def by_channel(vector: np.ndarray, axes: int) -> np.ndarray:
    """Along the second of that many axes."""
    return vector.reshape(-1, *[1] * (axes - 2))


def _largest_output(node: Node, arrays: Sequence[Any]) -> int:
    """A bound on its elements, or more where each takes long, from the inputs alone."""
    given = [own for own in arrays if own is not None]
    if node.op in _BROADCASTING:
        return math.prod(np.broadcast_shapes(*(own.shape for own in given)))
    match node.op, given:
        case "ConstantOfShape", [shape]:
            return math.prod(shape.tolist())
        case "Expand", [data, shape]:
            return math.prod(np.broadcast_shapes(data.shape, tuple(shape.tolist())))
        case "Tile", [data, repeats]:
            return int(data.size) * math.prod(repeats.tolist())
        case "Range", [start, end, step]:
            return int((end.item() - start.item()) / step.item())
        case "Gather", [data, indices]:
            return data.size // data.shape[node.settings.get("axis", 0)] * indices.size
        case "MatMul" | "Gemm", [left, right, *_]:
            shared = left.shape[0 if node.settings.get("transA") else -1]
            return left.size * right.size // shared // min(shared, _PRODUCTS_PER_ELEMENT)
        case "Concat", _:
            return sum(own.size for own in given)
        case op, [xs, w, r, *_] if op in GATES:
            each = len(w) * w.shape[1] + (w.size + r.size) // _PRODUCTS_PER_ELEMENT
            return xs.size // xs.shape[-1] * each
    return 0 if node.op in SIZING or not given else int(given[0].size)


def _recurrent(node: Node, xs: Any, w: Any, r: Any, *optional: Any) -> list[np.ndarray]:
    b, lengths, *starts, p = optional
    if by_row := node.settings.get("layout"):
        xs, *starts = (own if own is None else own.swapaxes(0, 1) for own in (xs, *starts))
    (steps, rows, _), (count, width, units) = xs.shape, r.shape
    b = np.zeros((count, 2 * width), xs.dtype) if b is None else b
    p = np.zeros((count, 3 * units), xs.dtype) if p is None else p
    valid = np.arange(steps)[:, None] < (steps if lengths is None else lengths)
    ys, finals = np.zeros((steps, count, rows, units), xs.dtype), []
    for index, functions in enumerate(functions_of(node)):
        outer, inner = np.split(b[index], 2)
        projected = xs @ w[index].T + outer
        step = functools.partial(_step, node, list(map(_function, functions)), r[index].T, inner)
        h, c = (
            np.zeros((rows, units), xs.dtype) if own is None else own[index, :1] for own in starts
        )
        backward = index or node.settings.get("direction") == b"reverse"
        for t in range(steps)[:: -1 if backward else 1]:
            new_h, new_c = step(p[index], projected[t], h, c)
            live = valid[t, :, None]
            h, c = np.where(live, new_h, h), np.where(live, new_c, c)
            ys[t, index] = np.where(live, new_h, 0)
        finals.append((h, c))
    states = [np.stack(own, 1 if by_row else 0) for own in zip(*finals, strict=True)]
    return [ys.transpose(2, 0, 1, 3) if by_row else ys, *states]


def _step(node: Node, functions: Any, r: Any, bias: Any, p: Any, x: Any, h: Any, c: Any) -> Any:
    if node.op == "RNN":
        return functions[0](x + h @ r + bias), c
    gate, candidate, *output = functions
    if node.op == "GRU":
        n = 2 * h.shape[-1]
        update, reset = np.split(gate(x[:, :n] + h @ r[:, :n] + bias[:n]), 2, -1)
        if node.settings.get("linear_before_reset"):
            recalled = reset * (h @ r[:, n:] + bias[n:])
        else:
            recalled = (reset * h) @ r[:, n:] + bias[n:]
        return (1 - update) * candidate(x[:, n:] + recalled) + update * h, c
    (i, o, f, g), (peep_i, peep_o, peep_f) = np.split(x + h @ r + bias, 4, -1), np.split(p, 3)
    i = gate(i + peep_i * c)
    c = (1 - i if node.settings.get("input_forget") else gate(f + peep_f * c)) * c + i * candidate(
        g
    )
    return gate(o + peep_o * c) * output[0](c), c


def _function(name: str) -> Callable[[Any], Any]:
    known: dict[str, Callable[[Any], Any]] = {
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
        "steep_hard_sigmoid": lambda x: np.clip(x / 5 + 0.5, 0, 1),
        "relu": lambda x: np.maximum(x, 0),
        "tanh": np.tanh,
        "identity": lambda x: x,
    }
    return known[name]
