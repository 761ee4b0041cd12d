"""Recognising expressions that the kernel computes in fewer operations.

JAX spells the derivatives of the logistic function and of tanh in several steps. They are most of
a gated cell's backward pass, and each step would be one more trip through memory.
"""

from collections.abc import Iterator
from typing import Any

from lstm_jax.kernels.graph.deferred import number
from lstm_jax.kernels.graph.nodes import Graph, View
from lstm_jax.kernels.graph.operations import COMMUTATIVE

Pattern = Any
"""A variable's name, a number, or a tuple of an operation and the patterns of its operands."""

_DAMPED = ("mul", "d", ("sub", 1.0, "y"))
_TANH_SLOPE = ("tanh_slope", "y", "d")
_REWRITES: list[tuple[Pattern, Pattern]] = [
    (("mul", "d", ("mul", "y", ("sub", 1.0, "y"))), ("logistic_slope", "y", "d")),
    (("mul", "d", ("mul", ("add", 1.0, "y"), ("sub", 1.0, "y"))), _TANH_SLOPE),
    (("add", _DAMPED, ("mul", _DAMPED, "y")), _TANH_SLOPE),
    (("add", ("add", "a", _DAMPED), ("mul", _DAMPED, "y")), ("add", "a", _TANH_SLOPE)),
    (("add", "a", ("neg", "b")), ("sub", "a", "b")),
]


def simplified(graph: Graph, view: View) -> View:
    """An elementwise result, or a cheaper expression for it."""
    for pattern, replacement in _REWRITES:
        for bound in _matches(pattern, view, {}):
            return _build(graph, replacement, bound, view.width)
    return view


def _matches(pattern: Pattern, view: View, bound: dict[str, View]) -> Iterator[dict[str, View]]:
    """Each way to extend the `bound` variables so that `pattern` spells `view`."""
    node = view.node
    if isinstance(pattern, str):
        if bound.get(pattern, view) == view:
            yield {**bound, pattern: view}
    elif isinstance(pattern, float):
        if node.operation == "constant" and node.detail[0] is number(pattern):
            yield bound
    elif node.operation == pattern[0] and view == node.view():
        commutes = node.operation in COMMUTATIVE
        for operands in (node.operands, node.operands[::-1])[: 1 + commutes]:
            ways = [bound]
            for inner, operand in zip(pattern[1:], operands, strict=True):
                ways = [longer for way in ways for longer in _matches(inner, operand, way)]
            yield from ways


def _build(graph: Graph, pattern: Pattern, bound: dict[str, View], width: int) -> View:
    if isinstance(pattern, str):
        return bound[pattern]
    operands = [_build(graph, inner, bound, width) for inner in pattern[1:]]
    return graph.add(pattern[0], width, *operands).view()
