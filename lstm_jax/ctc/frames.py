"""The arguments that all of CTC's functions share."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from lstm_jax.core.sequences import read_sequences

BLANK = 0


def read_frames(logits: ArrayLike, lengths: ArrayLike | None) -> tuple[Array, Array]:
    """The log-probabilities, and which frames are valid. Any other may have held a NaN."""
    logits = jnp.asarray(logits)
    if logits.ndim != 3 or 0 in logits.shape[1:]:
        raise ValueError(f"expected logits of shape (batch, time, classes); got {logits.shape}")
    valid = valid_steps(logits, lengths)
    logits = jnp.where(valid[..., None], logits, 0).astype(jnp.promote_types(logits.dtype, "f4"))
    return jax.nn.log_softmax(logits), valid


def valid_steps(rows: Array, lengths: ArrayLike | None) -> Array:
    """The mask `(batch, time)` of `lengths`, which are checked as `unroll` checks them."""
    mask = read_sequences(rows, rows.ndim - 2, lengths, None, None, False)[1]
    return jnp.ones(rows.shape[:2], bool) if mask is None else mask
