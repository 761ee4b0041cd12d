"""One step of a kernel's graph as ONNX nodes. Each value is `(batch, width)`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from spox import Var
from spox.opset.ai.onnx import v21 as op

from lstm_jax.kernels.graph.deferred import evaluate
from lstm_jax.kernels.graph.nodes import Node, View, ancestors, elements_of
from lstm_jax.kernels.graph.operations import MATMULS, REDUCTIONS, RUNNING_SUMS
from lstm_jax.kernels.graph.trace import Traced


def _number(value: Any) -> Var:
    return op.const(np.array(value, np.float32))


def _flag(condition: Var) -> Var:
    return op.cast(condition, to=np.float32)


def _complement(a: Var) -> Var:
    return op.sub(_number(1), a)


def _expm1(a: Var) -> Var:
    """Near 0, exp(a) - 1 would keep few digits."""
    return op.mul(op.tanh(op.mul(a, _number(0.5))), op.add(op.exp(a), _number(1)))


def _log1p(a: Var) -> Var:
    """Scaled by what the sum has rounded off."""
    total = op.add(_number(1), a)
    kept = op.sub(total, _number(1))
    share = op.where(op.less(op.abs(a), _number(0.5)), op.div(a, kept), _number(1))
    return op.where(op.equal(kept, _number(0)), a, op.mul(op.log(total), share))


ELEMENTWISE: dict[str, Callable[..., Var]] = {
    **{
        name: getattr(op, name)
        for name in (
            *("neg", "abs", "sign", "floor", "ceil", "round", "sqrt", "exp", "log", "tanh"),
            *("erf", "sin", "cos", "add", "sub", "mul", "div", "pow"),
        )
    },
    "copy": lambda a: a,
    "rsqrt": lambda a: op.reciprocal(op.sqrt(a)),
    "expm1": _expm1,
    "log1p": _log1p,
    "logistic": op.sigmoid,
    "erfc": lambda a: _complement(op.erf(a)),
    "is_finite": lambda a: _flag(op.less(op.abs(a), _number(np.inf))),
    "not": _complement,
    "max": lambda a, b: op.max([a, b]),
    "min": lambda a, b: op.min([a, b]),
    "eq": lambda a, b: _flag(op.equal(a, b)),
    "ne": lambda a, b: _complement(_flag(op.equal(a, b))),
    "lt": lambda a, b: _flag(op.less(a, b)),
    "le": lambda a, b: _flag(op.less_or_equal(a, b)),
    "gt": lambda a, b: _flag(op.greater(a, b)),
    "ge": lambda a, b: _flag(op.greater_or_equal(a, b)),
    "select_n": lambda which, a, b: op.where(op.equal(which, _number(0)), a, b),
    "clamp": lambda low, a, high: op.min([op.max([a, low]), high]),
    "logistic_slope": lambda y, d: op.mul(d, op.mul(y, _complement(y))),
    "tanh_slope": lambda y, d: op.mul(d, _complement(op.mul(y, y))),
}


def step(traced: Traced, weights: Sequence[Any], state: Sequence[Var], x: Var) -> list[Var]:
    """The leaves of the new state, and then the outputs."""
    results = traced.new_state + traced.outputs
    nodes = ancestors(view.node for view in results)
    fixed = _fixed(traced, weights, nodes)
    values = dict(zip(traced.state + traced.inputs, [*state, x], strict=True))
    batch = op.shape(x, end=1)

    def read(view: View) -> Var:
        """A constant has one row, and a splat one column, until they are `spread`."""
        stop = view.offset + (1 if view.splat else view.width)
        if (view.offset, stop) == (0, view.node.width):
            return values[view.node]
        return op.slice(values[view.node], *(op.const([own]) for own in (view.offset, stop, 1)))

    def spread(value: Var, width: int) -> Var:
        whole = op.expand(value, op.concat([batch, op.const([width])], axis=0))
        return op.reshape(whole, op.const([0, width]))  # So that the width is known.

    def computed(node: Node) -> Var:
        name, operands = node.operation, [read(view) for view in node.operands]
        if name == "constant":
            return _number(fixed[node][None])
        if name in MATMULS:
            return op.matmul(operands[0], _number(fixed[node]))
        if name in ("assemble", "fill"):
            return op.concat([*map(spread, operands, node.detail or [node.width])], axis=1)
        if name == "gather":
            return op.gather(operands[0], op.const(list(node.detail)), axis=1)
        if name in (*REDUCTIONS, *RUNNING_SUMS):
            return _by_groups(name, operands[0], node.detail)
        value = ELEMENTWISE[name](*operands)
        return spread(value, node.width) if all(view.splat for view in node.operands) else value

    for node in nodes:
        if node not in values:
            values[node] = computed(node)
    return [spread(read(view), view.width) for view in results]


def _fixed(traced: Traced, weights: Sequence[Any], nodes: Sequence[Node]) -> dict[Node, Any]:
    """The vector of each constant, and the `(inputs, outputs)` matrix of each matmul."""
    own = [node for node in nodes if node.operation in ("constant", *MATMULS)]
    leaves = dict(zip(traced.weights, weights, strict=True))
    sources = evaluate([node.detail[0] for node in own], leaves)

    def part(node: Node, source: Any) -> Any:
        if node.operation == "constant":
            return elements_of(node, source)
        matrix = node.detail.select(source)
        return matrix if node.operation == "matmul" else matrix.T

    return dict(zip(own, map(part, own, sources), strict=True))


def _by_groups(name: str, value: Var, size: int) -> Var:
    groups = op.reshape(value, op.const([0, -1, size]))
    if name in REDUCTIONS:
        return getattr(op, name)(groups, op.const([2]), keepdims=0)
    sums = op.cumsum(groups, op.const(2), reverse=int(name == "reverse_cumsum"))
    return op.reshape(sums, op.const([0, -1]))
