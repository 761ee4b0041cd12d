"""Laying a pass out in memory, and writing it in the format of csrc/program.h."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lstm_jax.kernels.cpu import library
from lstm_jax.kernels.cpu.fuse import Instruction, instructions
from lstm_jax.kernels.graph.nodes import Node, View
from lstm_jax.kernels.graph.operations import GRADIENT_SUMS, MATMULS
from lstm_jax.kernels.graph.products import Matrix

PADDING = 16
"""The kernel may read and write on to the next multiple of this many floats."""

_SCRATCH, _SAVED, _CONSTANTS = range(3)


def padded(width: int) -> int:
    return -(-width // PADDING) * PADDING


class Ports(NamedTuple):
    """Where a pass meets the time loop, in the order of the format. None is an unused port."""

    state_in: Sequence[View]
    state_out: Sequence[View]
    inputs: Sequence[View]
    outputs: Sequence[View]
    input_gradients: Sequence[View | None] = ()


@dataclasses.dataclass
class Constants:
    """The matrices and vectors that a call's programs read, numbered as they are first met."""

    matrices: dict[Matrix, int] = dataclasses.field(default_factory=dict)
    vectors: dict[Node, int] = dataclasses.field(default_factory=dict)

    def vector_offset(self, node: Node) -> int:
        if node not in self.vectors:
            self.vectors[node] = sum(padded(vector.width) for vector in self.vectors)
        return self.vectors[node]


class Program(NamedTuple):
    """An encoded pass, and where it leaves what it sums over rows and steps."""

    code: np.ndarray
    sum_offsets: dict[Node, int]
    sums_width: int
    outer_products: list[Node]


def encode(
    ports: Ports, known: list[Node], results: list[Node], saved: list[Node], constants: Constants
) -> Program:
    """The program that computes `results` from the `known` nodes, which its ports bring in.

    The `saved` nodes lie on the tape, and all others in the scratch.
    """
    plan = instructions(results, set(known))
    offsets, scratch_width = _allocate(plan, known, results, set(saved))
    places = {node: (_SCRATCH, offset) for node, offset in offsets.items()}
    places |= {node: (_SAVED, at) for node, at in zip(saved, _side_by_side(saved), strict=False)}
    sums, ledgers, outers = (
        [step.node for step in plan if step.operation in operations]
        for operations in (("sum_rows",), ("log_left", "log_right"), ("outer",))
    )
    *starts, sums_end = itertools.accumulate((padded(node.width) for node in sums), initial=0)
    sum_offsets = dict(zip(sums, starts, strict=True))
    table: list[int] = []

    def place(view: View) -> list[int]:
        if view.node.operation == "constant":
            return [_CONSTANTS, constants.vector_offset(view.node) + view.offset]
        space, start = places[view.node]
        return [space, start + view.offset]

    def line(step: Instruction) -> list[int]:
        node, operation, operands, detail, width, offset = step
        space, start = places.get(node, (_SCRATCH, 0))
        size, index = operands[0].width, 0
        if operation in MATMULS:
            index = constants.matrices.setdefault(detail, len(constants.matrices))
        elif operation in GRADIENT_SUMS:
            index = sum_offsets[node] if operation == "sum_rows" else ledgers.index(node)
        elif operation == "gather":
            index = len(table)
            table.extend(detail)
        elif detail is not None:  # Groups of `detail` floats.
            width, size = size // detail, detail
        code = library.load().operations.index(operation)
        fields = [code, space, start + offset, width, size, index]
        for view in operands:
            fields += [1 + 2 * view.splat, *place(view)]
        return fields + [0, 0, 0] * (3 - len(operands))

    body = [line(step) for step in plan if step.operation != "outer"]
    lists = [
        *([[*place(view), view.width] if view else [0, 0, 0] for view in group] for group in ports),
        [[entry] for entry in table],
        [[node.width, node.operation == "log_right"] for node in ledgers],
        [[ledgers.index(view.node) for view in node.operands] for node in outers],
        body,
    ]
    counted = ([len(items), *itertools.chain(*items)] for items in lists)
    widths = [scratch_width, tape_width(saved), sums_end + PADDING]
    code = np.array([*widths, *itertools.chain(*counted)], np.int32)
    return Program(code, sum_offsets, sums_end + PADDING, outers)


def tape_width(saved: list[Node]) -> int:
    """The floats that one row's `saved` nodes take at each step."""
    return _side_by_side(saved)[-1] + PADDING if saved else 0


def _side_by_side(nodes: list[Node]) -> list[int]:
    return [0, *itertools.accumulate(map(_room, nodes))]


def _room(node: Node) -> int:
    """The floats that computing `node` may overwrite."""
    if node.operation != "assemble":
        return padded(node.width)
    *pieces, last = node.detail
    return padded(sum(pieces) + padded(last)) + PADDING * any(width % PADDING for width in pieces)


def _allocate(
    plan: list[Instruction], known: list[Node], results: list[Node], saved: set[Node]
) -> tuple[dict[Node, int], int]:
    """Gives each value a place in a row's scratch, reusing places so that it stays in cache."""
    last_read = {view.node: time for time, step in enumerate(plan) for view in step.operands}
    last_read |= dict.fromkeys(results, len(plan))
    births = [(-1, node) for node in known] + [
        (time, step.node) for time, step in enumerate(plan) if step.operation not in GRADIENT_SUMS
    ]
    offsets: dict[Node, int] = {}
    live: list[tuple[int, int, int]] = []  # Start, stop, and the time of the last read.
    top = 0
    for time, node in births:
        if node in saved or node in offsets:
            continue
        size = _room(node)
        live = sorted(span for span in live if span[2] >= time)
        start = 0
        for taken, stop, _ in live:
            if start + size <= taken:
                break
            start = stop
        offsets[node], top = start, max(top, start + size)
        live.append((start, start + size, last_read.get(node, time)))
    return offsets, top + PADDING
