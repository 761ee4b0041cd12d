"""The cells of an ONNX LSTM, GRU or RNN node."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lstm_jax.cells import GRU, LSTM, RNN, Odyssey, Peephole
from lstm_jax.interop.layers import Direction, direction, reordered
from lstm_jax.interop.onnx_graph import Node
from lstm_jax.interop.weights import Weights

ORDERS = {"RNN": "h", "GRU": "zrn", "LSTM": "iofg"}
SLOPES = {"hard_sigmoid": 1 / 6, "steep_hard_sigmoid": 0.2}
# The settings of a cell that a node's `activations` are, in their order.
SETTINGS = {
    "RNN": ["activation"],
    "GRU": ["gate_activation", "activation"],
    "LSTM": ["gate_activation", "activation", "output_activation"],
}
WEIGHT_INPUTS = {"W": 1, "R": 2, "B": 3, "P": 7}

_INNER = "tanh", "relu", "sigmoid", "identity"
_USUAL = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}


def directions_of(node: Node, arrays: Mapping[str, np.ndarray]) -> Iterator[Direction]:
    """`arrays` are those of the `WEIGHT_INPUTS` that it has."""
    name, settings, every = node.label, node.settings, functions_of(node)
    if "clip" in settings:
        raise node.refusal("no cell here has its clip of the gates")
    weights = Weights({f"{name}.{role}": array for role, array in arrays.items()}, None)
    order, count, units = ORDERS[node.op], len(every), weights.shape(f"{name}.R", 3)[2]
    width = len(order) * units
    w, r = (
        weights.take(f"{name}.{role}", count, width, n) for role, n in (("W", None), ("R", units))
    )
    b, p = (
        weights.take(f"{name}.{role}", count, size)
        if role in arrays
        else np.zeros((count, size), "f4")
        for role, size in (("B", 2 * width), ("P", 3 * units))
    )
    for index, own_functions in enumerate(every):
        functions: dict[str, Any] = dict(zip(SETTINGS[node.op], own_functions, strict=True))
        matrices = w[index].T, r[index].T, *np.split(b[index], 2)
        if node.op == "RNN":
            yield direction(RNN(units, **functions), order, *matrices)
        elif node.op == "GRU":
            form = bool(settings.get("linear_before_reset"))
            yield direction(GRU(units, form, **functions), order, *matrices)
        elif not (settings.get("input_forget") or "P" in arrays):
            yield direction(LSTM(units, **functions), order, *matrices)
        elif own_functions != _USUAL["LSTM"]:
            raise node.refusal("it has unusual activations with peepholes or coupled gates")
        else:
            own = direction(
                Peephole(units), order, *matrices, peepholes=reordered(p[index], "iof", "ifo")
            )
            yield _coupled(own) if settings.get("input_forget") else own


def functions_of(node: Node) -> list[list[str]]:
    """For each direction, its activations under our names: the gates' first, if it has gates."""
    usual, settings = _USUAL[node.op], node.settings
    count = 2 if settings.get("direction") == b"bidirectional" else 1
    given = [own.decode().lower() for own in settings.get("activations", [])] or usual * count
    coefficients = [iter(settings.get(f"activation_{key}", ())) for key in ("alpha", "beta")]
    names = [_named(own, *coefficients) for own in given[: count * len(usual)]]
    every = [names[index * len(usual) : (index + 1) * len(usual)] for index in range(count)]
    for own in every:
        first = ("tanh", "relu") if node.op == "RNN" else ("sigmoid", *SLOPES)
        if len(own) < len(usual) or own[0] not in first or not set(own[1:]) <= set(_INNER):
            raise ValueError(f"cannot import the activations of {node.label!r}, {', '.join(given)}")
    return every


def _named(function: str, slopes: Iterator[float], offsets: Iterator[float]) -> str:
    """Only a function that has coefficients takes its turn at those of the node."""
    if function == "hardsigmoid":
        slope, offset = next(slopes, 0.2), next(offsets, 0.5)
        return next((n for n in SLOPES if np.isclose(SLOPES[n], slope) and offset == 0.5), function)
    if function == "affine" and (next(slopes, None), next(offsets, None)) == (1, 0):
        return "identity"
    return function


def _coupled(own: Direction) -> Direction:
    """Its forget gate is 1 - i, so the weights that a node has for one go unused."""
    units = own.cell.features
    params = {name: np.delete(a, slice(units, 2 * units), -1) for name, a in own.params.items()}
    return Direction(Odyssey(units, "CIFG"), params)
