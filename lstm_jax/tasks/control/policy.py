"""A model's outputs as actions: logits, or the mean of a vector."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Backend, State
from lstm_jax.tasks.application import Net
from lstm_jax.tasks.control.episodes import NO_ACTION, Policy

if TYPE_CHECKING:
    from lstm_jax.tasks.control.environment import Environment


def likeliest(world: "Environment", net: Net, backend: Backend = "auto") -> Policy:
    """The policy that never explores."""
    backend = "scan" if backend == "auto" else backend  # For single steps, it is the faster.

    def memory(count: int) -> tuple[State, Array]:
        inputs = world.batch_shapes(count).inputs
        state = jax.eval_shape(net, inputs)[0]
        return jax.tree.map(jnp.zeros_like, state), jnp.ones((count, 1), bool)

    def act(memory: Any, observations: Array, key: PRNGKeyArray) -> tuple[Any, Array]:
        state, first = memory
        # The reset reaches an initial state that is learned, or is not zero.
        state, outputs = net(observations[:, None], state, reset=first, backend=backend)
        actions = outputs[:, 0]
        if not world.continuous:
            actions = jnp.where(jnp.isfinite(actions).all(-1), actions.argmax(-1), NO_ACTION)
        return (state, jnp.zeros_like(first)), actions

    return Policy(memory, act)
