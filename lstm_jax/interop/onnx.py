"""The LSTM, GRU and RNN nodes of an ONNX graph."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lstm_jax.cells import GRU, LSTM, RNN, Odyssey, Peephole
from lstm_jax.core.types import Params
from lstm_jax.interop.files import naming
from lstm_jax.interop.layers import GATES, Direction, Layer, direction, reordered, stacked
from lstm_jax.interop.onnx_graph import Graph, settings_of
from lstm_jax.interop.weights import Prefix, Weights, prefixes, require_matches
from lstm_jax.models import Stack

ORDERS = {"RNN": "h", "GRU": "zrn", "LSTM": "iofg"}
SLOPES = {"hard_sigmoid": 1 / 6, "steep_hard_sigmoid": 0.2}
ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}

_INPUTS = "X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"


def from_onnx(source: Any, prefix: Prefix = None) -> tuple[Stack, Params]:
    """The model and parameters of a chain of `LSTM`, `GRU` or `RNN` nodes.

    Args:
        source: An `onnx.ModelProto`, or an `.onnx` file.
        prefix: The start of the nodes' names, or several of them. With "", it takes every recurrent
            node of a larger graph.
    """
    with naming(source):
        graph = Graph(source)
        recurrent = [node for node in graph.nodes if node.op_type in GATES]
        if prefix is None:
            graph.require_nothing_else()
        elif recurrent:
            require_matches([node.name for node in recurrent], prefixes(prefix), "recurrent node")
        picked = [node for node in recurrent if node.name.startswith(prefixes(prefix))]
        layers = []
        for below, node in zip([None, *picked], picked, strict=False):
            name = node.name or node.output[0] or node.op_type
            if below is not None and not graph.reads(node, below):
                raise ValueError(
                    f"{name!r} does not read {below.name!r} directly; import them apart"
                )
            for role, state in zip(("initial_h", "initial_c"), node.input[5:7], strict=False):
                if state and not graph.zero_or_given(state, by_a_layer=below is None):
                    raise ValueError(f"cannot import the {role} of {name!r}, which the graph sets")
            directions = list(_directions(graph, node, name))
            layers.append(
                Layer(name, directions, "sum" if graph.sums_directions(node) else "concatenate")
            )
        return stacked(layers)


def _directions(graph: Graph, node: Any, name: str) -> Iterator[Direction]:
    settings = settings_of(node)
    inputs = {role: own for role, own in zip(_INPUTS, node.input, strict=False) if own}
    if "clip" in settings or settings.get("direction") == b"reverse":
        raise ValueError(f"cannot import the clip or the reverse direction of {name!r}")
    arrays = {f"{name}.{role}": graph.constant(inputs[role]) for role in inputs if len(role) == 1}
    arrays.pop(f"{name}.X")
    if computed := [role for role, array in arrays.items() if array is None]:
        raise ValueError(f"the weight {computed[0]} is computed, and not stored")
    weights, order = Weights(arrays, None), ORDERS[node.op_type]
    count = 2 if settings.get("direction") == b"bidirectional" else 1
    units = weights.shape(f"{name}.R", 3)[2]
    width = len(order) * units
    w, r = (
        weights.take(f"{name}.{role}", count, width, n) for role, n in (("W", None), ("R", units))
    )
    b, p = (
        weights.take(f"{name}.{role}", count, size)
        if role in inputs
        else np.zeros((count, size), "f4")
        for role, size in (("B", 2 * width), ("P", 3 * units))
    )
    for index, functions in enumerate(_functions(name, node.op_type, settings, count)):
        matrices = w[index].T, r[index].T, *np.split(b[index], 2)
        if node.op_type == "RNN":
            yield direction(RNN(units, functions), order, *matrices)
        elif node.op_type == "GRU":
            form = bool(settings.get("linear_before_reset"))
            yield direction(GRU(units, form, gate_activation=functions), order, *matrices)
        elif not (settings.get("input_forget") or "P" in inputs):
            yield direction(LSTM(units, gate_activation=functions), order, *matrices)
        elif functions != "sigmoid":
            raise ValueError(
                f"cannot import {name!r}: it has hard gates with peepholes or coupling"
            )
        else:
            own = direction(
                Peephole(units), order, *matrices, peepholes=reordered(p[index], "iof", "ifo")
            )
            yield _coupled(own) if settings.get("input_forget") else own


def _functions(name: str, kind: str, settings: dict[str, Any], count: int) -> Iterator[Any]:
    """For each direction, an RNN's activation or the others' gate activation."""
    usual = [function.lower() for function in ACTIVATIONS[kind]]
    given = [own.decode().lower() for own in settings.get("activations", [])] or usual * count
    slopes, offsets = (iter(settings.get(f"activation_{key}", ())) for key in ("alpha", "beta"))
    for index in range(count):
        first, *others = given[index * len(usual) : (index + 1) * len(usual)] or [""]
        if first == "hardsigmoid" and next(offsets, 0.5) == 0.5:
            slope = next(slopes, 0.2)
            first = next((own for own in SLOPES if np.isclose(SLOPES[own], slope)), first)
        if others != usual[1:] or first not in (usual[0], *(["relu"] if kind == "RNN" else SLOPES)):
            raise ValueError(f"cannot import the activations of {name!r}, {', '.join(given)}")
        yield first


def _coupled(own: Direction) -> Direction:
    """Its forget gate is 1 - i, so the weights that a node has for one go unused."""
    units = own.cell.features
    params = {name: np.delete(a, slice(units, 2 * units), -1) for name, a in own.params.items()}
    return Direction(Odyssey(units, "CIFG"), params)
