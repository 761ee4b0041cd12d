"""The sLSTM block, which widens after the cell, like a Transformer's."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.nn import gelu
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells.slstm import SLSTM
from lstm_jax.core.heads import merge_heads, per_head
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Params, Shape, State
from lstm_jax.models.blocks.parts import back_down, norm, small, widened
from lstm_jax.models.call import Call
from lstm_jax.models.xlstm.block import XLSTMBlock


class ScalarBlock(XLSTMBlock):
    """`y + Down(GELU(p) ⊙ q)`, where `p, q = Up(Norm(y))` and `y = x + Norm(h)`."""

    @property
    def inner(self) -> int:
        return self.features

    @property
    def cell(self) -> "BlockSLSTM":
        depth = self.index / max(self.blocks - 1, 1)
        return BlockSLSTM(self.features, self.heads, self.chrono_horizon, depth=depth)

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        convolution_key, cell_key, up_key, down_key = jax.random.split(key, 4)
        wide = widened(1.3 * self.features)
        return {
            "gain": jnp.zeros(self.features, jnp.float32),
            "convolution": self.convolution.init(convolution_key, (self.features,)),
            "cell": self.cell.init(cell_key, (self.features,)),
            "head_gain": jnp.zeros(self.features, jnp.float32),
            "up_gain": jnp.zeros(self.features, jnp.float32),
            "up_kernel": small(up_key, (self.features, 2 * wide), self.features),
            "down_kernel": back_down(down_key, wide, self.features, self.blocks),
        }

    def forward(self, params: Params, xs: Array, call: Call) -> tuple[State, Array]:
        state, _, hs = self.recur(params, norm(xs, params["gain"]), call)
        ys = xs + norm(hs, params["head_gain"], self.heads)
        p, q = jnp.split(dense(norm(ys, params["up_gain"]), params["up_kernel"]), 2, axis=-1)
        return state, ys + dense(gelu(p, approximate=False) * q, params["down_kernel"])


class BlockSLSTM(SLSTM):
    """i and f read the convolution, and g and o its input, each head only its own part."""

    depth: float = 0.0

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        kernel_key, bias_key = jax.random.split(key)
        width = self.features // self.heads
        return {
            "input_kernel": small(kernel_key, (4, self.heads, width, width), self.features),
            **self._init_recurrence(bias_key, self.depth),
        }

    def _project(self, params: Params, x: Any) -> Array:
        mixed, u = x
        gates = map(per_head, (mixed, mixed, u, u), params["input_kernel"])
        return jnp.concatenate(list(map(merge_heads, gates)), axis=-1)
