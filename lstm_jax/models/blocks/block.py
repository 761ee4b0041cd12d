"""The gated residual block, around any layer."""

import jax
import jax.numpy as jnp
from jax.nn import silu
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import Cell
from lstm_jax.core.initializers import input_kernel, input_width
from lstm_jax.core.params import check_params
from lstm_jax.core.types import Count, Params, Shape, State
from lstm_jax.models.blocks.convolution import CausalConvolution
from lstm_jax.models.blocks.parts import down, enter, init_entry, up
from lstm_jax.models.call import Call
from lstm_jax.models.model import MODELS, Model
from lstm_jax.models.recurrent import Recurrent, as_model


@MODELS.register("block")
class Block(Model):
    """The residual block of Mamba (Gu and Dao 2023), in which the linear cells are stacked.

        u, z = Up(Norm(x))
        y    = x + Down(layer(SiLU(Conv(u))) ⊙ SiLU(z))

    Conv is causal and keeps the features apart. u is as wide as the layer's output. The state is
    the pair of the convolution's recent inputs and the layer's state. The layer's parameters are
    under `layer`. An input of another width than y's first passes through a `Dense`, under `input`.

    Attributes:
        layer: The cell or model inside, which reads and writes vectors.
        expansion: How many times wider the layer is than y. Mamba's is 2.
        kernel_size: How many steps the convolution reads.
    """

    layer: Cell | Model
    expansion: Count = 1
    kernel_size: Count = 4

    def validate(self) -> None:
        if as_model(self.layer).num_feature_axes != 1 or self.layer.needs_raw_inputs:
            raise ValueError(
                f"Block.layer must read vectors, and not need the raw inputs; got {self.layer}"
            )

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        input_key, up_key, convolution_key, layer_key, down_key = jax.random.split(key, 5)
        outer, inner = self._widths(feature_shape)
        return {
            **init_entry(input_key, feature_shape, outer),
            "gain": jnp.zeros(outer, jnp.float32),
            "up_kernel": input_kernel(up_key, outer, 2 * inner),
            "convolution": self._convolution.init(convolution_key, (inner,)),
            "layer": self.layer.init(layer_key, (inner,)),
            "down_kernel": input_kernel(down_key, inner, outer),
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> tuple[State, ...]:
        parts, shape = (self._convolution, self.layer), self._widths(feature_shape)[1:]
        return tuple(part.initial_state(batch_shape, shape) for part in parts)

    def output_shape(self, feature_shape: Shape) -> Shape:
        return self._widths(feature_shape)[:1]

    def forward(self, params: Params, xs: Array, call: Call) -> tuple[tuple[State, ...], Array]:
        check_params(self, params, xs.shape[-1:])
        first, second = call.split(2)
        xs = enter(params, call.zero_masked(xs), len(params["gain"]))
        u, z = up(params, xs)
        recent, u = self._convolution.forward(
            params["convolution"], u, first.replace(outputs="all")
        )
        state, hs = as_model(self.layer).forward(params["layer"], silu(u), second)
        ys = call.select_outputs(xs) + down(params, hs, call.select_outputs(z))
        return (recent, state), call.replace(mask=call.emitting(xs)).zero_masked(ys)

    @property
    def _convolution(self) -> Model:
        return Recurrent(CausalConvolution(self.kernel_size))

    def _widths(self, feature_shape: Shape) -> tuple[int, int]:
        """Of the residual path, and of the layer."""
        layer = as_model(self.layer)
        inner = layer.output_shape((input_width(feature_shape),))[-1]
        if layer.output_shape((inner,)) != (inner,):
            raise ValueError(f"Block.layer must have a width of its own; got {self.layer}")
        if inner % self.expansion or inner < 2 * self.expansion:  # The norm of one unit is zero.
            raise ValueError(
                f"Block.expansion must divide the layer's {inner} features, and leave two or more; "
                f"got {self.expansion}"
            )
        return inner // self.expansion, inner
