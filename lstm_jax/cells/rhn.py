"""The recurrent highway network."""

import math
from typing import Annotated

import jax
import jax.numpy as jnp
from annotated_types import Gt, Le
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import chrono, input_kernel, input_width, recurrent_kernel, zeros
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape

MAX_DEPTH = 128
"""Each layer is compiled separately."""


@CELLS.register("rhn")
class RHN(Cell):
    """The RHN of Zilly et al. (2017): several highway layers between one step and the next.

    Each layer l in turn, of which only the first sees x:

        i, f, g = W x + R_l h + b_l
        h ← σ(f) ⊙ h + σ(i) ⊙ tanh(g)

    i is the paper's transform gate and f its carry gate. `recurrent_kernel` and `bias` have the
    layers as their first axis. Layer l names its gates `i_l`, `f_l` and `g_l`, from 0, and `f` is
    the product of the carry gates.

    Attributes:
        features: The width of `h`, which is both the state and the output.
        depth: The number of layers.
        coupled: The carry gate is 1 - σ(i) and has no weights, as in the paper's experiments.
        forget_bias: The initial bias of each carry gate, and minus that of each transform gate.
        chrono_horizon: If set, replaces `forget_bias` by memory times up to this many steps.
    """

    features: Count
    depth: Annotated[int, Gt(0), Le(MAX_DEPTH)] = 3
    coupled: bool = True
    forget_bias: Free[float] = 2.0
    chrono_horizon: Free[Horizon | None] = None

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        input_key, recurrent_key, bias_key = jax.random.split(key, 3)
        width, g = self.features, jnp.zeros(self.features, jnp.float32)
        f = g + self.forget_bias
        if self.chrono_horizon is not None:
            # One step passes `depth` gates, so each must keep its memory that much longer.
            f = chrono(bias_key, width, self.chrono_horizon) + math.log(self.depth)
        biases = [-f, g] if self.coupled else [-f, f, g]
        gates = len(biases)
        blocks = recurrent_kernel(recurrent_key, width, width, self.depth * gates)
        return {
            "input_kernel": input_kernel(input_key, input_width(feature_shape), gates * width),
            "recurrent_kernel": blocks.reshape(width, self.depth, -1).swapaxes(0, 1),
            "bias": jnp.tile(jnp.concatenate(biases), (self.depth, 1)),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.features)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        h, carried = state, jnp.ones_like(state)
        for layer in range(self.depth):
            net = dense(h, params["recurrent_kernel"][layer]) + params["bias"][layer]
            if layer == 0:
                net += dense(x, params["input_kernel"])
            i, f, g = self._gates(net)
            expose(**{f"i_{layer}": i, f"f_{layer}": f, f"g_{layer}": g})
            h, carried = f * h + i * g, f * carried
        expose(f=carried)
        return h, h

    def _gates(self, net: Array) -> tuple[Array, Array, Array]:
        if self.coupled:
            i, g = jnp.split(net, 2, axis=-1)
            return sigmoid(i), 1 - sigmoid(i), jnp.tanh(g)
        i, f, g = jnp.split(net, 3, axis=-1)
        return sigmoid(i), sigmoid(f), jnp.tanh(g)
