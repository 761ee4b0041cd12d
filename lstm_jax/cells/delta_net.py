"""DeltaNet, with or without its decay."""

import math

import jax
import jax.numpy as jnp
from jax.nn import sigmoid, silu, softplus
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells._chunkwise import by_heads, decaying
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.heads import check_heads, normalized_heads, split_heads
from lstm_jax.core.initializers import input_kernel, input_width, zeros
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Flags, Params, Shape


@CELLS.register("delta_net")
class DeltaNet(Cell):
    """DeltaNet (Schlag et al. 2021; Yang et al. 2024): a write replaces what its key held.

        q, k, v, r = SiLU(W x + b)          q and k are then scaled to unit length
        β  = σ(u · x + a)                   one number per head, as is α
        α  = exp(−A softplus(w · x + c))
        S' = α S + β k (v − α Sᵀ k)ᵀ
        h  = r ⊙ RMSNorm(S'ᵀ q / √d)

    The papers' short convolution belongs to the block around the cell. Their last projection, and
    with it the norm's gain, is left to whatever reads h.

    Attributes:
        features: The width of the output, which is `heads` times d.
        heads: How many separate memories.
        gated: Whether it has α and r, as Gated DeltaNet does (Yang et al. 2025). Else both are 1.
        negative_eigenvalues: Doubles β, so that a step can reflect the memory, as parity needs
            (Grazzi et al. 2025).
    """

    features: Count
    heads: Count = 1
    gated: bool = True
    negative_eigenvalues: bool = False

    def validate(self) -> None:
        check_heads(self, self.features, self.heads)

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        kernel_key, beta_key, decay_key, rate_key, step_key = jax.random.split(key, 5)
        inputs, width = input_width(feature_shape), (3 + self.gated) * self.features
        params = {
            "input_kernel": input_kernel(kernel_key, inputs, width),
            "bias": jnp.zeros(width, jnp.float32),
            "beta_kernel": input_kernel(beta_key, inputs, self.heads),
            "beta_bias": jnp.zeros(self.heads, jnp.float32),
        }
        if not self.gated:
            return params
        rate = 16 * (1 - jax.random.uniform(rate_key, (self.heads,), jnp.float32))
        step = 10 ** jax.random.uniform(step_key, (self.heads,), jnp.float32, -3, -1)
        return params | {
            "decay_kernel": input_kernel(decay_key, inputs, self.heads),
            "decay_bias": jnp.log(jnp.expm1(step)),
            "log_rate": jnp.log(rate),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        d = self.features // self.heads
        return zeros(batch_shape, self.heads, d, d)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        q, k, v, log_alpha, beta, r = self._read(params, x)
        alpha = jnp.exp(log_alpha)
        expose(alpha=alpha[..., 0], beta=beta[..., 0])
        kept = alpha[..., None] * state
        change = beta * (v - _recall(kept, k))
        memory = kept + k[..., :, None] * change[..., None, :]
        return memory, r * normalized_heads(_recall(memory, q))

    def parallel(
        self, params: Params, state: Array, xs: Array, flags: Flags
    ) -> tuple[Array, Array]:
        *inputs, r = self._read(params, xs)
        memory, read = by_heads(decaying, state, inputs, flags, size=32)
        return memory, r * normalized_heads(read)

    def _read(self, params: Params, x: Array) -> tuple[Array, ...]:
        """The scaled q, k, v, and columns of log α and β, by head; then r."""
        projected = silu(dense(x, params["input_kernel"]) + params["bias"])
        parts = jnp.split(projected, 3 + self.gated, axis=-1)
        q, k, v = (split_heads(part, self.heads) for part in parts[:3])
        beta = sigmoid(dense(x, params["beta_kernel"]) + params["beta_bias"])
        beta = 2 * beta if self.negative_eigenvalues else beta
        log_alpha, r = jnp.zeros_like(beta), jnp.ones((), beta.dtype)
        if self.gated:
            step = softplus(dense(x, params["decay_kernel"]) + params["decay_bias"])
            log_alpha, r = -jnp.exp(params["log_rate"].astype(step.dtype)) * step, parts[3]
        q = _unit(q) / math.sqrt(q.shape[-1])
        return q, _unit(k), v, log_alpha[..., None], beta[..., None], r


def _recall(memory: Array, key: Array) -> Array:
    return jnp.einsum("...kv,...k->...v", memory, key)


def _unit(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.sum(x * x, -1, keepdims=True) + 1e-6)
