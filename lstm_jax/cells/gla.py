"""Gated linear attention."""

import math

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid, silu
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells._chunkwise import by_heads, decaying
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.heads import check_heads, merge_heads, normalized_heads, split_heads
from lstm_jax.core.initializers import input_kernel, input_width, zeros
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Flags, Params, Shape

_RANK, _TEMPERATURE = 16, 16


@CELLS.register("gla")
class GLA(Cell):
    """Gated linear attention (Yang et al. 2024): a matrix memory with a decay for each row.

        q, k, v, r = W x + b
        α  = σ(U₂ U₁ x + a)^(1/16)          of rank 16
        S' = diag(α) S + k vᵀ
        h  = SiLU(r) ⊙ RMSNorm(S'ᵀ q / √d)

    Keys have a width d of half a head's, rounded up. The paper's last projection, and with it the
    norm's gain, is left to whatever reads h.

    Attributes:
        features: The width of the output, which the heads share.
        heads: How many separate memories.
    """

    features: Count
    heads: Count = 1

    def validate(self) -> None:
        check_heads(self, self.features, self.heads)

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        kernel_key, down_key, up_key = jax.random.split(key, 3)
        inputs, keys = input_width(feature_shape), self.heads * self._key_width
        width = 2 * keys + 2 * self.features
        return {
            "input_kernel": input_kernel(kernel_key, inputs, width),
            "bias": jnp.zeros(width, jnp.float32),
            "decay_down": input_kernel(down_key, inputs, _RANK),
            "decay_up": input_kernel(up_key, _RANK, keys),
            "decay_bias": jnp.zeros(keys, jnp.float32),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.heads, self._key_width, self.features // self.heads)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        q, k, v, log_alpha, r = self._read(params, x)
        alpha = jnp.exp(log_alpha)
        expose(alpha=merge_heads(alpha), r=r)
        memory = alpha[..., None] * state + k[..., :, None] * v[..., None, :]
        return memory, r * normalized_heads(jnp.einsum("...kv,...k->...v", memory, q))

    def parallel(
        self, params: Params, state: Array, xs: Array, flags: Flags
    ) -> tuple[Array, Array]:
        *inputs, r = self._read(params, xs)
        memory, read = by_heads(decaying, state, inputs, flags, size=16)
        return memory, r * normalized_heads(read)

    def _read(self, params: Params, x: Array) -> tuple[Array, ...]:
        """The scaled q, k, v and log α, by head; then the output's gate."""
        keys = self.heads * self._key_width
        ends = keys, 2 * keys, 2 * keys + self.features
        q, k, v, r = jnp.split(dense(x, params["input_kernel"]) + params["bias"], ends, axis=-1)
        decay = dense(dense(x, params["decay_down"]), params["decay_up"]) + params["decay_bias"]
        parts = q / math.sqrt(self._key_width), k, v, log_sigmoid(decay) / _TEMPERATURE
        return *(split_heads(part, self.heads) for part in parts), silu(r)

    @property
    def _key_width(self) -> int:
        return -(-self.features // (2 * self.heads))
