"""Choosing the operations that a pass runs, and merging neighbours among them."""

import collections
import itertools
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from lstm_jax.kernels.cpu import library
from lstm_jax.kernels.graph.nodes import Node, View, ancestors
from lstm_jax.kernels.graph.operations import COMMUTATIVE, MATMULS


class Instruction(NamedTuple):
    """Computes `width` elements of `node` from `offset`, perhaps by an operation not its own."""

    node: Node
    operation: str
    operands: tuple[View, ...]
    detail: Any
    width: int
    offset: int = 0


def instructions(roots: list[Node], known: Collection[Node]) -> list[Instruction]:
    """What computes `roots` from constants and the `known` nodes.

    An operation absorbs an operand that nothing else reads, which saves a trip through memory.
    """
    nodes = [n for n in ancestors(roots, known) if n not in known and n.operation != "constant"]
    readers = collections.Counter([*roots, *(view.node for n in nodes for view in n.operands)])
    plan: dict[Node, list[Instruction]] = {}

    def private(view: View) -> Instruction | None:
        whole = view == view.node.view() and readers[view.node] == 1
        return plan[view.node][0] if whole and len(plan.get(view.node, ())) == 1 else None

    def pieces(node: Node) -> Iterator[Instruction]:
        # In ascending order, so that each piece overwrites what the last one ran over.
        offset = 0
        for view, width in zip(node.operands, node.detail, strict=True):
            if view.width < width:
                yield Instruction(node, "fill", (view,), None, width, offset)
            elif (inner := private(view)) and inner.detail is None:
                del plan[view.node]
                yield inner._replace(node=node, offset=offset)
            else:
                yield Instruction(node, "copy", (view,), None, width, offset)
            offset += width

    def fused(node: Node) -> Instruction:
        orders = (node.operands, node.operands[::-1])[: 1 + (node.operation in COMMUTATIVE)]
        for other, view in orders if len(node.operands) == 2 else ():
            if (inner := private(view)) and (merged := _merge(node, other, inner)):
                del plan[view.node]
                return merged
        return Instruction(node, node.operation, node.operands, node.detail, node.width)

    for node in nodes:
        plan[node] = [*pieces(node)] if node.operation == "assemble" else [fused(node)]
    return list(itertools.chain(*plan.values()))


def _merge(node: Node, other: View, inner: Instruction) -> Instruction | None:
    if inner.operation in MATMULS:
        if node.operation == "add" and len(inner.operands) == 1 and not other.splat:
            return inner._replace(node=node, operands=(*inner.operands, other))
        return None
    fused = f"{node.operation}_of_{inner.operation}"
    if fused in library.load().operations:
        return Instruction(node, fused, (other, *inner.operands), None, node.width)
    return None
