"""Naming the usual mistakes in an environment, before anything is compiled."""

from typing import Any

import jax
import jax.numpy as jnp


def check_environment(world: Any) -> None:
    """Traces one step, and raises `ValueError` for what `scan` and `vmap` could not run."""
    name, key = type(world).__name__, jax.random.key(0)
    action = jnp.zeros(world.actions, "float32") if world.continuous else jnp.int32(0)
    try:
        state = jax.eval_shape(world.reset, key)
        seen = jax.eval_shape(world.observe, state)
        stepped = jax.eval_shape(world.step, key, state, action)
    except jax.errors.JAXTypeError as error:
        raise ValueError(
            f"{name} gets traced arrays, so Python cannot branch on them or convert them; use "
            f"jnp.where. {str(error).splitlines()[0]}"
        ) from error
    if any(jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) for leaf in jax.tree.leaves(state)):
        raise ValueError(f"{name} keeps a key in its state; draw its noise in reset and step")
    if not getattr(seen, "ndim", 0):
        raise ValueError(f"{name}.observe must return one array with an axis; got {_types(seen)}")
    if not isinstance(stepped, tuple) or len(stepped) != 3:
        raise ValueError(f"{name}.step must return three things: a state, a reward and a flag")
    following, reward, ended = stepped
    if _types(following) != _types(state):
        raise ValueError(f"{name}.step turns a state of {_types(state)} into {_types(following)}")
    if getattr(reward, "shape", None) != () or _types(ended) != "bool[]":
        raise ValueError(
            f"{name}.step must return a scalar reward, and then a scalar flag of dtype bool; got "
            f"{_types(reward)} and {_types(ended)}"
        )


def _types(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", tree)
