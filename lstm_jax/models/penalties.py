"""What keeps a layer's outputs small and slow (Merity, McCann and Socher 2017)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lstm_jax.models.call import Call
from lstm_jax.models.precision import widened

PENALTIES = ("activation_penalty", "temporal_penalty")


def mean_square(ys: Array, valid: Array | None) -> Array:
    """Over the entries of the `valid` steps, which cover the leading axes. Of none, it is 0."""
    ys = jnp.abs(ys) if jnp.iscomplexobj(ys) else widened(ys)
    if valid is None:
        return jnp.square(ys).sum() / max(ys.size, 1)
    valid = jnp.broadcast_to(jnp.expand_dims(valid, range(valid.ndim, ys.ndim)), ys.shape)
    return jnp.square(jnp.where(valid, ys, 0)).sum() / jnp.maximum(valid.sum(), 1)


def mean_square_change(ys: Array, call: Call) -> Array:
    """Between each valid step and the valid one that ran before it, unless a reset parts them."""
    time = len(call.batch_shape)
    steps = ys.shape[: time + 1]
    valid = jnp.ones(steps, bool) if call.mask is None else call.mask
    continues = valid if call.reset is None else valid & ~call.reset
    if call.reverse:
        ys, valid, continues = (jnp.flip(each, time) for each in (ys, valid, continues))
    ys = widened(ys)
    before = jax.lax.slice_in_dim(ys, 0, -1, axis=time)
    after = jax.lax.slice_in_dim(ys, 1, None, axis=time)
    latest = jax.lax.cummax(jnp.where(valid, jnp.arange(steps[-1]), -1), time)[..., :-1]
    if call.mask is not None:
        places = jnp.expand_dims(jnp.maximum(latest, 0), range(time + 1, ys.ndim))
        before = jnp.take_along_axis(ys, places, time)
    return mean_square(after - before, continues[..., 1:] & (latest >= 0))
