"""The part of a pass that must run step by step. The forward and the backward pass are both one."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np

from lstm_jax.kernels.graph.deferred import number
from lstm_jax.kernels.graph.nodes import Graph, Node, View, ancestors
from lstm_jax.kernels.graph.operations import MATMULS
from lstm_jax.kernels.graph.trace import Traced


@dataclasses.dataclass(frozen=True)
class Recurrence:
    """A loop in which each node of `carry` becomes its `next_carry` after every step."""

    carry: tuple[Node, ...]
    next_carry: tuple[View, ...]
    body: tuple[Node, ...]
    """All that lies between the two, in order."""
    streams_in: tuple[Node, ...]
    """What the body reads at each step, and is known for all steps before the loop."""
    streams_out: tuple[Node, ...]
    """What the loop writes at each step, for the work that comes after it."""
    constants: tuple[Node, ...]
    reverse: bool

    @classmethod
    def of(cls, carry: dict[Node, View], wanted: Sequence[Node], reverse: bool) -> Self:
        """The least loop after which the `wanted` nodes can be computed for all steps at once."""
        looped, body = set(carry), []
        for node in ancestors(view.node for view in carry.values()):
            if any(view.node in looped for view in node.operands):
                looped.add(node)
                body.append(node)
        views = [*(view for node in body for view in node.operands), *carry.values()]
        read = dict.fromkeys(view.node for view in views if view.node not in looped)
        return cls(
            carry=tuple(carry),
            next_carry=tuple(carry.values()),
            body=tuple(body),
            streams_in=tuple(node for node in read if node.operation != "constant"),
            streams_out=tuple(node for node in ancestors(wanted, looped) if node in looped),
            constants=tuple(node for node in read if node.operation == "constant"),
            reverse=reverse,
        )

    @property
    def matmuls(self) -> list[Node]:
        return [node for node in self.body if node.operation in MATMULS]

    @property
    def weight_floats(self) -> int:
        """How many weights each step multiplies by."""
        return sum(node.width * node.operands[0].width for node in self.matmuls)


class Flagged:
    """A step's two recurrences under masks and resets, which are only more nodes of its graph.

    Attributes:
        valid: Whether a step runs, if any is masked.
        reset: Whether the state after a step gives way to the initial one, if any does. Going
            forward that is the next step's flag, and going back it is this step's.
        initial: Carried for each leaf of the state if there are resets: forward the initial
            state, and back the sum that becomes its gradient.
    """

    def __init__(self, traced: Traced, masks: bool, resets: bool) -> None:
        self._traced, self._graph = traced, Graph(first_address=1 << 40)
        self.valid = self._graph.add("input", 1, detail="valid") if masks else None
        self.reset = self._graph.add("input", 1, detail="reset") if resets else None
        self.initial = [
            self._graph.add("input", node.width, detail=node) for node in traced.state if resets
        ]

    def forward(self, wanted: Sequence[Node]) -> Recurrence:
        """It carries the state that a step starts from, and then `initial`."""
        carry = self._unless_masked(self._traced.state, self._traced.new_state)
        for state, initial in zip(self._traced.state, self.initial, strict=False):
            carry[state] = self._where(self.reset, initial.view(), carry[state])
            carry[initial] = initial.view()
        return Recurrence.of(carry, wanted, reverse=False)

    def backward(self, wanted: Sequence[Node]) -> Recurrence:
        """It carries the cotangent of the state that a step ends with, and then `initial`."""
        cotangents, gradients = self._traced.new_state_cotangents, self._traced.state_gradients
        carry = self._unless_masked(cotangents, gradients)
        for cotangent, gradient, total in zip(cotangents, gradients, self.initial, strict=False):
            zeros = View(self._zero, 0, total.width, splat=True)
            carry[cotangent] = self._where(self.reset, zeros, carry[cotangent])
            grown = self._graph.add("add", total.width, total.view(), gradient).view()
            carry[total] = self._where(self.reset, grown, total.view())
        return Recurrence.of(carry, wanted, reverse=True)

    def _unless_masked(self, nodes: list[Node], views: list[View]) -> dict[Node, View]:
        pairs = zip(nodes, views, strict=True)
        return {node: self._where(self.valid, new, node.view()) for node, new in pairs}

    def _where(self, flag: Node | None, chosen: View, otherwise: View) -> View:
        if flag is None:
            return chosen
        which = View(flag, 0, chosen.width, splat=True)
        return self._graph.add("select_n", chosen.width, which, otherwise, chosen).view()

    @functools.cached_property
    def _zero(self) -> Node:
        return self._graph.dense(np.ravel(self._graph.addresses(number(0.0)))).node


def both_passes(traced: Traced, masks: bool, resets: bool) -> list[Recurrence]:
    """The forward and the backward one, for every gradient. A cell without a state has neither."""
    outputs, gradients = ([v.node for v in own] for own in (traced.outputs, traced.input_gradients))
    flagged = Flagged(traced, masks, resets)
    forward = flagged.forward(outputs + traced.state)
    return [forward, flagged.backward([*gradients, *traced.sums.values()])] if traced.state else []


def recurrent_weights(traced: Traced) -> int:
    """How many weights a step multiplies by inside the loop."""
    return Flagged(traced, masks=False, resets=False).forward([]).weight_floats
