"""The parallel form of a matrix memory: attention within a chunk, the recurrence between chunks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lstm_jax.core.parallel import scan_chunks
from lstm_jax.core.types import Flags


class Shares(NamedTuple):
    """How much of the past reaches each step of a chunk, and its end."""

    anew: Array
    """Whether a reset has come, so that the step reads the initial memory."""
    kept: Array
    """The share of the incoming memory, by step: one column, or one for each of its rows."""
    scores: Array
    """The share of step s's value that step t, the row, reads."""
    finally_kept: Array
    keys: Array
    """Each step's key, times the share of it that lasts to the end."""


def by_heads(
    chunk: Callable[..., Any], state: Any, inputs: Sequence[Array], flags: Flags, size: int
) -> tuple[Any, Any]:
    """Runs `chunk`, such as `decaying`, for each head of `inputs`, which are `(time, heads, ...)`.

    Work per step grows with a chunk's `size`, and the number of sequential steps falls.
    """
    head = functools.partial(scan_chunks, chunk, size=size)
    return jax.vmap(head, (0, 1, Flags(None, None, 0)), (0, 1))(state, inputs, flags)


def remembered(steps: int, flags: Flags) -> tuple[Array, Array]:
    """Whether step t, the row, remembers step s; and whether a reset has come by step t."""
    seen = jnp.tri(steps, dtype=bool)
    if flags.mask is not None:
        seen &= flags.mask
    if flags.reset is None:
        return seen, jnp.zeros(steps, bool)
    episode = jnp.cumsum(flags.reset)
    return seen & (episode[:, None] == episode), episode > 0


def attend(
    memory: Array, initial: Array | None, q: Array, v: Array | None, shares: Shares
) -> tuple[Array, Array]:
    """One head over one chunk: the last memory S, and each step's `Sᵀ q`. A `v` of None is 1."""

    def mixed(weights: Array) -> Array:
        return weights.sum(-1, keepdims=True) if v is None else weights @ v

    read = _recalled(memory, initial, shares.anew, shares.kept, q) + mixed(shares.scores)
    if initial is not None:
        memory = jnp.where(shares.anew[-1], initial, memory)
    return shares.finally_kept * memory + mixed(shares.keys.T), read


def decaying(memory: Array, inputs: Sequence[Array], flags: Flags) -> tuple[Array, Array]:
    """A chunk of `S' = diag(α) S + k uᵀ`. Every exponent is at most 0, so no decay is too strong.

    `inputs` are q, k, v and log α, which has one column or one for each of k's. Then u is v. With
    a column β as well, u follows the delta rule: `β (v − (diag(α) S)ᵀ k)`.
    """
    q, k, v, log_decay, *beta = inputs
    steps, initial = len(q), None if flags.reset is None else flags.initial
    seen, anew = remembered(steps, flags)
    if flags.mask is not None:
        log_decay = jnp.where(flags.mask[:, None], log_decay, 0)
    kept = jnp.exp(_summed(seen, log_decay))
    if beta:
        earlier = _scores(k, k, log_decay, seen & ~np.eye(steps, dtype=bool))
        v = _inverse(beta[0] * earlier) @ (
            beta[0] * (v - _recalled(memory, initial, anew, kept, k))
        )
    lasting = jnp.where(
        seen[-1][:, None], jnp.exp(_summed(~np.tri(steps, dtype=bool), log_decay)), 0
    )
    shares = Shares(anew, kept, _scores(q, k, log_decay, seen), kept[-1][:, None], lasting * k)
    return attend(memory, initial, q, v, shares)


def _recalled(memory: Array, initial: Array | None, anew: Array, kept: Array, q: Array) -> Array:
    """What each step's q finds of the memory from before the chunk."""
    before, after = (kept, 1) if kept.shape[1] > 1 else (1, kept)
    found = (before * q) @ memory
    if initial is not None:
        found = jnp.where(anew[:, None], (before * q) @ initial, found)
    return after * found


def _scores(q: Array, k: Array, log_decay: Array, seen: Array) -> Array:
    """`q[t] · k[s]`, with k decayed from step s to step t, where t has `seen` s."""
    steps = len(q)
    if log_decay.shape[1] == 1:
        # Differences of running sums would lose a weak decay behind a strong one. Those of the
        # whole parts are exact, and the rest is small.
        whole = jax.lax.stop_gradient(jnp.round(log_decay))
        a, b = (_summed(np.tri(steps, dtype=bool), part) for part in (whole, log_decay - whole))
        return (q @ k.T) * jnp.exp(jnp.where(seen, (a - a.T) + (b - b.T), -jnp.inf))
    # A decay for each column must go into q and k. Both are taken to a step between them.
    pairs, spans = _halves(steps)
    decay = jnp.exp(_summed(spans, log_decay))
    apart = jnp.where(pairs, jnp.einsum("ltd,lsd->lts", decay * q, decay * k), 0).sum(0)
    return jnp.where(seen, jnp.where(np.eye(steps, dtype=bool), (q * k).sum(-1), apart), 0)


@jax.custom_jvp
def _inverse(lower: Array) -> Array:
    """(I + `lower`)⁻¹ for a strictly lower triangle, by substitution in blocks that double."""
    inverse = jnp.eye(len(lower), dtype=lower.dtype)
    for level, pairs in enumerate(_halves(len(lower))[0]):
        corner = jnp.where(pairs, lower, 0)
        inverse -= inverse @ corner @ inverse if level else corner
    return inverse


@_inverse.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    inverse = _inverse(*primals)
    return inverse, -inverse @ tangents[0] @ inverse


def _halves(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Two masks for each way to cut the steps into blocks of 2, 4, 8 and so on.

    The first has t in a block's later half and s in its earlier half, which is so once for each
    s < t. The second has, for each t, the steps whose decay lies between it and its block's middle.
    """
    half = 2 ** np.arange((steps - 1).bit_length())[:, None, None]
    t, s = np.arange(steps)[:, None], np.arange(steps)
    later = t // half % 2 == 1
    pairs = later & (s // half == t // half - 1)
    return pairs, (s // half == t // half) & np.where(later, s <= t, s > t)


def _summed(steps: Any, log_decay: Array) -> Array:
    """The sum over the `steps` that each row marks."""
    return jnp.matmul(steps.astype(log_decay.dtype), log_decay, precision="highest")
