"""Additive paths around a layer, which do for depth what the LSTM's cell state does for time."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.cell import Cell
from lstm_jax.core.types import Free, Params, Shape, State
from lstm_jax.models.call import Call
from lstm_jax.models.feed_forward import Dense
from lstm_jax.models.model import MODELS, Model, check_names
from lstm_jax.models.recurrent import as_model


class Connection(Model):
    """Joins a layer's input to its output. The state is the layer's own.

    The parameters are under `layer` and, if the layer changes the width, `projection`: a `Dense`
    that brings the input to the new one.

    Attributes:
        layer: The cell or model that the path goes around.
    """

    layer: Cell | Model

    @abc.abstractmethod
    def join(self, params: Params, x: Array, carried: Array, y: Array) -> Array:
        """The output, from the layer's input `x` and output `y`. `carried` is `x`, projected."""

    def validate(self) -> None:
        if as_model(self.layer).num_feature_axes == 0:
            raise ValueError(f"{type(self).__name__} cannot carry tokens; embed them below it")

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        parts = self._parts(feature_shape, self.output_shape(feature_shape))
        return {
            name: part.init(jax.random.fold_in(key, index), feature_shape)
            for index, (name, part) in enumerate(parts.items())
        }

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> State:
        return self.layer.initial_state(batch_shape, feature_shape)

    def output_shape(self, feature_shape: Shape) -> Shape:
        return as_model(self.layer).output_shape(feature_shape)

    def forward(self, params: Params, xs: Any, call: Call) -> tuple[State, Array]:
        feature_shape = call.feature_shape(xs)
        parts = self._parts(feature_shape, self.output_shape(feature_shape))
        check_names(params, parts)
        state, ys = parts["layer"].forward(params["layer"], xs, call)
        x = carried = call.select_outputs(call.zero_masked(jax.tree.leaves(xs)[0]))
        if "projection" in parts:
            carried = Dense(ys.shape[-1]).transform(params["projection"], x)
        ys = self.join(params, x, carried, ys)
        return state, call.replace(mask=call.emitting(xs)).zero_masked(ys)

    @property
    def num_feature_axes(self) -> int:
        return self.layer.num_feature_axes

    def _parts(self, inputs: Shape, outputs: Shape) -> dict[str, Model]:
        if tuple(inputs[:-1]) != outputs[:-1]:
            raise ValueError(f"{type(self).__name__} cannot add inputs of {inputs} to {outputs}")
        projection = {} if inputs[-1] == outputs[-1] else {"projection": Dense(outputs[-1])}
        return {"layer": as_model(self.layer), **projection}


@MODELS.register("residual")
class Residual(Connection):
    """A layer with its input added to its output (He et al. 2016).

        y = x + layer(x)

    The state is the layer's own. The parameters are under `layer` and, if that changes the width,
    `projection`: a `Dense` that brings `x` to the new one.
    """

    def join(self, params: Params, x: Array, carried: Array, y: Array) -> Array:
        return carried + y


@MODELS.register("highway")
class Highway(Connection):
    """A learned gate between a layer and its input (Srivastava, Greff and Schmidhuber 2015).

        t = σ(W x + b)
        y = t ⊙ layer(x) + (1 - t) ⊙ x

    The state, and the parameters other than `gate`, are as for `Residual`.

    Attributes:
        gate_bias: The initial b, under `gate`. Below zero, most of `x` is carried at first.
    """

    gate_bias: Free[float] = -1.0

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        params = super().init(key, feature_shape)
        params["gate"]["bias"] += self.gate_bias
        return params

    def join(self, params: Params, x: Array, carried: Array, y: Array) -> Array:
        t = sigmoid(Dense(y.shape[-1]).transform(params["gate"], x))
        return t * y + (1 - t) * carried

    def _parts(self, inputs: Shape, outputs: Shape) -> dict[str, Model]:
        return {**super()._parts(inputs, outputs), "gate": Dense(outputs[-1])}


@MODELS.register("shortcut")
class Shortcut(Connection):
    """A layer's output and input side by side, so that the next reads both (Gers et al. 2000)."""

    def output_shape(self, feature_shape: Shape) -> Shape:
        *space, channels = super().output_shape(feature_shape)
        return (*space, channels + feature_shape[-1])

    def join(self, params: Params, x: Array, carried: Array, y: Array) -> Array:
        return jnp.concatenate([y, x], axis=-1)

    def _parts(self, inputs: Shape, outputs: Shape) -> dict[str, Model]:
        return {"layer": super()._parts(inputs, outputs)["layer"]}
