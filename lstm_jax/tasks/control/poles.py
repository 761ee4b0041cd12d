"""Balancing poles on a cart, without seeing how fast anything moves."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.tasks.control.environment import Environment
from lstm_jax.tasks.task import TASKS, Goal

# In metres, kilograms and seconds.
_GRAVITY, _CART_MASS, _FORCE, _TRACK, _STEP = 9.8, 1.0, 10.0, 2.4, 0.02


@TASKS.register("pole")
class Pole(Environment):
    """The cart and pole of Barto, Sutton and Anderson (1983), with no friction, as in Gymnasium.

    The state's first row is the cart's place and each pole's angle, and its second their
    velocities. The action is a force of up to 10 N. Each step pays 1, until the cart leaves its
    track or a pole falls. To last until the time limit is a success.

    Attributes:
        velocities: Shows the velocities too, so that a policy needs no memory.
    """

    velocities: bool = False

    actions = 1
    continuous = True
    masses: ClassVar[tuple[float, ...]] = (0.1,)
    half_lengths: ClassVar[tuple[float, ...]] = (0.5,)
    fallen: ClassVar[float] = math.radians(12)

    @property
    def goal(self) -> Goal:
        return Goal("return", maximize=True, solved=0.99 * self.time_limit)

    def reset(self, key: PRNGKeyArray) -> Array:
        return jax.random.uniform(key, (2, 2), "float32", -0.05, 0.05)

    def observe(self, state: Array) -> Array:
        return (state / self._bounds)[: 1 + self.velocities].ravel()

    def step(self, key: PRNGKeyArray, state: Array, action: Array) -> tuple[Array, Array, Array]:
        state = self._integrated(state, _FORCE * action[0])
        # Written so that a NaN ends the episode too.
        return state, jnp.float32(1), ~(abs(state[0]) <= self._bounds).all()

    def succeeded(self, state: Array, ended: Array) -> Array:
        return ~ended

    def describe(self, state: Array) -> dict[str, Array]:
        angles = {f"pole {i}, degrees": jnp.degrees(a) for i, a in enumerate(state[0, 1:], 1)}
        return {"cart, metres": state[0, 0], **angles}

    @property
    def _bounds(self) -> Array:
        return jnp.array([_TRACK, *[self.fallen] * len(self.masses)], "float32")

    def _integrated(self, state: Array, force: Array) -> Array:
        return state + _STEP * self._rates(state, force)

    def _rates(self, state: Array, force: Array) -> Array:
        mass, length = (jnp.array(a, state.dtype) for a in (self.masses, self.half_lengths))
        sin, cos, spin = jnp.sin(state[0, 1:]), jnp.cos(state[0, 1:]), state[1, 1:]
        push = force + jnp.sum(mass * sin * (length * spin**2 - 0.75 * _GRAVITY * cos))
        cart = push / (_CART_MASS + jnp.sum(mass * (1 - 0.75 * cos**2)))
        poles = 0.75 * (_GRAVITY * sin - cart * cos) / length
        return jnp.stack([state[1], jnp.append(cart, poles)])


@TASKS.register("double-pole")
class DoublePole(Pole):
    """Balance poles of 1 m and 0.1 m side by side on one cart (Wieland 1991).

    The long one starts within ±4.5°. The rest is as for `Pole`.
    """

    masses = 0.1, 0.01
    half_lengths = 0.5, 0.05
    fallen = math.radians(36)

    def reset(self, key: PRNGKeyArray) -> Array:
        tilt = jax.random.uniform(key, (), "float32", -1, 1) * math.radians(4.5)
        return jnp.zeros((2, 3), "float32").at[0, 1].set(tilt)

    def _integrated(self, state: Array, force: Array) -> Array:
        """The short pole is too quick for Euler's method, so this is Runge and Kutta's."""
        first = self._rates(state, force)
        second = self._rates(state + _STEP / 2 * first, force)
        third = self._rates(state + _STEP / 2 * second, force)
        fourth = self._rates(state + _STEP * third, force)
        return state + _STEP / 6 * (first + 2 * second + 2 * third + fourth)
