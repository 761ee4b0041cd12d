"""The gated recurrent unit."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import chrono, gate_kernels, zeros
from lstm_jax.core.ops import ACTIVATIONS, CellActivation, GateActivation, dense
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape


@CELLS.register("gru")
class GRU(Cell):
    """The GRU of Cho et al. (2014), with gates in the order r, z, n.

        r  = σ(W_r x + R_r h + b_r)
        z  = σ(W_z x + R_z h + b_z)
        n  = φ(W_n x + b_n + r ⊙ (R_n h + b_hn))     reset after, as in PyTorch and cuDNN
        n  = φ(W_n x + b_n + R_n (r ⊙ h))            reset before, as in the paper
        h' = z ⊙ h + (1 - z) ⊙ n

    The two forms are different functions, and weights do not convert between them.

    Attributes:
        features: The width of `h`, which is both the state and the output.
        reset_after: Whether r acts after the recurrent product. That form has the extra parameter
            `recurrent_bias`, b_hn.
        chrono_horizon: If set, z starts with memory times spread up to this many steps.
        gate_activation: σ, which in a model from Keras may be piecewise linear.
        activation: φ, which in the paper is tanh.
    """

    features: Count
    reset_after: bool = True
    chrono_horizon: Free[Horizon | None] = None
    gate_activation: GateActivation = "sigmoid"
    activation: CellActivation = "tanh"

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        kernel_key, bias_key = jax.random.split(key)
        update_bias = no_bias = jnp.zeros(self.features, jnp.float32)
        if self.chrono_horizon is not None:
            update_bias = chrono(bias_key, self.features, self.chrono_horizon)
        params = gate_kernels(kernel_key, feature_shape, self.features, gates=3)
        params["bias"] = jnp.concatenate([no_bias, update_bias, no_bias])
        if self.reset_after:
            params["recurrent_bias"] = no_bias
        return params

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.features)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        h, sigmoid, phi = state, ACTIVATIONS[self.gate_activation], ACTIVATIONS[self.activation]
        x_r, x_z, x_n = jnp.split(dense(x, params["input_kernel"]) + params["bias"], 3, axis=-1)
        if self.reset_after:
            h_r, h_z, h_n = jnp.split(dense(h, params["recurrent_kernel"]), 3, axis=-1)
            r = sigmoid(x_r + h_r)
            n = phi(x_n + r * (h_n + params["recurrent_bias"]))
        else:
            gate_kernel, n_kernel = jnp.split(params["recurrent_kernel"], [2 * self.features], 1)
            h_r, h_z = jnp.split(dense(h, gate_kernel), 2, axis=-1)
            r = sigmoid(x_r + h_r)
            n = phi(x_n + dense(r * h, n_kernel))
        z = sigmoid(x_z + h_z)
        expose(r=r, z=z, n=n)
        h = z * h + (1 - z) * n
        return h, h
