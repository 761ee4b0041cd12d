"""A policy with no memory, as the control for the tasks that need one."""

import jax
import jax.numpy as jnp
from jax import Array

import lstm_jax as lj

Params, Shape = dict[str, Array], tuple[int, ...]


class Memoryless(lj.Cell):
    """A hidden layer that reads the present input alone."""

    features: int

    def init(self, key: Array, feature_shape: Shape) -> Params:
        kernel = jax.nn.initializers.lecun_normal()(key, (*feature_shape, self.features))
        return {"kernel": kernel, "bias": jnp.zeros(self.features)}

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return jnp.zeros((*batch_shape, self.features))

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        h = jnp.tanh(x @ params["kernel"] + params["bias"])
        return h, h
