"""Keras's recurrent layers, from their weights and whatever is known of their settings."""

import re
from typing import Any, get_args

import numpy as np

from lstm_jax.cells import GRU, LSTM, RNN
from lstm_jax.core.cell import Cell
from lstm_jax.core.ops import GATE_ACTIVATIONS, CellActivation
from lstm_jax.interop.keras_graph import PASS_PREFIX, Config, class_of
from lstm_jax.interop.keras_plain import function_of
from lstm_jax.interop.keras_sources import Source
from lstm_jax.interop.layers import GATES, Direction, Layer, direction, kind_of
from lstm_jax.interop.weights import listed, settled

ORDERS = {"RNN": "h", "GRU": "zrn", "LSTM": "ifgo"}
PASS_MODEL = "pass the model with these weights loaded, its .keras file, or config=model.to_json()"

_KERNEL = re.compile(r"(.*/|)recurrent_kernel(:0)?")
_CLASSES = re.compile(r"(CuDNN)?(LSTM|GRU|SimpleRNN)(Cell)?")
_MERGES = {"concat": "concatenate", "concatenate": "concatenate", "sum": "sum"}


def is_recurrent(layer: Config) -> bool:
    kind = class_of(layer)
    return kind in ("Bidirectional", "RNN") or bool(_CLASSES.fullmatch(kind))


def settings_of(path: str, layer: Config | None, backward: bool = False) -> Config:
    """Those of one direction, from inside its wrappers."""
    own: Config = {}
    while layer:
        kind, config = class_of(layer), layer["config"]
        own |= config
        if kind == "Bidirectional":
            layer = (backward and config.get("backward_layer")) or config["layer"]
        elif kind == "RNN":
            layer = config["cell"]
        elif _CLASSES.fullmatch(kind):
            break
        else:
            raise ValueError(f"cannot import {path!r}, which has a {kind}")
    if own.get("go_backwards") and not backward:
        raise ValueError(f"cannot import go_backwards, which {path!r} has")
    if own.get("time_major"):
        raise ValueError(f"cannot import time_major, which {path!r} has")
    return own


def read_recurrent(
    source: Source, path: str, layer: Config | None, names: list[str], given: Config
) -> Layer:
    """From the weights `names`. `given` is what the caller says of the settings."""
    kernels = [match for name in names if (match := _KERNEL.fullmatch(name))]
    both = class_of(layer) == "Bidirectional" if layer else len(kernels) > 1
    kernels.sort(key=lambda match: _side(match[1]) != "forward")
    sides = [_side(match[1]) for match in kernels]
    if len(kernels) != 1 + both or (both and sides.count("forward") != 1):
        settings_of(path, layer)
        raise ValueError(f"expected one cell in {path!r}, or one for each direction")
    directions = [
        _read(source, path, match, settings_of(path, layer, bool(index)), given)
        for index, match in enumerate(kernels)
    ]
    if left := [name for name in names if name in source.weights]:
        raise ValueError(f"no recurrent layer has the weights {listed(left)}; {PASS_PREFIX}")
    if not both:
        return Layer(path, directions)
    recorded = layer and str(layer["config"].get("merge_mode", "concat"))
    told, recorded = (_MERGES.get(own, own) for own in (given["merge"], recorded))  # type: ignore[arg-type]
    if (merge := settled("merge", told, recorded, path)) not in _MERGES:
        raise ValueError(f"cannot import merge_mode={merge!r}, which {path!r} has")
    return Layer(path, directions, merge)


def _side(start: str) -> str | None:
    sides = re.findall(r"(?:^|/)(forward|backward)_", start)
    return sides[-1] if sides else None


def _read(
    source: Source, path: str, match: re.Match[str], config: Config, given: Config
) -> Direction:
    weights, path = source.weights, path or "the layer"
    w, r, b = (
        f"{match[1]}{name}{match[2] or ''}" for name in ("kernel", "recurrent_kernel", "bias")
    )
    units, width = weights.shape(r)
    kind = kind_of(r, width, units)
    kernels = [weights.take(w, None, width), weights.take(r, units, width)]
    biases = _biases(source, b, width, config.get("use_bias", False))
    recorded = {
        ours: function_of(config[theirs], source.version, path)
        for ours, theirs in (("activation",) * 2, ("gate_activation", "recurrent_activation"))
        if theirs in config
    }
    if biases and biases[0].shape == (2 * width,) and kind != "RNN":
        # CuDNN stores each gate's block transposed, under the shape that it had before.
        blocks = (np.split(kernel, len(GATES[kind]), 1) for kernel in kernels)
        kernels = [np.hstack([block.reshape(units, -1).T for block in own]) for own in blocks]
        biases = np.split(biases[0], 2)
        recorded = {"activation": "tanh", "gate_activation": "sigmoid"}
    if biases and (biases[0].shape != (width,) or (kind == "RNN" and len(biases) > 1)):
        raise ValueError(f"expected {b} to have {width} columns; got {biases[0].shape}")
    if "activation" not in recorded and given["activation"] is None:
        raise ValueError(
            f"weights alone do not show what {path!r} computes; {PASS_MODEL}. Or, if no layer has "
            "go_backwards and nothing lies between them, pass activation= (Keras's default is "
            "'tanh'), and gate_activation= unless the gates are sigmoids"
        )

    def function(name: str, known: Any, default: str | None = None) -> Any:
        told = "identity" if given[name] == "linear" else given[name]
        if (own := settled(name, told, recorded.get(name), path, default)) not in known:
            raise ValueError(f"cannot import {name}={own!r}, which {path!r} has")
        return own

    if kind == "RNN":
        cell: Cell = RNN(units, function("activation", ("tanh", "relu")))
    else:
        squashing = function("activation", get_args(CellActivation))
        # Before 2.3 the default was a hard sigmoid, except in TensorFlow 2's "2.2.4".
        usual = None if source.version < (2, 3) else "sigmoid"
        shared = {"gate_activation": function("gate_activation", GATE_ACTIVATIONS, usual)}
        if kind == "GRU":
            after = len(biases) == 2 if biases else config.get("reset_after")
            after = settled("reset_after", given["reset_after"], after, path)
            cell = GRU(units, after, activation=squashing, **shared)
        else:
            cell = LSTM(units, activation=squashing, output_activation=squashing, **shared)
    return direction(cell, ORDERS[kind], *kernels, *(biases or [np.zeros(width, np.float32)]))


def _biases(source: Source, name: str, width: int, expected: bool) -> list[np.ndarray]:
    if name not in source.weights and not expected:
        return []
    if source.weights.axes(name) == 2:
        return list(source.weights.take(name, 2, width))
    return [source.weights.take(name, None)]
