"""Cells with complex states and weights, as a user would write them."""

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
