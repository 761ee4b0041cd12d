"""The minimal gated unit."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import gate_kernels, lstm_bias, zeros
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape


@CELLS.register("mgu")
class MGU(Cell):
    """The MGU of Zhou et al. (2016): a GRU whose one gate both resets and updates.

        f  = σ(W_f x + R_f h + b_f)
        g  = tanh(W_g x + b_g + R_g ((1 - f) ⊙ h))      the paper's form
        g  = tanh(W_g x + b_g + f ⊙ (R_g h + b_hg))     Flax's
        h' = f ⊙ h + (1 - f) ⊙ g

    As in every cell here, f is the share that is kept. The paper's gate is 1 - f, so its W_f, R_f
    and b_f have the opposite sign. Weights do not convert between the two forms.

    Attributes:
        features: The width of `h`, which is both the state and the output.
        form: Whose equation for g. Flax's has the extra parameter `recurrent_bias`, b_hg.
        forget_bias: The initial b_f.
        chrono_horizon: If set, replaces `forget_bias` by memory times up to this many steps.
    """

    features: Count
    form: Literal["paper", "flax"] = "paper"
    forget_bias: Free[float] = 1.0
    chrono_horizon: Free[Horizon | None] = None

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        kernel_key, bias_key = jax.random.split(key)
        bias = lstm_bias(bias_key, self.features, self.forget_bias, self.chrono_horizon)
        _, f, g, _ = jnp.split(bias, 4)
        params = gate_kernels(kernel_key, feature_shape, self.features, gates=2)
        params["bias"] = jnp.concatenate([f, g])
        if self.form == "flax":
            params["recurrent_bias"] = jnp.zeros(self.features, jnp.float32)
        return params

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.features)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        h = state
        x_f, x_g = jnp.split(dense(x, params["input_kernel"]) + params["bias"], 2, axis=-1)
        f_kernel, g_kernel = jnp.split(params["recurrent_kernel"], 2, axis=-1)
        f = sigmoid(x_f + dense(h, f_kernel))
        if self.form == "paper":
            g = jnp.tanh(x_g + dense((1 - f) * h, g_kernel))
        else:
            g = jnp.tanh(x_g + f * (dense(h, g_kernel) + params["recurrent_bias"]))
        expose(f=f, g=g)
        h = f * h + (1 - f) * g
        return h, h
