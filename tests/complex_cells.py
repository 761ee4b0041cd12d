"""Cells with complex states and weights, as a user would write them."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

import lstm_jax as lj


class Spinner(lj.Cell):
    """A linear recurrent unit, with complex weights and real ones."""

    features: int = 4

    def init(self, key, feature_shape):
        keys, size = jax.random.split(key, 4), self.features
        return {
            "rate": jax.random.uniform(keys[0], (size,), minval=-2.0, maxval=0.0),
            "angle": jax.random.uniform(keys[1], (size,), maxval=3.0),
            "b": 0.5 * jax.random.normal(keys[2], (*feature_shape, size), jnp.complex64),
            "c": 0.5 * jax.random.normal(keys[3], (size, size), jnp.complex64),
        }

    def initial_state(self, batch_shape, feature_shape):
        return jnp.zeros((*batch_shape, self.features), jnp.complex64)

    def step(self, params, state, x):
        turn = jnp.exp(-jnp.exp(params["rate"]) + 1j * params["angle"])
        state = turn * state + x @ params["b"]
        return state, (state @ params["c"]).real


class Twin(Spinner):
    """The same in real numbers. Each complex array is a tuple of its two parts."""

    def init(self, key, feature_shape):
        return twinned(super().init(key, feature_shape))

    def initial_state(self, batch_shape, feature_shape):
        return twinned(super().initial_state(batch_shape, feature_shape))

    def step(self, params, state, x):
        radius, angle = jnp.exp(-jnp.exp(params["rate"])), params["angle"]
        (u, v), cos, sin = state, radius * jnp.cos(angle), radius * jnp.sin(angle)
        u, v = cos * u - sin * v + x @ params["b"][0], sin * u + cos * v + x @ params["b"][1]
        return (u, v), u @ params["c"][0] - v @ params["c"][1]


def twinned(tree):
    return jax.tree.map(lambda a: (a.real, a.imag) if jnp.iscomplexobj(a) else a, tree)


class Bent(Spinner):
    """A `Spinner` whose state then passes through `function(params, state)`, and is its output."""

    function: Callable = lambda params, z: z

    def step(self, params, state, x):
        z = self.function(params, super().step(params, state, x)[0]).astype(state.dtype)
        return z, z
