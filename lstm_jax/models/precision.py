"""The type that a model computes in, which is that of the weights that it is given."""

import typing
from typing import Any, Literal

import jax
import jax.numpy as jnp

from lstm_jax.core.types import Params
from lstm_jax.models.buffers import learned, with_learned

Precision = Literal["float32", "bfloat16"]


def precision_named(dtype: Any) -> Precision:
    """From a name or a dtype."""
    try:
        name = jnp.dtype(dtype).name
    except TypeError:
        name = dtype
    if name not in typing.get_args(Precision):
        why = ", whose small gradients would round to zero" * (name == "float16")
        raise ValueError(f"dtype must be 'float32' or 'bfloat16'; got {name!r}{why}")
    return typing.cast(Precision, name)


def narrowed(params: Params, dtype: Any) -> Params:
    """The weights with which a model computes in `dtype`. Buffers keep their types."""
    if precision_named(dtype) == "float32":
        return params
    return with_learned(params, _cast(learned(params), dtype))


def like_weights(xs: Any, params: Params) -> Any:
    """`xs`, whose floats are in bfloat16 if all the weights' are."""
    types = {leaf.dtype for leaf in jax.tree.leaves(learned(params)) if _is_float(leaf)}
    return _cast(xs, jnp.bfloat16) if types == {jnp.dtype(jnp.bfloat16)} else xs


def widened(ys: Any) -> Any:
    """`ys`, with no floats narrower than float32."""
    return jax.tree.map(
        lambda y: y.astype(jnp.promote_types(y.dtype, jnp.float32)) if _is_float(y) else y, ys
    )


def _cast(tree: Any, dtype: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype) if _is_float(leaf) else leaf, tree)


def _is_float(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.floating)
