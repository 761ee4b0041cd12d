"""The paths that spell given labels: their total probability, and the likeliest of them."""

import jax
import jax.numpy as jnp
import optax  # type: ignore[import-untyped]
from jaxtyping import Array, ArrayLike

from lstm_jax.ctc.frames import BLANK, read_frames, valid_steps

# optax stands −1e5 in for the logarithm of zero, and turns a true −∞ into NaN.
_LEAST_LOG_PROBABILITY = -1e4


def loss(
    logits: ArrayLike,
    labels: ArrayLike,
    lengths: ArrayLike | None = None,
    label_lengths: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """Each row's negative log-likelihood, and whether any path can spell its labels.

    None can if the frames are fewer than the labels plus their adjacent repeats, or if a label is
    the blank or no class. Such a row has a loss of zero and no gradient, so leave it out of a mean.

    Args:
        logits: `(batch, time, classes)`, with the blank as class 0.
        labels: Classes from 1, `(batch, count)`.
        lengths: The number of valid frames in each row; all by default.
        label_lengths: The number of valid labels in each row; all by default.
    """
    log_p, valid = read_frames(logits, lengths)
    labels, present, possible = _read_labels(labels, label_lengths, log_p, valid)
    losses = optax.ctc_loss(
        jnp.maximum(log_p, _LEAST_LOG_PROBABILITY),
        (~valid).astype(log_p.dtype),
        labels,
        (~present).astype(log_p.dtype),
        blank_id=BLANK,
    )
    return jnp.where(possible, losses, 0), possible


def align(
    logits: ArrayLike,
    labels: ArrayLike,
    lengths: ArrayLike | None = None,
    label_lengths: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """The likeliest path that spells the labels, and its log-probability.

    The path gives each frame its label's place in `labels`, or −1 for a blank or padding. Where
    there is no path, every frame has −1 and the log-probability is −∞.

    The arguments are those of `loss`.
    """
    log_p, valid = read_frames(logits, lengths)
    labels, present, possible = _read_labels(labels, label_lengths, log_p, valid)
    places, scores = jax.vmap(_viterbi)(log_p, valid, labels, present.sum(1))
    return jnp.where(possible[:, None], places, -1), jnp.where(possible, scores, -jnp.inf)


def frames_needed(labels: Array, present: Array) -> Array:
    """One for each label that is `present`, and one for the blank between each repeat."""
    return present.sum(1) + (present[:, 1:] & (labels[:, 1:] == labels[:, :-1])).sum(1)


def _read_labels(
    labels: ArrayLike, lengths: ArrayLike | None, log_p: Array, valid: Array
) -> tuple[Array, Array, Array]:
    labels = jnp.asarray(labels)
    if labels.ndim != 2 or len(labels) != len(log_p) or labels.dtype.kind not in "iu":
        raise ValueError(
            f"expected integer labels of shape ({len(log_p)}, count); got {labels.dtype} "
            f"{labels.shape}"
        )
    # One more column of padding, so that there may be no labels at all.
    present = jnp.pad(valid_steps(labels, lengths), ((0, 0), (0, 1)))
    labels = jnp.pad(labels.astype(int), ((0, 0), (0, 1)))
    known = (labels > BLANK) & (labels < log_p.shape[2])
    possible = (known | ~present).all(1) & (frames_needed(labels, present) <= valid.sum(1))
    return jnp.where(present & known, labels, BLANK), present, possible


def _viterbi(log_p: Array, valid: Array, labels: Array, count: Array) -> tuple[Array, Array]:
    # The states are the labels with a blank before each. Even ones are blanks.
    classes = jnp.stack([jnp.full_like(labels, BLANK), labels], 1).ravel()
    states = jnp.arange(len(classes))
    may_skip = (states >= 2) & (classes != jnp.roll(classes, 2))

    def advance(best: Array, frame: tuple[Array, Array]) -> tuple[Array, Array]:
        log_p, valid = frame
        step = jnp.where(states >= 1, jnp.roll(best, 1), -jnp.inf)
        skip = jnp.where(may_skip, jnp.roll(best, 2), -jnp.inf)
        ways = jnp.stack([best, step, skip])
        moves = jnp.where(valid, ways.argmax(0), 0).astype(jnp.int8)
        return jnp.where(valid, ways.max(0) + log_p[classes], best), moves

    start = jnp.where(states == 0, 0, -jnp.inf).astype(log_p.dtype)
    best, moves = jax.lax.scan(advance, start, (log_p, valid))
    best = jnp.where((states == 2 * count) | (states == 2 * count - 1), best, -jnp.inf)
    _, path = jax.lax.scan(lambda s, move: (s - move[s], s), best.argmax(), moves, reverse=True)
    return jnp.where(valid & (path % 2 == 1), path // 2, -1), best.max()
