"""Writing tokens one at a time, by search or by chance, until token 0 ends the sequence."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Hypotheses, Shape, State

END = 0

NextLogits = Callable[[State | None, Array], tuple[State, Array]]
"""From a state, None at first, and the latest tokens, to the next state and the next logits."""


class _Draft(NamedTuple):
    """Every array starts with the axes `(batch, width)`."""

    state: State
    logits: Array
    tokens: Array
    lengths: Array
    log_p: Array
    ended: Array


_Choice = Callable[[_Draft, Array, Array], tuple[Array, Array]]
"""From the log-probability of each draft with each token added: the drafts and tokens to keep."""


def beam_search(
    step: NextLogits, shape: Shape, max_length: int, length_penalty: float
) -> Hypotheses:
    """Keeps the best `shape[1]` by log-probability over length, end included, to that power."""

    def normalized(log_p: Array, length: Array) -> Array:
        return log_p / length**length_penalty

    def best(draft: _Draft, log_p: Array, time: Array) -> tuple[Array, Array]:
        scores = normalized(log_p, draft.lengths[..., None] + 1)
        _, chosen = jax.lax.top_k(scores.reshape(shape[0], -1), shape[1])
        return jnp.divmod(chosen, log_p.shape[2])

    draft = _write(step, best, shape, max_length)
    scores = normalized(draft.log_p, draft.lengths + draft.ended)
    return Hypotheses(draft.tokens, draft.lengths, scores)


def sample(
    step: NextLogits, batch_size: int, max_length: int, key: PRNGKeyArray, temperature: float
) -> Hypotheses:
    """Each token is drawn at `temperature`. The scores are the model's own, at temperature 1."""

    def drawn(draft: _Draft, log_p: Array, time: Array) -> tuple[Array, Array]:
        # The Gumbel-max trick, with the noise scaled so that a temperature of 0 is exact.
        noise = jax.random.gumbel(jax.random.fold_in(key, time), log_p.shape)
        return jnp.zeros((batch_size, 1), int), (log_p + temperature * noise).argmax(2)

    draft = _write(step, drawn, (batch_size, 1), max_length)
    return Hypotheses(draft.tokens[:, 0], draft.lengths[:, 0], draft.log_p[:, 0])


def _write(step: NextLogits, choose: _Choice, shape: Shape, max_length: int) -> _Draft:
    rows = jnp.arange(shape[0])[:, None]

    def unfinished(carry: tuple[Array, _Draft]) -> Array:
        time, draft = carry
        return (time < max_length) & (~draft.ended & (draft.log_p > -jnp.inf)).any()

    def extend(carry: tuple[Array, _Draft]) -> tuple[Array, _Draft]:
        time, draft = carry
        # A draft that has ended competes as it is, by ending again at no cost.
        only_end = jnp.where(jnp.arange(draft.logits.shape[2]) == END, 0, -jnp.inf)
        gains = jnp.where(draft.ended[..., None], only_end, jax.nn.log_softmax(draft.logits))
        log_p = draft.log_p[..., None] + gains
        origin, token = choose(draft, log_p, time)
        kept = jax.tree.map(lambda leaf: leaf[rows, origin], draft)
        tokens, ended = kept.tokens.at[..., time].set(token), token == END
        grown = tokens, kept.lengths + ~ended, log_p[rows, origin, token], ended
        return time + 1, _Draft(*step(kept.state, token), *grown)

    zeros = jnp.zeros(shape, int)
    state, logits = step(None, zeros + END)
    # The drafts start alike, so all but one are ruled out.
    log_p = jnp.full(shape, -jnp.inf, jnp.promote_types(logits.dtype, "f4")).at[:, 0].set(0)
    start = _Draft(state, logits, jnp.zeros((*shape, max_length), int), zeros, log_p, zeros > 0)
    return jax.lax.while_loop(unfinished, extend, (jnp.int32(0), start))[1]
