"""The gradient carried forward in time, as in real-time recurrent learning.

A trace is the derivative of a state with respect to a weight. Where a weight's gradient can never
leave one block of states, it needs a trace for those alone. Either way the gradient is exact
(Williams and Zipser 1989), and where a cell truncates it, this is the rule of the 1997 paper.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from lstm_jax.core.naming import by_name
from lstm_jax.core.pairs import as_pairs, from_pairs
from lstm_jax.core.traced import custom_vjps
from lstm_jax.core.types import Params, State
from lstm_jax.training.blocks import Blocks, find_blocks

MAX_TRACES = 2**24
"""The limit on those of blocks wider than `_NARROW`, which grow faster than the weights do."""
_NARROW = 64
# So few cost less as one matrix than as an array for each array of weights.
_FEW = 2**14
# Up to this width, products are written out, so that XLA fuses them with the update.
_WRITTEN_OUT = 4

LossStep = Callable[[Params, State], tuple[State, tuple[Array, Any]]]
"""To the next state, the loss, and anything else. It is a `jax.tree_util.Partial`, so that the
blocks are found for all values of its arguments."""
Pullback = Callable[[Array], list[Array]]
"""From the cotangents of the flat next state and the loss, to each weight's and the state's."""
_Next = Callable[[list[Array]], Any]


class Traced(NamedTuple):
    """One sequence's state, and its derivative with respect to the weights."""

    state: State
    traces: Float[Array, "state weights"] | dict[int, Array]
    """All in one matrix, or else `(block, *its shape)` by the place of each array of weights."""


class Advanced(NamedTuple):
    """What a step gives."""

    gradient: Params
    outcome: tuple[Array, Any]
    onward: Callable[..., Traced]
    """The next state and traces. Give it all that was computed from the gradient, so that the old
    traces are read before they are overwritten."""


def begin(step: LossStep, params: Params, state: State, dense: bool | None = None) -> Traced:
    """Before the first step. The traces are one matrix if `dense`; by default, if that is small."""
    _require_linear(step, params, state)
    weights = by_name(as_pairs(params))
    states, count = sum(_sizes(state)), sum(_sizes(params))
    if states * count <= _FEW if dense is None else dense:
        _check_count(states * count, "each weight", states)
        return Traced(state, jnp.zeros((states, count)))
    names, shapes = list(weights), [leaf.shape for leaf in weights.values()]
    widths = {place: own.width for own in _blocks(step, params, state) for place in own.owners}
    wide = {at: width * weights[names[at]].size for at, width in widths.items() if width > _NARROW}
    if wide:
        largest = max(wide, key=wide.__getitem__)
        _check_count(sum(wide.values()), names[largest], widths[largest])
    return Traced(state, {at: jnp.zeros((width, *shapes[at])) for at, width in widths.items()})


def advance(step: LossStep, params: Params, before: Traced) -> Advanced:
    """Takes a step, and finds the gradient of its loss through all the steps so far."""
    if isinstance(before.traces, dict):
        pull, (state, outcome) = _pullback(step, params, before.state, slice(1, 2))
        gradient, traces = _by_block(step, params, before, pull(jnp.ones(1)))
    else:
        pull, (state, outcome) = _pullback(step, params, before.state)
        gradient, traces = _at_once(pull, params, before.traces)
    pairs = jax.tree.unflatten(jax.tree.structure(as_pairs(params)), gradient)
    # The conjugate is what `jax.grad` gives for a complex weight.
    conjugate = jax.tree.map(jnp.conj, from_pairs(pairs))
    return Advanced(conjugate, outcome, lambda *used: Traced(state, traces(_arrays(used))))


def _at_once(pull: Pullback, params: Params, before: Array) -> tuple[list[Array], _Next]:
    *direct, by_state = jax.vmap(pull)(jnp.eye(len(before) + 1))
    direct = [own.reshape(len(own), -1) for own in direct]
    total = jnp.concatenate(direct, axis=1) + by_state @ before
    return ravel_pytree(_arrays(params))[1](total[-1]), lambda _: total[:-1]


def _by_block(
    step: LossStep, params: Params, traced: Traced, of_loss: list[Array]
) -> tuple[list[Array], _Next]:
    (state, before), (*gradient, errors) = traced, of_loss
    # Apart from the loss's, so that no zeros go back through the layers above.
    pull = jax.vmap(_pullback(step, params, state, slice(1))[0])
    terms, read = {}, [errors]
    for members, owners in _blocks(step, params, state):
        # No weight or state reaches two blocks, so one pullback serves a state of every block.
        seeds = np.zeros((len(members), len(errors) + 1), np.float32)
        np.put_along_axis(seeds, members, 1, axis=1)
        *direct, by_state = pull(jnp.asarray(seeds[:, :-1]))
        read.append(by_state)
        for place, blocks in owners.items():
            own = members[:, blocks]
            gradient[place] += _mixed(_picked(errors[None], own), before[place])[0]
            terms[place] = direct[place], _picked(by_state, own)

    def traces(used: list[Array]) -> dict[int, Array]:
        one = _one_after([own.ravel()[:1] for own in used])
        return {at: own + _mixed(one * shares, before[at]) for at, (own, shares) in terms.items()}

    return [own * _one_after(read) for own in gradient], traces


def _one_after(earlier: list[Array]) -> Array:
    """A factor of 1 that must wait for them. With no order, XLA copies an array to update it."""
    return jnp.where(jnp.array([jnp.isnan(own).any() for own in earlier]).any(), jnp.nan, 1.0)


def _picked(rows: Array, states: np.ndarray) -> Array:
    """`rows[:, states]`, with 0 past the end. One flat gather leaves it in that order in memory."""
    padded = jnp.pad(rows, ((0, 0), (0, 1)))
    return padded.ravel()[np.add.outer(np.arange(len(rows)) * padded.shape[1], states)]


def _mixed(shares: Array, traces: Array) -> Array:
    """For each weight, the product of its block's matrix of `shares` with its traces."""
    if len(traces) > _WRITTEN_OUT:
        return jnp.einsum("nb...,b...->n...", shares, traces)
    return functools.reduce(operator.add, (shares[:, b] * traces[b] for b in range(len(traces))))


def _pullback(
    step: LossStep, params: Params, state: State, wanted: slice = slice(2)
) -> tuple[Pullback, Any]:
    """The VJP of the `wanted` of the next state and the loss, and what the step returns."""
    structure = jax.tree.structure(as_pairs(params))
    flat, as_state = ravel_pytree(as_pairs(state))

    def real_step(weights: list[Array], flat: Array) -> tuple[Array, Any]:
        after, outcome = step(*from_pairs((jax.tree.unflatten(structure, weights), as_state(flat))))
        return ravel_pytree((as_pairs(after), outcome[0])[wanted])[0], (after, outcome)

    result, pull, returned = jax.vjp(real_step, _arrays(params), flat, has_aux=True)
    return lambda seed: jax.tree.leaves(pull(seed.astype(result.dtype))), returned


def _blocks(step: LossStep, params: Params, state: State) -> list[Blocks]:
    def pulled(step: LossStep, params: Params, state: State, seed: Array) -> list[Array]:
        return _pullback(step, params, state)[0](seed)

    seed = jax.ShapeDtypeStruct((sum(_sizes(state)) + 1,), jnp.float32)
    return find_blocks(jax.make_jaxpr(pulled)(step, params, state, seed), _sizes(state))


def _require_linear(step: LossStep, params: Params, state: State) -> None:
    """A trace is multiplied by errors that come later, which a rule that clips would need now."""
    if not any(custom_vjps(jax.make_jaxpr(step)(params, state).eqns)):
        return

    def transposed(seed: Array) -> Any:
        pull = _pullback(step, params, state)[0]
        return jax.linear_transpose(pull, seed)(pull(seed))

    try:
        jax.eval_shape(transposed, jnp.zeros(sum(_sizes(state)) + 1))
    except (NotImplementedError, AssertionError) as error:  # JAX asserts that a product is linear.
        raise ValueError(
            "online learning cannot follow a custom_vjp that is not linear in its cotangents, as "
            "one that clips is not; use optimizer.clip_value, or method.type=bptt"
        ) from error


def _arrays(tree: Any) -> list[Array]:
    return jax.tree.leaves(as_pairs(tree))


def _sizes(tree: Any) -> list[int]:
    return [leaf.size for leaf in _arrays(tree)]


def _check_count(count: int, weight: str, states: int) -> None:
    if count > MAX_TRACES:
        raise ValueError(
            f"online learning would keep {count:,} traces, since {weight} reaches {states:,} "
            f"states, and the limit is {MAX_TRACES:,}; use a smaller model, one layer whose units "
            "each read only their own state, or method.type=bptt"
        )
