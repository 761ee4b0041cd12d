"""The mLSTM block, which widens its input before the cell."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells.mlstm import MLSTM
from lstm_jax.core.heads import merge_heads, per_head
from lstm_jax.core.types import Params, Shape, State
from lstm_jax.models.blocks.parts import back_down, down, norm, small, up, widened
from lstm_jax.models.call import Call
from lstm_jax.models.xlstm.block import XLSTMBlock

_GROUP = 4
"""The size of the diagonal blocks that make q, k and v."""


class MatrixBlock(XLSTMBlock):
    """`x + Down((Norm(h) + skip ⊙ Conv(u)) ⊙ SiLU(z))`, where `u, z = Up(Norm(x))`."""

    @property
    def inner(self) -> int:
        return widened(2 * self.features, self.heads)

    @property
    def cell(self) -> "BlockMLSTM":
        return BlockMLSTM(self.inner, self.heads, self.chrono_horizon, outer=self.features)

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        up_key, convolution_key, cell_key, down_key = jax.random.split(key, 4)
        return {
            "gain": jnp.zeros(self.features, jnp.float32),
            "up_kernel": small(up_key, (self.features, 2 * self.inner), self.features),
            "convolution": self.convolution.init(convolution_key, (self.inner,)),
            "cell": self.cell.init(cell_key, (self.inner,)),
            "head_gain": jnp.zeros(self.inner, jnp.float32),
            "skip": jnp.ones(self.inner, jnp.float32),
            "down_kernel": back_down(down_key, self.inner, self.features, self.blocks),
        }

    def forward(self, params: Params, xs: Array, call: Call) -> tuple[State, Array]:
        u, z = up(params, xs)
        state, mixed, hs = self.recur(params, u, call)
        hs = norm(hs, params["head_gain"], self.heads) + params["skip"] * mixed
        return state, xs + down(params, hs, z)


class BlockMLSTM(MLSTM):
    """q and k come from the convolution and v from its input. The block gates the output."""

    outer: int = 1

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        kernel_key, gate_key = jax.random.split(key)
        shape = (3, self.features // _GROUP, _GROUP, _GROUP)
        return {
            "input_kernel": small(kernel_key, shape, self.outer),
            **self._init_gates(gate_key, 3 * self.features),
        }

    def _project(self, params: Params, x: Any) -> tuple[Array, ...]:
        mixed, u = x
        qkv = list(map(merge_heads, map(per_head, (mixed, mixed, u), params["input_kernel"])))
        return *qkv, jnp.ones_like(qkv[0]), jnp.concatenate(qkv, axis=-1)
