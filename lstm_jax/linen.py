"""Any cell or model as a Flax linen module. Its `params` collection is the cell's own dict."""

import functools
from typing import Any, Unpack

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from lstm_jax import _flax
from lstm_jax.core import cell as core
from lstm_jax.core.types import Params, Shape, State
from lstm_jax.models.model import Model
from lstm_jax.models.recurrent import as_model

__all__ = ["RNN", "Cell"]


class Cell(nn.RNNCellBase):
    """One step of `cell`, for `nn.RNN` and `nn.Bidirectional`, which run it on Flax's own scan."""

    cell: core.Cell

    def __post_init__(self) -> None:
        _flax.require_cell(self.cell)
        super().__post_init__()

    @nn.compact
    def __call__(self, carry: State, inputs: Array) -> tuple[State, Array]:
        _, feature_shape = _flax.split_shape(self.cell, np.shape(inputs))
        return _flax.step_carry(self.cell, _params(self, self.cell, feature_shape), carry, inputs)

    @nn.nowrap
    def initialize_carry(self, rng: PRNGKeyArray, input_shape: Shape) -> State:
        """The cell's initial state. `input_shape` has no time axis, and `rng` is not used."""
        return self.cell.initial_state(*_flax.split_shape(self.cell, input_shape))

    @property
    def num_feature_axes(self) -> int:
        return self.cell.num_feature_axes


class RNN(nn.Module):
    """A cell or a model over whole sequences, with the masks and the native kernel of `unroll`."""

    cell: core.Cell | Model

    @nn.compact
    def __call__(
        self,
        xs: Any,
        state: State | None = None,
        lengths: ArrayLike | None = None,
        *,
        return_carry: bool = False,
        training: bool = False,
        **options: Unpack[_flax.Options],
    ) -> Any:
        """Returns the outputs, or with `return_carry` the final state and the outputs.

        `training` turns on dropout, which draws from the "dropout" stream. The other arguments
        are those of `unroll`.
        """
        model = as_model(self.cell)
        shape = np.shape(jax.tree.leaves(xs, is_leaf=lambda node: isinstance(node, list))[0])
        params = _params(self, model, shape[len(shape) - model.num_feature_axes :])
        # Flax's convention: `init` needs no stream but "params".
        has_key = training and (self.has_rng("dropout") or self.is_initializing())
        key = self.make_rng("dropout") if has_key else None
        state, ys = model.apply(params, xs, state, lengths, training=training, key=key, **options)
        return (state, ys) if return_carry else ys


def _params(module: nn.Module, owner: core.Cell | Model, feature_shape: Shape) -> Params:
    """Declares each entry of `owner.init` as a variable. All come from one draw, made if needed."""
    names = jax.eval_shape(lambda: owner.init(jax.random.key(0), feature_shape))
    drawn = functools.cache(lambda: owner.init(module.make_rng("params"), feature_shape))
    return {
        name: module.variable("params", name, lambda name: drawn()[name], name).value
        for name in names
    }
