"""Means over the scored targets. Any other target may hold anything, even a NaN.

`scored` covers the leading axes of the targets. If nothing is scored, the mean is 0.
"""

import jax
import jax.numpy as jnp
import optax  # type: ignore[import-untyped]
from jaxtyping import Array


def mean_over(values: Array, scored: Array | None) -> Array:
    """Of every scored entry."""
    count = _cleared(jnp.ones_like(values), scored).sum()
    return _cleared(values, scored).sum() / jnp.maximum(count, 1)


def mean_squared_error(predictions: Array, targets: Array, scored: Array | None = None) -> Array:
    """Over every scored entry."""
    _check_shape(predictions.shape, targets)
    return mean_over(jnp.square(_cleared(predictions - targets, scored)), scored)


def half_squared_error(errors: Array) -> Array:
    """Half the sum of squares of each row, as the papers' learning rates assume, and its mean."""
    return jnp.square(errors).sum() / (2 * len(errors))


def cross_entropy(logits: Array, labels: Array, scored: Array | None = None) -> Array:
    """In nats per label."""
    _check_shape(logits.shape[:-1], labels)
    logits, labels = _cleared(logits, scored), _cleared(labels, scored)
    return mean_over(optax.softmax_cross_entropy_with_integer_labels(logits, labels), scored)


def accuracy(logits: Array, labels: Array, scored: Array | None = None) -> Array:
    """The share of labels that have the largest logit."""
    _check_shape(logits.shape[:-1], labels)
    right = logits.argmax(-1) == labels
    # XLA may divide through a reciprocal, which can leave a perfect score short of 1.
    perfect = _cleared(right, scored).any() & ~_cleared(~right, scored).any()
    return jnp.where(perfect, 1, mean_over(right.astype(jnp.float32), scored))


def label_scores(logits: Array, labels: Array, scored: Array | None = None) -> dict[str, Array]:
    """`cross_entropy` and `accuracy`, by name."""
    return {
        "cross_entropy": cross_entropy(logits, labels, scored),
        "accuracy": accuracy(logits, labels, scored),
    }


def logits_of(chances: Array) -> Array:
    """The inverse of the sigmoid, short of 0 and 1, which it never reaches."""
    return jax.scipy.special.logit(jnp.clip(chances, 0.02, 0.98))


def _check_shape(expected: tuple[int, ...], targets: Array) -> None:
    # Broadcasting (batch, 1) against (batch,) would train without complaint, on nonsense.
    if targets.shape != expected:
        raise ValueError(f"expected targets of shape {expected}; got {targets.shape}")


def _cleared(values: Array, scored: Array | None) -> Array:
    if scored is None:
        return values
    return jnp.where(jnp.expand_dims(scored, tuple(range(scored.ndim, values.ndim))), values, 0)
