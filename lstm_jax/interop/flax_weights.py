"""Flax's weights by their names. Its cells have a layer for each gate, or one for all."""

import re
from collections.abc import Collection
from typing import Any, get_args

import jax
import numpy as np

from lstm_jax.cells import GRU, LSTM, RNN
from lstm_jax.core.cell import Cell
from lstm_jax.core.ops import GATE_ACTIVATIONS, CellActivation
from lstm_jax.interop.layers import Direction, Layer, Part, direction, kind_of
from lstm_jax.interop.named import plain_paths, read_plain, with_pairs
from lstm_jax.interop.recognition import name_of, probe
from lstm_jax.interop.weights import Weights, settled

SETTINGS = "activation_fn", "gate_fn", "carry_init", "residual", "reverse", "merge_fn", "time_major"
_NAME = re.compile(r"(|.*[/.])(dense_[ih]|[ih][ifgorzn]?|if_)([/.])kernel")
_DIRECTION = re.compile(r"(?:forward|backward)_rnn[/.].*")


def parts_by_name(
    weights: Weights,
    modules: dict[str, Any],
    activation: str | None,
    gate_activation: str | None,
    bidirectional: bool | None,
    merge: str | None,
) -> list[Part]:
    """`modules` has each that can be seen, by its path."""
    found = {match[1]: match[3] for name in weights.names if (match := _NAME.fullmatch(name))}
    others = plain_paths(weights, ["kernel", "embedding"], found)
    parts: list[Part] = []
    merges: dict[str, str] = {}
    cores = {_DIRECTION.sub("", path): path for path in found}
    # Every path ends alike, so that the numbers of a Sequential order cells and other layers.
    places = {re.sub(r"(?<=[/.])cell[/.]$", "", name): name for name in cores}
    for place in weights.in_order([*places, *others]):
        if place in others:
            parts.append(read_plain(weights, place, "embedding", "kernel", "bias"))
            continue
        name = places[place]
        paths = sorted((path for path in found if _DIRECTION.sub("", path) == name), reverse=True)
        own = [attributes_at(modules, path) for path in paths]
        if len(paths) != 1 + (paths[0] != name) or (len(paths) == 1 and own[0].get("reverse")):
            raise ValueError(f"{paths[0]!r} runs backwards, or has lost its other direction")
        if activation is None and "activation_fn" not in own[0]:
            raise ValueError(
                f"weights alone do not show what {name!r} computes; pass the module, or for linen "
                "module.bind(variables). Or, if no layer runs in reverse or has a residual or a "
                "carry_init, pass activation= (Flax's default is 'tanh'), and gate_activation= "
                "unless the gates are sigmoids"
            )
        directions = [
            read_cell(weights, path, found[path], attributes, activation, gate_activation)
            for path, attributes in zip(paths, own, strict=True)
        ]
        if "merge_fn" in own[0]:
            merges[name] = merge_of(name, own[0]["merge_fn"])
        parts.append(Layer(name, directions))
    weights.require_all_taken()
    kinds = {part.directions[0].kind == "RNN" for part in parts if isinstance(part, Layer)}
    if len(kinds) > 1 and not modules and activation != "tanh":
        raise ValueError("activation= may mean the SimpleCell or the other cells; pass the module")
    return [
        part._replace(merge=_merge(part.name, merge, merges.get(part.name)))
        if isinstance(part, Layer) and len(part.directions) == 2
        else part
        for part in with_pairs(parts, bidirectional)
    ]


def _merge(name: str, told: str | None, seen: str | None) -> Any:
    if told not in (None, "concat", "concatenate", "sum"):
        raise ValueError(f'merge takes "concat" or "sum"; got {told!r}')
    return settled("merge", "concatenate" if told == "concat" else told, seen, name)


def attributes_at(modules: dict[str, Any], path: str) -> dict[str, Any]:
    """Those of a cell, and of the `RNN` and `Bidirectional` around it. The outermost prevails."""
    around = (modules[own] for own in sorted(modules, reverse=True) if path.startswith(own))
    flaxs = [one for one in around if any(".recurrent" in c.__module__ for c in type(one).mro())]
    return {name: getattr(one, name) for one in flaxs for name in SETTINGS if hasattr(one, name)}


def read_cell(
    weights: Weights,
    path: str,
    separator: str,
    attributes: dict[str, Any],
    activation: str | None,
    gate_activation: str | None,
) -> Direction:
    def name(layer: str, part: str = "kernel") -> str:
        if layer == "if" and name("if_") in weights:
            layer = "if_"
        return f"{path}{layer}{separator}{part}"

    gates = next(
        (own for own in ("ifgo", "rzn") if any(name(f"h{gate}") in weights for gate in own)), [""]
    )
    start = "dense_" * (name("dense_i") in weights or name("dense_h") in weights)
    units, width = weights.shape(name(f"{start}h{gates[0]}"))
    kind = kind_of(name(f"{start}h{gates[0]}"), width * len(gates), units)
    biased = {"LSTM": ["h", "hi", "hf", "hg", "ho"], "GRU": ["i", "ir", "iz", "in", "hn"]}
    inputs, biases, kernels = weights.shape(name(f"{start}i{gates[0]}"))[0], [], []
    for side, rows in (("i", inputs), ("h", units)):
        expected = {start + side + gate: side + gate in biased.get(kind, ["i"]) for gate in gates}
        biases.append(
            np.hstack([weights.bias(name(n, "bias"), width, e) for n, e in expected.items()])
        )
        kernels.append(np.hstack([weights.take(name(layer), rows, width) for layer in expected]))

    squashing = _named(path, attributes, "activation_fn", get_args(CellActivation))
    gating = _named(path, attributes, "gate_fn", GATE_ACTIVATIONS)
    if attributes.get("residual"):
        raise ValueError(f"cannot import the residual of {path!r}")
    if kind == "RNN" and squashing not in (None, "tanh", "relu"):
        raise ValueError(f"cannot import the activation_fn of {path!r}, which is {squashing}")
    if attributes.get("carry_init") and attributes["carry_init"](jax.random.key(0), (units,)).any():
        raise ValueError(f"cannot import the carry_init of {path!r}")
    if kind == "RNN":
        cell: Cell = RNN(units, settled("activation", activation, squashing, path))
    else:
        gating = settled("gate_activation", gate_activation, gating, path, "sigmoid")
        settings = {"gate_activation": gating, "activation": squashing or activation}
        if kind == "LSTM":
            settings["output_activation"] = settings["activation"]
        cell = (LSTM if kind == "LSTM" else GRU)(units, **settings)
    return direction(cell, None, *kernels, *biases)


def _named(path: str, attributes: dict[str, Any], key: str, known: Collection[str]) -> Any:
    if key not in attributes:
        return None
    if (name := name_of(attributes[key])) not in known:
        raise ValueError(f"cannot import the {key} of {path!r}, which is {name or 'unknown'}")
    return name


def merge_of(path: str, function: Any) -> Any:
    first, second = probe((2, 2, 3, 12), np.random.default_rng(0))
    merged = np.concatenate([first, second], -1)
    if function is None or np.array_equal(function(first, second), merged):
        return "concatenate"
    if np.array_equal(function(first, second), first + second):
        return "sum"
    raise ValueError(f"cannot import the merge_fn of {path!r}")
