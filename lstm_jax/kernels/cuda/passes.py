"""The two passes of one member, as launches of a recurrence with XLA's work around them.

The tape holds only the state that each step starts from. The backward pass recomputes the gates
from it, for all steps at once, which costs a GPU less than writing them inside the loop.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lstm_jax.core.scan import Loop, Operands, where_rows
from lstm_jax.kernels.cuda.all_steps import AllSteps
from lstm_jax.kernels.cuda.recurrence import Flagged, Recurrence
from lstm_jax.kernels.graph.kernel import Kernel

Launch = Callable[[Recurrence, list[Array], AllSteps], list[Array]]
"""Runs a recurrence from its first carry, gives its streams to the values, and returns the last."""


class Stretch(NamedTuple):
    """Consecutive steps of every row, in the order that they run. All is `(rows, steps, ...)`."""

    xs: list[Array]
    mask: Array | None
    reset: Array | None
    last: Array | None
    """Flags the one step of each row whose output is wanted, unless all are."""
    cotangents: Sequence[Array] = ()
    """Of the outputs, if all are wanted."""


class Passes:
    """With a `chunk`, each launch runs that many steps, and the tape has one state for each."""

    def __init__(
        self, kernel: Kernel, loop: Loop, operands: Operands, chunk: int | None, launch: Launch
    ) -> None:
        self._kernel, self._traced, self._launch = kernel, kernel.traced, launch
        self._loop, self._operands, self._chunk = loop, operands, chunk
        xs, mask, reset = jax.tree.leaves(operands.xs), operands.mask, operands.reset
        self._rows, self._steps = xs[0].shape[:2]
        if chunk and mask is None:  # The last chunk is filled up with masked steps.
            mask = jnp.ones((self._rows, self._steps), bool)
        if mask is not None and reset is not None:
            reset &= mask
        xs, mask, reset = self._turned((xs, mask, reset))
        last = None
        if loop.outputs == "last":
            valid = jnp.ones((self._rows, self._steps), bool) if mask is None else mask
            time = jnp.arange(self._steps)
            last = time == jnp.where(valid, time, -1).max(1, keepdims=True)
        self._whole = Stretch(xs, mask, reset, last)
        self._flagged = Flagged(self._traced, mask is not None, reset is not None)
        self._initial = [] if reset is None else self._flat(operands.initial)

    def forward(self, taping: bool) -> list[Array]:
        """The final state's leaves, the outputs' and the tape, each with its features flat."""

        def advance(carry: Any, stretch: Stretch) -> Any:
            state, lasts = carry
            new, values = self._advance(state, stretch, taping and not self._chunk)
            ys = [values.valid(view) for view in self._traced.outputs]
            if stretch.last is not None:
                own = (jnp.where(stretch.last[..., None], y, 0).sum(1) for y in ys)
                lasts, ys = [*map(jnp.add, lasts, own)], []
            if not taping:
                return (new, lasts), (ys, [])
            tape = [leaf[:, None] for leaf in state] if self._chunk else self._states(values)
            return (new, lasts), (ys, [self._side_by_side(tape)])

        lasts = [jnp.zeros((self._rows, y.width), jnp.float32) for y in self._traced.outputs]
        first = self._flat(self._operands.state), lasts
        (state, lasts), (ys, tape) = self._over_chunks(advance, first, self._whole)
        return [*state, *(self._turned(ys) if self._whole.last is None else lasts), *tape]

    def backward(self, tape: Array, cotangents: list[Array], wanted: Any) -> list[Array]:
        """The gradients of the leaves that `wanted`, an `Operands` of flags, asks for."""
        traced, count = self._traced, len(self._traced.state)
        of_state, of_outputs = self._flat(cotangents[:count]), cotangents[count:]
        sums = self._kernel.sums_for(wanted.weights)
        views = list(itertools.compress(traced.input_gradients, jax.tree.leaves(wanted.xs)))
        recurrence = self._flagged.backward([*sums, *(view.node for view in views)])
        whole = self._whole
        if whole.last is None:
            whole = whole._replace(cotangents=self._turned(of_outputs))

        def retreat(carry: Any, stretch: Stretch, tape: Array) -> Any:
            states = jnp.split(tape, np.cumsum([node.width for node in traced.state]), -1)[:-1]
            if self._chunk:
                _, forward = self._advance([leaf[:, 0] for leaf in states], stretch, taping=True)
                states = self._states(forward)
            values = self._values(stretch, stretch.reset)
            values.give(traced.state, states)
            given = stretch.cotangents
            if stretch.last is not None:
                flags = stretch.last[..., None]
                given = [jnp.where(flags, own[:, None], 0) for own in self._flat(of_outputs)]
            values.give(traced.output_cotangents, given)
            carried = self._launch(recurrence, carry[0], values)
            totals = [total + values[node] for total, node in zip(carry[1], sums, strict=True)]
            return (carried, totals), [values.valid(view) for view in views]

        zeros = [jnp.zeros([view.width for view in node.operands], jnp.float32) for node in sums]
        first = [*of_state, *map(jnp.zeros_like, self._initial)], zeros
        (carried, totals), of_xs = self._over_chunks(retreat, first, whole, tape)
        of_weights = self._kernel.weight_gradients(
            wanted.weights,
            self._operands.weights,
            dict(zip(sums, totals, strict=True)),
        )
        of_states = itertools.compress(carried, jax.tree.leaves((wanted.state, wanted.initial)))
        return [*of_weights, *of_states, *self._turned(of_xs)]

    def _advance(
        self, state: list[Array], stretch: Stretch, taping: bool
    ) -> tuple[list[Array], AllSteps]:
        """The state after a stretch, and its values: the outputs, and the states if `taping`."""
        next_reset = None
        if stretch.reset is not None:
            state = where_rows(stretch.reset[:, 0], self._initial, state)
            next_reset = jnp.pad(stretch.reset[:, 1:], ((0, 0), (0, 1)))
        values = self._values(stretch, next_reset)
        wanted = [view.node for view in self._traced.outputs] + self._traced.state * taping
        carry = self._launch(self._flagged.forward(wanted), [*state, *self._initial], values)
        return carry[: len(state)], values

    def _values(self, stretch: Stretch, reset: Array | None) -> AllSteps:
        values = AllSteps(self._traced, self._operands.weights, stretch.xs, stretch.mask)
        for node, flags in ((self._flagged.valid, stretch.mask), (self._flagged.reset, reset)):
            if node is not None and flags is not None:
                values.give([node], [flags])
        return values

    def _states(self, values: AllSteps) -> list[Array]:
        return [values[node] for node in self._traced.state]

    def _side_by_side(self, states: list[Array]) -> Array:
        length = 1 if self._chunk else self._steps
        return jnp.concatenate([jnp.zeros((self._rows, length, 0), jnp.float32), *states], -1)

    def _over_chunks(
        self, run: Callable[..., Any], carry: Any, whole: Stretch, *tape: Array
    ) -> tuple[Any, Any]:
        """Scans `run(carry, stretch, *tape)`, backwards with a tape, and joins its arrays."""
        if not (chunk := self._chunk):
            return run(carry, whole, *tape)
        count = -(-self._steps // chunk)

        def cut(leaf: Array) -> Array:
            return leaf.reshape(
                self._rows, count, leaf.shape[1] // count, *leaf.shape[2:]
            ).swapaxes(0, 1)

        def fill(leaf: Array) -> Array:
            margins = [(0, 0), (0, count * chunk - self._steps)] + [(0, 0)] * (leaf.ndim - 2)
            return jnp.pad(leaf, margins)

        def join(leaf: Array) -> Array:
            return jax.lax.collapse(leaf.swapaxes(0, 1), 1, 3)[:, : self._steps]

        chunks = jax.tree.map(cut, (jax.tree.map(fill, whole), *tape))
        carry, results = jax.lax.scan(
            lambda carry, own: run(carry, *own), carry, chunks, reverse=bool(tape)
        )
        return carry, jax.tree.map(join, results)

    def _turned(self, tree: Any) -> Any:
        """From the order of the inputs to the order in which the steps run, or back."""
        return jax.tree.map(lambda leaf: leaf[:, ::-1], tree) if self._loop.reverse else tree

    def _flat(self, tree: Any) -> list[Array]:
        return [leaf.reshape(self._rows, -1) for leaf in jax.tree.leaves(tree)]
