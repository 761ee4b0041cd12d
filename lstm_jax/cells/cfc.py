"""The closed-form continuous-time network."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells._gaps import check_gaps, split_gap, width_before_gap
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import glorot, zeros
from lstm_jax.core.ops import ACTIVATIONS, CellActivation, affine, dense
from lstm_jax.core.types import Count, Params, Shape


@CELLS.register("cfc")
class CfC(Cell):
    """The CfC of Hasani et al. (2022): the time gap moves the state between two candidates.

    The last column of the input is Δ, the time since the step before, as for `TLSTM`. x is the
    other columns.

        u = φ(W x + R h + b)
        early, late, rate, offset = V u + d
        k  = σ(rate Δ + offset)
        h' = (1 - k) ⊙ tanh(early) + k ⊙ tanh(late)

    V and d are `head_kernel` and `head_bias`. The offset is not in the paper's equation, but is in
    its authors' code. The backbone u has one layer. The matrices start Glorot uniform.

    Attributes:
        features: The width of `h`, which is both the state and the output.
        backbone: The width of u. By default, `features`.
        activation: φ, the backbone's nonlinearity.
    """

    features: Count
    backbone: Count | None = None
    activation: CellActivation = "tanh"

    needs_raw_inputs = True

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        backbone_key, head_key = jax.random.split(key)
        inputs, width = width_before_gap(self, feature_shape), self.backbone or self.features
        kernel = glorot(backbone_key, inputs + self.features, width)
        return {
            "input_kernel": kernel[:inputs],
            "recurrent_kernel": kernel[inputs:],
            "bias": jnp.zeros(width, jnp.float32),
            "head_kernel": glorot(head_key, width, self.features, gates=4),
            "head_bias": jnp.zeros(4 * self.features, jnp.float32),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.features)

    def check_inputs(self, xs: np.ndarray) -> None:
        check_gaps(self, xs)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        x, gap = split_gap(self, x, state)
        u = ACTIVATIONS[self.activation](affine(params, x, state))
        heads = dense(u, params["head_kernel"]) + params["head_bias"]
        early, late, rate, offset = jnp.split(heads, 4, axis=-1)
        early, late, k = jnp.tanh(early), jnp.tanh(late), sigmoid(rate * gap + offset)
        expose(early=early, late=late, k=k)
        h = early + k * (late - early)
        return h, h
