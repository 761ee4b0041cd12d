"""Nodes' values for all rows and steps at once, which XLA fuses and multiplies at full speed."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from lstm_jax.kernels.graph.deferred import Deferred, evaluate
from lstm_jax.kernels.graph.nodes import Node, View, ancestors, elements_of
from lstm_jax.kernels.graph.operations import MATMULS, PRIMITIVES, REDUCTIONS, RUNNING_SUMS
from lstm_jax.kernels.graph.trace import Traced

ELEMENTWISE: dict[str, Callable[..., Array]] = {
    **{name: getattr(lax, name) for name in PRIMITIVES - {"copy", "not"}},
    "copy": lambda a: a,
    "not": lambda a: 1 - a,
    "round": jnp.rint,
    "select_n": lambda which, a, b: jnp.where(which != 0, b, a),
    "logistic_slope": lambda y, d: d * (y * (1 - y)),
    "tanh_slope": lambda y, d: d * ((1 + y) * (1 - y)),
}


class AllSteps:
    """Computes a node when it is first asked for, as `(rows, steps, width)`.

    A masked step's values may be anything, even NaN, so nothing leaves here but through `valid`.
    """

    def __init__(
        self, traced: Traced, weights: Sequence[Array], xs: Sequence[Array], mask: Array | None
    ) -> None:
        self._weights = dict(zip(traced.weights, weights, strict=True))
        self._mask, self.leading = mask, xs[0].shape[:2]
        self._known: dict[Node, Array] = {}
        self.give(traced.inputs, xs)

    def give(self, nodes: Sequence[Node], values: Sequence[Array]) -> None:
        """Takes these nodes' values from outside."""
        for node, value in zip(nodes, values, strict=True):
            self._known[node] = value.reshape(*self.leading, node.width).astype(jnp.float32)

    def __getitem__(self, node: Node) -> Array:
        for needed in ancestors([node], self._known):
            if needed not in self._known:
                self._known[needed] = self._compute(needed).astype(jnp.float32)
        return self._known[node]

    def valid(self, view: View) -> Array:
        """The view's elements, with zeros at the masked steps."""
        return self._masked(self._part(self[view.node], view))

    def constant(self, node: Node) -> Array:
        """The vector of a constant node, the same for every row and step."""
        return elements_of(node, self._fixed(node.detail[0]))

    def matrix(self, node: Node) -> Array:
        """What a matmul multiplies by, as `(inputs, outputs)`."""
        matrix = node.detail.select(self._fixed(node.detail.weights))
        return matrix if node.operation == "matmul" else matrix.T

    def _compute(self, node: Node) -> Array:
        name = node.operation
        if name == "constant":
            return self._spread(self.constant(node), node.width)
        first, *_ = operands = [self._part(self._known[view.node], view) for view in node.operands]
        if name in MATMULS:
            return jnp.matmul(first, self.matrix(node), precision=node.detail.precision)
        if name in ("assemble", "fill"):
            return jnp.concatenate([*map(self._spread, operands, node.detail or [node.width])], -1)
        if name == "gather":
            return first[..., np.array(node.detail)]
        if name in (*REDUCTIONS, *RUNNING_SUMS):
            groups = first.reshape(*self.leading, -1, node.detail)
            if name in REDUCTIONS:
                return getattr(jnp, name.removeprefix("reduce_"))(groups, -1)
            return lax.cumsum(groups, 3, reverse=name == "reverse_cumsum").reshape(first.shape)
        if name == "sum_rows":
            return self._masked(first).sum((0, 1))
        if name in ("log_left", "log_right"):
            return self._masked(first)
        if name == "outer":
            return jnp.einsum("rti,rtj->ij", *operands, precision=node.detail)
        return ELEMENTWISE[name](*operands)

    def _part(self, whole: Array, view: View) -> Array:
        stop = view.offset + (1 if view.splat else view.width)
        return self._spread(whole[..., view.offset : stop], view.width)

    def _spread(self, value: Array, width: int) -> Array:
        return jnp.broadcast_to(value, (*self.leading, width))

    def _masked(self, value: Array) -> Array:
        return value if self._mask is None else jnp.where(self._mask[..., None], value, 0)

    def _fixed(self, source: Deferred) -> Any:
        return evaluate([source], self._weights)[0]
