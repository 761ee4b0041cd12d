"""What the two kinds of block have in common."""

import abc

from jax.nn import silu
from jaxtyping import Array

from lstm_jax.core.cell import Cell
from lstm_jax.core.types import Free, Params, Shape, State
from lstm_jax.models.blocks.convolution import CausalConvolution
from lstm_jax.models.call import Call
from lstm_jax.models.model import Model
from lstm_jax.models.recurrent import Recurrent


class XLSTMBlock(Model):
    """Residual block number `index` of `blocks`. Its state is `(convolution's, cell's)`.

    Outputs at masked steps are left for the final norm to zero.
    """

    features: int
    heads: int
    convolution: CausalConvolution
    chrono_horizon: Free[float | None]
    index: int
    blocks: int

    @property
    @abc.abstractmethod
    def cell(self) -> Cell:
        """Reads a pair: the convolution's output and its input."""

    @property
    @abc.abstractmethod
    def inner(self) -> int:
        """The width of the convolution and the cell."""

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> State:
        parts = self.convolution, self.cell
        return tuple(part.initial_state(batch_shape, (self.inner,)) for part in parts)

    def output_shape(self, feature_shape: Shape) -> Shape:
        return (self.features,)

    def recur(self, params: Params, xs: Array, call: Call) -> tuple[State, Array, Array]:
        """The final state, the convolution's outputs and the cell's."""
        first, second = call.split(2)
        recent, mixed = Recurrent(self.convolution).forward(params["convolution"], xs, first)
        mixed = silu(mixed)
        memory, hs = Recurrent(self.cell).forward(params["cell"], (mixed, xs), second)
        return (recent, memory), mixed, hs
