"""A cell as a model."""

from typing import Any

from jaxtyping import PRNGKeyArray

from lstm_jax.core.cell import Cell, output_shape
from lstm_jax.core.types import Params, Shape, State
from lstm_jax.models.call import Call
from lstm_jax.models.model import Model
from lstm_jax.unroll import unroll


class Recurrent(Model):
    """`unroll` of one cell. The parameters and the state are the cell's own."""

    cell: Cell

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        return self.cell.init(key, feature_shape)

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> State:
        return self.cell.initial_state(batch_shape, feature_shape)

    def output_shape(self, feature_shape: Shape) -> Shape:
        return output_shape(self.cell, feature_shape)

    def forward(self, params: Params, xs: Any, call: Call) -> tuple[State, Any]:
        return unroll(
            self.cell,
            params,
            xs,
            call.state,
            mask=call.mask,
            reset=call.reset,
            reverse=call.reverse,
            chunk=call.chunk,
            outputs=call.outputs,
            backend=call.backend,
            initial_state=call.initial_state,
        )

    def plain(self) -> Cell:
        return self.cell

    @property
    def num_feature_axes(self) -> int:
        return self.cell.num_feature_axes


def as_model(layer: Cell | Model) -> Model:
    """Lets a model take a cell wherever it takes another model."""
    if isinstance(layer, Cell):
        return Recurrent(layer)
    if not isinstance(layer, Model):
        raise TypeError(f"expected a cell or a model; got {layer!r}")
    return layer
