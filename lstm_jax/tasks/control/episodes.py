"""Playing episodes side by side, with any policy."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax  # type: ignore[import-untyped]
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import State
from lstm_jax.tasks.task import Scores, Split, held_out_key

if TYPE_CHECKING:
    from lstm_jax.tasks.control.environment import Environment

NO_ACTION = -1
"""The discrete action of a policy whose outputs are not finite."""
_HELD_OUT = {"validation": 128, "test": 1024}


class Policy(NamedTuple):
    """Its memory at the start of so many episodes, and how it acts on their observations."""

    memory: Callable[[int], Any]
    act: Callable[[Any, Array, PRNGKeyArray], tuple[Any, Array]]


class Episodes(NamedTuple):
    """Every array starts with the batch axis.

    Attributes:
        reward: That of the latest step.
        ended: Whether it came to a true end.
        over: Whether it has ended or reached the time limit.
    """

    state: State
    length: Array
    reward: Array
    total: Array
    ended: Array
    over: Array


def start(world: "Environment", key: PRNGKeyArray, count: int) -> Episodes:
    """New episodes."""
    state, zeros = jax.vmap(world.reset)(jax.random.split(key, count)), jnp.zeros(count, "float32")
    return Episodes(state, zeros.astype("int32"), zeros, zeros, zeros > 0, zeros > 0)


def advance(world: "Environment", now: Episodes, actions: Array, key: PRNGKeyArray) -> Episodes:
    """One step on. An episode that is over stays as it is. An unsound action pays NaN."""
    sound = jnp.isfinite(actions).all(-1) if world.continuous else actions != NO_ACTION
    actions = jnp.clip(actions, -1, 1) if world.continuous else actions
    keys = jax.random.split(key, len(actions))
    state, reward, ended = jax.vmap(world.step)(keys, now.state, actions)
    length, reward = now.length + 1, jnp.where(sound, reward.astype("float32"), jnp.nan)
    over = ended | (length >= world.time_limit)
    stepped = Episodes(state, length, reward, now.total + reward, ended, over)
    return either(now.over, now._replace(reward=jnp.zeros_like(reward)), stepped)


def either(chosen: Array, first: Episodes, second: Episodes) -> Episodes:
    """Row by row, the `first` where it is `chosen`."""
    return jax.vmap(optax.tree.where)(chosen, first, second)


def play(world: "Environment", policy: Policy, key: PRNGKeyArray, count: int) -> Episodes:
    """Until all are over."""
    turn, first = _turns(world, policy, key, count)
    return jax.lax.while_loop(lambda now: ~now[0].over.all(), lambda now: turn(now)[0], first)[0]


def record(
    world: "Environment", policy: Policy, key: PRNGKeyArray, count: int
) -> tuple[Episodes, Any]:
    """As `play`, with the first episode's state, action and reward at each step up to the limit."""
    turn, first = _turns(world, policy, key, count)

    def recorded(now: Any, _: None) -> Any:
        following, actions = turn(now)
        return following, jax.tree.map(lambda a: a[0], (now[0].state, actions, following[0].reward))

    (last, *_), steps = jax.lax.scan(recorded, first, length=world.time_limit)
    return last, steps


def outcomes(world: "Environment", over: Episodes) -> dict[str, Array]:
    """Of each episode."""
    success = jax.vmap(world.succeeded)(over.state, over.ended)
    return {"return": over.total, "length": over.length} | (
        {} if success is None else {"success": success}
    )


def held_out_scores(world: "Environment", policy: Policy, split: Split) -> Scores:
    """On episodes that training never starts, which are the same for every seed."""
    over = play(world, policy, held_out_key(split, jnp.int32(0)), _HELD_OUT[split])
    means = {name: jnp.mean(a, dtype="float32") for name, a in outcomes(world, over).items()}
    return {"success_rate" if name == "success" else name: mean for name, mean in means.items()}


def _turns(world: "Environment", policy: Policy, key: PRNGKeyArray, count: int) -> tuple[Any, Any]:
    """A function from one turn to the next and its actions, and the first turn."""

    def turn(now: tuple[Episodes, Any, PRNGKeyArray]) -> tuple[Any, Array]:
        episodes, memory, key = now
        key, policy_key, step_key = jax.random.split(key, 3)
        memory, actions = policy.act(memory, jax.vmap(world.observe)(episodes.state), policy_key)
        return (advance(world, episodes, actions, step_key), memory, key), actions

    start_key, key = jax.random.split(key)
    return turn, (start(world, start_key, count), policy.memory(count), key)
