"""Keras 2 and 3, whose weights say little without the config beside them."""

import re
import warnings
from typing import Any

import numpy as np

from lstm_jax.cells import GRU, LSTM, RNN
from lstm_jax.core.cell import Cell
from lstm_jax.core.types import Params
from lstm_jax.interop.files import naming
from lstm_jax.interop.keras_graph import Config, check_chain, graph_of, located, regularizers
from lstm_jax.interop.keras_sources import Source, read_source
from lstm_jax.interop.layers import GATES, Direction, Layer, direction, kind_of, stacked, unstacked
from lstm_jax.interop.weights import Prefix, settled
from lstm_jax.models import Model, Stack

_NAME = re.compile(
    r"((.*?/|)(?:(forward|backward)_[^/]*/)?(?:\w*cell(?:_\d+)?/)?)recurrent_kernel(:0)?"
)
_ORDERS = {"RNN": "h", "GRU": "zrn", "LSTM": "ifgo"}
_CLASSES = re.compile(r"(CuDNN)?(LSTM|GRU|SimpleRNN)(Cell)?")
_MERGES: dict[str, Any] = {"concat": "concatenate", "sum": "sum"}
_EXPRESSIBLE = {"merge=sum", "gate_activation=hard_sigmoid", "reset_after=False"}


def from_keras(
    source: Any,
    prefix: Prefix = None,
    *,
    activation: str | None = None,
    gate_activation: str | None = None,
    reset_after: bool | None = None,
) -> tuple[Stack, Params]:
    """The model and parameters of Keras's `LSTM`, `GRU` and `SimpleRNN`, and `Bidirectional` ones.

    Args:
        source: A model or a layer; a `.keras` or `.h5` file; or arrays by their Keras paths, in a
            dict or in a safetensors or `.npz` file.
        prefix: The start of the layers' names, or several of them, lowest layer first.
        activation: "tanh" or "relu", for a `SimpleRNN` that comes with no config.
        gate_activation: Likewise "sigmoid", "hard_sigmoid", or Keras 2's "steep_hard_sigmoid".
        reset_after: Likewise for a GRU that has no bias.
    """
    with naming(source):
        read = read_source(source, prefix)
        given = {
            "activation": activation,
            "gate_activation": gate_activation,
            "reset_after": reset_after,
        }
        found = [match for name in read.weights.names if (match := _NAME.fullmatch(name))]
        graph, layers, chain = graph_of(read.config), [], []
        ordered = bool(graph) and all(node.reads is not None for node in graph.values())
        for path in read.weights.in_order((match[2] for match in found), ordered):
            layer: Config = {}
            if place := located(graph, path):
                chain.append(place)
                layer = graph[place].layer
            elif read.config:
                unseen = (
                    f"the file has no config for {path!r}, so it is taken to have Keras's defaults"
                )
                warnings.warn(unseen, stacklevel=2)
            own = sorted(
                (match for match in found if match[2] == path), key=lambda m: m[3] != "forward"
            )
            if len(own) != (2 if own[0][3] else 1):
                raise ValueError(f"expected one cell in {path!r}, or one for each direction")
            directions = [_read(read, match, _cell_config(layer, match), given) for match in own]
            if (merge := layer.get("config", {}).get("merge_mode", "concat")) not in _MERGES:
                raise ValueError(f"cannot import merge_mode={merge!r}, which {path!r} has")
            layers.append(Layer(path, directions, _MERGES[merge]))
        read.weights.require_all_taken()
        check_chain(graph, chain, whole=prefix is None)
        for name in regularizers(read.config):
            warnings.warn(f"the dropout or noise of {name!r} does not carry over", stacklevel=2)
        return stacked(layers, activation)


def to_keras(model: Cell | Model, params: Params) -> Any:
    """A `keras.Sequential`, which returns the outputs of all steps."""
    import keras  # type: ignore[import-not-found,import-untyped,unused-ignore]

    def end(params: Params, name: str) -> tuple[Any, list[np.ndarray]]:
        if "table" in params:
            return keras.layers.Embedding(*params["table"].shape, name=name), [params["table"]]
        layer = keras.layers.Dense(params["kernel"].shape[1], use_bias="bias" in params, name=name)
        return layer, [params[part] for part in ("kernel", "bias") if part in params]

    def rolled(own: Direction, name: str, backwards: bool) -> tuple[Any, list[np.ndarray]]:
        cell, (w, r, bias) = own.cell, own.matrices(_ORDERS[own.kind])
        settings = {"return_sequences": True, "go_backwards": backwards, "name": name}
        if own.kind == "RNN":
            return keras.layers.SimpleRNN(cell.features, cell.activation, **settings), [w, r, bias]
        if own.kind == "GRU":
            settings["reset_after"] = cell.reset_after
            bias = np.stack([bias, own.recurrent_bias()]) if cell.reset_after else bias
        kind = getattr(keras.layers, own.kind)
        return kind(cell.features, "tanh", cell.gate_activation, **settings), [w, r, bias]

    def recurrent(layer: Layer) -> tuple[Any, list[np.ndarray]]:
        forward, weights = rolled(layer.directions[0], layer.name, False)
        if len(layer.directions) == 1:
            return forward, weights
        backward, more = rolled(layer.directions[1], f"backward_{layer.name}", True)
        merge = "sum" if layer.merge == "sum" else "concat"
        both = keras.layers.Bidirectional(forward, merge, backward_layer=backward, name=layer.name)
        return both, weights + more

    embedding, layers, head = unstacked(model, params, "Keras", _EXPRESSIBLE)
    ends = embedding and end(embedding, "embedding"), head and end(head, "head")
    parts, weights = zip(*filter(None, [ends[0], *map(recurrent, layers), ends[1]]), strict=True)
    tokens = "table" in (embedding or {})
    inputs = (
        keras.Input((None,), dtype="int32") if tokens else keras.Input((None, len(weights[0][0])))
    )
    network = keras.Sequential([inputs, *parts])
    for part, own in zip(parts, weights, strict=True):
        part.set_weights(own)
    return network


def _cell_config(layer: Config, match: re.Match[str]) -> Config:
    """The settings of one direction, from inside its wrappers."""
    own: Config = {}
    while layer:
        own |= layer["config"]
        if layer["class_name"] == "Bidirectional":
            backward = layer["config"].get("backward_layer") if match[3] == "backward" else None
            layer = backward or layer["config"]["layer"]
        elif layer["class_name"] == "RNN":
            layer = layer["config"]["cell"]
        elif _CLASSES.fullmatch(layer["class_name"]):
            break
        else:
            raise ValueError(f"cannot import {match[2]!r}, which is a {layer['class_name']}")
    if own.get("go_backwards") and match[3] != "backward":
        raise ValueError(f"cannot import go_backwards, which {match[2]!r} has")
    if own.get("dropout") or own.get("recurrent_dropout"):
        warnings.warn(f"the dropout of {match[2]!r} does not carry over", stacklevel=3)
    return own


def _read(source: Source, match: re.Match[str], config: Config, given: Config) -> Direction:
    weights, path = source.weights, match[2] or "the layer"
    w, r, b = (
        f"{match[1]}{name}{match[4] or ''}" for name in ("kernel", "recurrent_kernel", "bias")
    )
    units, width = weights.shape(r)
    kind = kind_of(r, width, units)
    kernels = [weights.take(w, None, width), weights.take(r, units, width)]
    biases = _biases(source, b, width, config.get("use_bias", False))
    recorded = {"activation": config.get("activation"), "reset_after": config.get("reset_after")}
    recorded["gate_activation"] = config.get("recurrent_activation")
    if recorded["gate_activation"] == "hard_sigmoid" and source.version < (3,):
        recorded["gate_activation"] = "steep_hard_sigmoid"
    if biases and biases[0].shape == (2 * width,) and kind != "RNN":
        # CuDNN stores each gate's block transposed, under the shape that it had before.
        blocks = (np.split(kernel, len(GATES[kind]), 1) for kernel in kernels)
        kernels = [np.hstack([block.reshape(units, -1).T for block in own]) for own in blocks]
        biases, recorded["gate_activation"] = np.split(biases[0], 2), "sigmoid"
    if biases and (biases[0].shape != (width,) or (kind == "RNN" and len(biases) > 1)):
        raise ValueError(f"expected {b} to have {width} columns; got {biases[0].shape}")
    recorded["reset_after"] = len(biases) == 2 if biases else recorded["reset_after"]

    def setting(name: str, default: Any = None) -> Any:
        return settled(name, given[name], recorded[name], path, default)

    if kind == "RNN":
        cell: Cell = RNN(units, setting("activation"))
    elif recorded["activation"] not in (None, "tanh"):
        raise ValueError(f"cannot import activation={recorded['activation']!r}, which {path!r} has")
    else:
        # Before 2.3 the default was a hard sigmoid, except in TensorFlow 2's "2.2.4".
        gates = setting("gate_activation", None if source.version < (2, 3) else "sigmoid")
        form = {"reset_after": setting("reset_after")} if kind == "GRU" else {}
        cell = (GRU if kind == "GRU" else LSTM)(units, gate_activation=gates, **form)
    return direction(cell, _ORDERS[kind], *kernels, *(biases or [np.zeros(width, np.float32)]))


def _biases(source: Source, name: str, width: int, expected: bool) -> list[np.ndarray]:
    if name not in source.weights and not expected:
        return []
    if source.weights.axes(name) == 2:
        return list(source.weights.take(name, 2, width))
    return [source.weights.take(name, None)]
