"""The regularisers that act inside a step. Their masks come as inputs, so the kernel runs them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import Cell
from lstm_jax.core.types import Params, Shape, State
from lstm_jax.models.dropout import is_on
from lstm_jax.models.recurrent_products import step_with_factors


class MaskedInput(NamedTuple):
    """What a `MaskedCell` reads at each step."""

    x: Any
    recurrent: dict[int, Array]
    """The scales for what the recurrent matrices multiply, by its size. Gates share them."""
    kept: dict[int, Array]
    """Ones where the state keeps its old value, by the index of the array in the state."""


class MaskedCell(Cell):
    """`cell` under recurrent dropout and zoneout.

    Attributes:
        zoneout: The rate, or None, for each array of the state. It stands in for the mask
            when there is none, which gives the expectation.
    """

    cell: Cell
    zoneout: tuple[Any, ...]

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        return self.cell.init(key, feature_shape)

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> State:
        return self.cell.initial_state(batch_shape, feature_shape)

    def step(self, params: Params, state: State, x: Any) -> tuple[State, Any]:
        def row(state: State, x: MaskedInput) -> tuple[State, Any]:
            def scaled(h: Array) -> Array:
                return (h * x.recurrent[h.size].reshape(h.shape)).astype(h.dtype)

            if x.recurrent:
                new, y = step_with_factors(self.cell, params, state, x.x, scaled)
            else:
                with jax.disable_jit():  # So that an output in the state is the same object.
                    new, y = self.cell.step(params, state, x.x)
            return self._zone_out(state, new, y, x.kept)

        # One row at a time, since no rule says where a product has its batch axes.
        for _ in range(next(iter(x.recurrent.values())).ndim - 1 if x.recurrent else 0):
            row = jax.vmap(row)
        return row(state, x)

    def check_inputs(self, xs: np.ndarray) -> None:
        self.cell.check_inputs(xs)

    @property
    def num_feature_axes(self) -> int:
        return self.cell.num_feature_axes

    def _zone_out(
        self, old: State, new: State, y: Any, kept: dict[int, Array]
    ) -> tuple[State, Any]:
        (olds, structure), news = jax.tree.flatten(old), jax.tree.leaves(new)
        mixed = list(news)
        for index, rate in enumerate(self.zoneout):
            if rate is not None:
                d = kept.get(index, rate)
                mixed[index] = d * olds[index] + (1 - d) * news[index]
        # An output that is a part of the state, as h is, follows it.
        follows = {id(before): after for before, after in zip(news, mixed, strict=True)}
        y = jax.tree.map(lambda leaf: follows.get(id(leaf), leaf), y)
        return jax.tree.unflatten(structure, mixed), y


def zoneout_rates(
    cell: Cell, feature_shape: Shape, rate: float, c_rate: float | None
) -> tuple[float | None, ...]:
    """The rate for each array of the state, or None where it is zero, a counter or a `clock`."""
    if not is_on(rate) and c_rate is None:
        return ()
    state = jax.tree.leaves_with_path(cell.initial_state((), feature_shape))
    names = [jax.tree_util.keystr(path[-1:], simple=True) for path, _ in state]
    kind = type(cell).__name__
    if c_rate is not None and "c" not in names:
        raise ValueError(f"zoneout_c needs a state with a part named c, and {kind} has none")
    if {"n", "m"} <= set(names) and (is_on(rate) or is_on(c_rate)):
        raise ValueError(
            f"zoneout cannot mix two states of {kind}: each is scaled by its own stabiliser m"
        )
    rates = [c_rate if name == "c" and c_rate is not None else rate for name in names]
    counters = [not jnp.issubdtype(jnp.result_type(leaf), jnp.inexact) for _, leaf in state]
    return tuple(
        rate if is_on(rate) and not counter and name != "clock" else None
        for rate, counter, name in zip(rates, counters, names, strict=True)
    )


def recurrent_sizes(cell: Cell, params: Params, xs: Any, leading_axes: int) -> Sequence[int]:
    """The sizes of what the recurrent matrices multiply, for one row and one step of `xs`."""
    x = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[leading_axes:], leaf.dtype), xs)
    feature_shape = jax.tree.leaves(x)[0].shape
    sizes = set()

    def note(h: Array) -> Array:
        sizes.add(h.size)
        return h

    def step(params: Params, x: Any) -> None:
        step_with_factors(cell, params, cell.initial_state((), feature_shape), x, note)

    jax.eval_shape(step, params, x)
    if not sizes:
        raise ValueError(
            f"recurrent_dropout needs a product with a matrix named recurrent_kernel, and "
            f"{type(cell).__name__} has none"
        )
    return sorted(sizes)
