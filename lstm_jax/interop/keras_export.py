"""A stack as a Keras model."""

from typing import Any, get_args

import numpy as np

from lstm_jax.core.cell import Cell
from lstm_jax.core.ops import CellActivation
from lstm_jax.core.types import Params
from lstm_jax.interop.keras_plain import FUNCTIONS
from lstm_jax.interop.keras_recurrent import ORDERS
from lstm_jax.interop.layers import Direction, Layer, as_stack, feature_shape_of, parts_in
from lstm_jax.interop.plain import Plain
from lstm_jax.models import Activation, Dense, Embedding, LayerNorm, Model

_Weighted = tuple[Any, list[np.ndarray]]

_THEIR_NAMES = {ours: theirs for theirs, ours in reversed(FUNCTIONS.items())}
_EXPRESSIBLE = {"merge=sum", "gate_activation=hard_sigmoid", "reset_after=False"}
_EXPRESSIBLE |= {
    f"{setting}={name}"
    for setting in ("activation", "output_activation")
    for name in get_args(CellActivation)
}


def to_keras(model: Cell | Model, params: Params) -> Any:
    """A `keras.Sequential`, which returns the outputs of all steps."""
    import keras  # type: ignore[import-not-found,import-untyped,unused-ignore]

    built: list[_Weighted] = []
    for part in parts_in(model, params, "Keras", _EXPRESSIBLE):
        built += [_recurrent(keras, part)] if isinstance(part, Layer) else _plain(keras, part)
    stack, arrays = as_stack(model, params, "Keras")
    shape = feature_shape_of(stack, arrays, "Keras")
    if stack.mask_value is not None and shape:
        built.insert(0, (keras.layers.Masking(float(stack.mask_value)), []))
    elif stack.mask_value is not None:
        if stack.mask_value:
            raise ValueError("Keras cannot express a mask_value for tokens other than 0")
        built[0][0].mask_zero = built[0][0].supports_masking = True
    inputs = keras.Input((None, *shape), dtype=None if shape else "int32")
    network = keras.Sequential([inputs, *(layer for layer, _ in built)])
    for layer, weights in built:
        layer.set_weights(weights)
    return network


def _recurrent(keras: Any, layer: Layer) -> _Weighted:
    forward, weights = _direction(keras, layer.directions[0], layer.name, False)
    if len(layer.directions) == 1:
        return forward, weights
    backward, more = _direction(keras, layer.directions[1], f"backward_{layer.name}", True)
    merge = "sum" if layer.merge == "sum" else "concat"
    both = keras.layers.Bidirectional(forward, merge, backward_layer=backward, name=layer.name)
    return both, weights + more


def _direction(keras: Any, own: Direction, name: str, backwards: bool) -> _Weighted:
    cell, (w, r, bias) = own.cell, own.matrices(ORDERS[own.kind])
    settings = {"return_sequences": True, "go_backwards": backwards, "name": name}
    function = _THEIR_NAMES[cell.activation]
    if own.kind == "RNN":
        return keras.layers.SimpleRNN(cell.features, function, **settings), [w, r, bias]
    if own.kind == "GRU":
        settings["reset_after"] = cell.reset_after
        bias = np.stack([bias, own.recurrent_bias()]) if cell.reset_after else bias
    elif cell.output_activation != cell.activation:
        raise ValueError(
            f"Keras cannot express output_activation={cell.output_activation} beside "
            f"activation={cell.activation}, which {name} has"
        )
    kind = getattr(keras.layers, own.kind)
    return kind(cell.features, function, cell.gate_activation, **settings), [w, r, bias]


def _plain(keras: Any, part: Plain) -> list[_Weighted]:
    layers, (name, model, params) = keras.layers, part
    if isinstance(model, Embedding):
        return [(layers.Embedding(*params["table"].shape, name=name), [params["table"]])]
    if isinstance(model, Dense):
        layer = layers.Dense(params["kernel"].shape[1], use_bias="bias" in params, name=name)
        return [(layer, [params[own] for own in ("kernel", "bias") if own in params])]
    if isinstance(model, Activation):
        return [(layer, []) for layer in _activation(layers, model, name)]
    scale, bias = params["scale"], params["bias"]
    if not isinstance(model, LayerNorm):
        return [(layers.Rescaling(scale.tolist(), bias.tolist(), name=name), [])]
    if model.center:
        return [(layers.LayerNormalization(epsilon=model.epsilon, name=name), [scale, bias])]
    norm = layers.RMSNormalization(epsilon=model.epsilon, name=name), [scale]
    shift = layers.Rescaling(1, bias.tolist(), name=f"{name}_bias")
    return [norm, (shift, [])] if bias.any() else [norm]


def _activation(layers: Any, model: Activation, name: str) -> list[Any]:
    if model.effective_alpha is not None:
        kind = layers.ELU if model.function == "elu" else layers.LeakyReLU
        return [kind(model.effective_alpha, name=name)]
    if model.function == "steep_hard_sigmoid":  # Its slope is 1/5, and Keras's 1/6.
        steeper = layers.Rescaling(6 / 5, name=f"{name}_slope")
        return [steeper, layers.Activation("hard_sigmoid", name=name)]
    if model.function not in _THEIR_NAMES:
        raise ValueError(f"Keras cannot express {model.function}, which {name} has")
    return [layers.Activation(_THEIR_NAMES[model.function], name=name)]
