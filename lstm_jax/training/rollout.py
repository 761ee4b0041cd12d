"""A window of experience, which runs on from one episode into the next.

An episode that the time limit cuts off takes one more step, on which nothing is done. It shows
the critic the last observation, whose value stands for the rewards that were still to come.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import State
from lstm_jax.tasks.control import episodes
from lstm_jax.tasks.control.environment import Environment
from lstm_jax.tasks.control.episodes import Episodes

Actor = Callable[[State, Array, Array, PRNGKeyArray], tuple[State, Array, Array]]
"""From a state, observations and their resets, to a state, actions and log-probabilities."""


class Place(NamedTuple):
    """Where a window starts: the episodes, and the actor's state."""

    episodes: Episodes
    state: State


class Experience(NamedTuple):
    """Every array starts with `(batch, time)`. The first two have one step more, after the window.

    Attributes:
        reset: Whether the observation is the first of its episode.
        acted: False on the step after a time limit.
        ended: Whether the action led to a true end.
    """

    observations: Array
    reset: Array
    actions: Array
    log_p: Array
    rewards: Array
    acted: Array
    ended: Array


def roll_out(
    world: Environment, actor: Actor, place: Place, key: PRNGKeyArray, window: int
) -> tuple[Place, Experience]:
    """Plays `window` steps in every row."""

    def seen(now: Episodes) -> tuple[Array, Array]:
        return jax.vmap(world.observe)(now.state), now.length == 0

    def step(place: Place, key: PRNGKeyArray) -> tuple[Place, Experience]:
        action_key, step_key, start_key = jax.random.split(key, 3)
        now, shown = place.episodes, seen(place.episodes)
        state, actions, log_p = actor(place.state, *shown, action_key)
        then = episodes.advance(world, now, actions, step_key)
        fresh = episodes.start(world, start_key, len(actions))
        following = Place(episodes.either(then.ended | now.over, fresh, then), state)
        return following, Experience(*shown, actions, log_p, then.reward, ~now.over, then.ended)

    place, steps = jax.lax.scan(step, place, jax.random.split(key, window))
    observations, reset = seen(place.episodes)
    steps = steps._replace(
        observations=jnp.append(steps.observations, observations[None], 0),
        reset=jnp.append(steps.reset, reset[None], 0),
    )
    return place, jax.tree.map(lambda array: array.swapaxes(0, 1), steps)


def advantages(experience: Experience, values: Array, discount: float, trace: float) -> Array:
    """Generalised advantage estimates (Schulman et al. 2016), from each observation's value."""

    def back(later: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        reward, acted, ended, value, following = step
        to_come = jnp.where(ended, 0, discount * (following + trace * later))
        advantage = jnp.where(acted, reward + to_come - value, 0)
        return advantage, advantage

    steps = experience.rewards, experience.acted, experience.ended, values[:, :-1], values[:, 1:]
    by_time = tuple(array.T for array in steps)
    return jax.lax.scan(back, jnp.zeros_like(values[:, 0]), by_time, reverse=True)[1].T
