"""The real-gated linear recurrent unit, of Hawk and Griffin."""

import jax
import jax.numpy as jnp
from jax.nn import sigmoid, softplus
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells._channels import between, channels, dynamics, init_channels
from lstm_jax.cells.lru import Radius
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.heads import check_heads, merge_heads, per_head
from lstm_jax.core.initializers import zeros
from lstm_jax.core.types import Count, Free, Params, Shape

_LEAST_ROOT = 5e-4


@CELLS.register("rg_lru")
class RGLRU(Cell):
    """The RG-LRU of De et al. (2024), which can hold its state still by shutting a gate.

        r, i = σ(G u + g)
        a    = exp(-8 r ⊙ softplus(Λ))
        h'   = a ⊙ h + √(1 - a²) ⊙ i ⊙ u

    Λ is `decay`. u is x if that is `features` wide, and otherwise W x + b. The authors cap the
    root's slope at 1,000; here the root stays above 0.0005, where its slope is that. They also
    leave the root out of a sequence's first step, and this cell does not.

    Attributes:
        features: The width of `h`, which is both the state and the output.
        heads: How many diagonal blocks each gate's matrix has.
        min_radius: exp(-softplus(Λ)) starts between this and `max_radius`, with a uniform square.
        max_radius: The other bound.
    """

    features: Count
    heads: Count = 1
    min_radius: Free[Radius] = 0.9
    max_radius: Free[Radius] = 0.999

    def validate(self) -> None:
        check_heads(self, self.features, self.heads)

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        input_key, gate_key, radius_key = jax.random.split(key, 3)
        width = self.features // self.heads
        gates = jax.random.normal(gate_key, (2, self.heads, width, width), jnp.float32)
        squared = between(radius_key, self.features, self.min_radius**2, self.max_radius**2)
        return {
            **init_channels(input_key, feature_shape, self.features),
            "gate_kernel": gates * width**-0.5,
            "gate_bias": jnp.zeros(2 * self.features, jnp.float32),
            "dynamics": {"decay": jnp.log(jnp.expm1(-0.5 * jnp.log(squared)))},
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> Array:
        return zeros(batch_shape, self.features)

    def step(self, params: Params, state: Array, x: Array) -> tuple[Array, Array]:
        u = channels(params, x)
        gates = zip(params["gate_kernel"], jnp.split(params["gate_bias"], 2), strict=True)
        r, i = (sigmoid(merge_heads(per_head(u, kernel)) + bias) for kernel, bias in gates)
        log_a = -8 * softplus(*dynamics(params, "decay")) * r
        a, root = jnp.exp(log_a), jnp.sqrt(jnp.maximum(-jnp.expm1(2 * log_a), _LEAST_ROOT**2))
        expose(r=r, i=i, a=a)
        h = a * state + root * i * u
        return h, h
