"""From logits to labels."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax  # type: ignore[import-untyped]
from jaxtyping import Array, ArrayLike

from lstm_jax.core.sequences import check_count
from lstm_jax.core.types import Hypotheses
from lstm_jax.ctc.frames import BLANK, read_frames


def greedy(logits: ArrayLike, lengths: ArrayLike | None = None) -> Hypotheses:
    """The labels of the likeliest path, scored by that path. Other labels may be likelier.

    Args:
        logits: `(batch, time, classes)`, with the blank as class 0.
        lengths: The number of valid frames in each row; all by default.
    """
    log_p, valid = read_frames(logits, lengths)
    path = log_p.argmax(2)
    previous = jnp.pad(path[:, :-1], ((0, 0), (1, 0)), constant_values=BLANK)
    kept = valid & (path != BLANK) & (path != previous)
    tokens = jnp.take_along_axis(jnp.where(kept, path, BLANK), jnp.argsort(~kept, stable=True), 1)
    return Hypotheses(tokens, kept.sum(1), log_p.max(2).sum(1, where=valid))


def beam_search(logits: ArrayLike, lengths: ArrayLike | None = None, width: int = 8) -> Hypotheses:
    """The `width` best label sequences by prefix search, each scored by the sum over its paths.

    The sum leaves out paths through a prefix that was pruned (Hannun, Maas, Jurafsky and Ng 2014).

    The arguments are those of `greedy`, and the results have an axis of `width` after the batch's.
    """
    check_count("width", width)
    return jax.vmap(functools.partial(_search, width))(*read_frames(logits, lengths))


class _Beam(NamedTuple):
    """Prefixes, with the log-probabilities of their paths that end in a blank and in a label."""

    tokens: Array
    lengths: Array
    blank: Array
    label: Array


def _search(width: int, log_p: Array, valid: Array) -> Hypotheses:
    def advance(beam: _Beam, frame: tuple[Array, Array]) -> tuple[_Beam, None]:
        return optax.tree.where(frame[1], _extended(beam, frame[0]), beam), None

    never = jnp.full(width, -jnp.inf, log_p.dtype)
    tokens = jnp.zeros((width, len(log_p)), int)
    start = _Beam(tokens, jnp.zeros(width, int), never.at[0].set(0), never)
    beam, _ = jax.lax.scan(advance, start, (log_p, valid))
    return Hypotheses(beam.tokens, beam.lengths, jnp.logaddexp(beam.blank, beam.label))


def _extended(beam: _Beam, log_p: Array) -> _Beam:
    places, classes = jnp.arange(beam.tokens.shape[1]), jnp.arange(len(log_p))
    at_end = places == beam.lengths[:, None] - 1
    last, total = beam.tokens.sum(1, where=at_end), jnp.logaddexp(beam.blank, beam.label)
    repeats = classes == last[:, None]
    # A label that repeats the last one is new only after a blank.
    grown = log_p + jnp.where(repeats, beam.blank[:, None], total[:, None])

    # Prefix i, grown by a label, may be prefix j. Its mass then goes there, before any pruning.
    is_parent = (beam.tokens[:, None] == jnp.where(at_end, BLANK, beam.tokens)).all(2)
    is_parent &= (beam.lengths > 0) & (total > -jnp.inf)
    inherited = jax.nn.logsumexp(grown[:, last], 0, where=is_parent)
    grown = jnp.where(is_parent @ repeats, -jnp.inf, grown)

    # Column k is the prefix grown by class k, and the blank's column the prefix as it is.
    label = grown.at[:, BLANK].set(jnp.logaddexp(beam.label + log_p[last], inherited))
    blank = jnp.where(classes == BLANK, total[:, None] + log_p[BLANK], -jnp.inf)
    _, best = jax.lax.top_k(jnp.logaddexp(blank, label).ravel(), len(total))
    origin, added = jnp.divmod(best, len(classes))
    lengths = beam.lengths[origin]
    tokens = jnp.where(places == lengths[:, None], added[:, None], beam.tokens[origin])
    return _Beam(tokens, lengths + (added != BLANK), blank.ravel()[best], label.ravel()[best])
