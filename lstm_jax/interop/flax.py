"""Flax's own cells, of linen and of NNX. They have a layer for each gate, or one for all."""

import dataclasses
import inspect
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lstm_jax.cells import GRU, LSTM, RNN
from lstm_jax.core.cell import Cell
from lstm_jax.core.ops import ACTIVATIONS, GATE_ACTIVATIONS
from lstm_jax.core.types import Params
from lstm_jax.interop.files import naming
from lstm_jax.interop.layers import (
    GATES,
    Direction,
    Layer,
    direction,
    kind_of,
    paired,
    stacked,
    unstacked,
)
from lstm_jax.interop.weights import Prefix, Weights, settled
from lstm_jax.models import Model, Stack

_NAME = re.compile(r"(|.*[/.])(dense_[ih]|[ih][ifgorzn]?|if_)([/.])kernel")
_DIRECTION = re.compile(r"(?:forward|backward)_rnn[/.].*")
_PROBE: Any = np.linspace(-4, 4, 9, dtype=np.float32)
_EXPRESSIBLE = {"merge=sum", *(f"gate_activation={name}" for name in GATE_ACTIVATIONS)}


def from_flax(
    source: Any,
    prefix: Prefix = None,
    *,
    activation: str | None = None,
    gate_activation: str | None = None,
    bidirectional: bool | None = None,
) -> tuple[Stack, Params]:
    """The model and parameters of Flax's LSTM cells, `GRUCell` or `SimpleCell`.

    Args:
        source: An NNX module, a bound linen module, the variables of either, or a safetensors or
            `.npz` file with names such as `cell/hi/kernel`.
        prefix: The start of the names to import, or several of them, lowest layer first.
        activation: "tanh" or "relu", for a `SimpleCell` that is not given as a module.
        gate_activation: Likewise for the gates; by default "sigmoid".
        bidirectional: Whether each two cells are one layer, forward first. In a compact module,
            their names do not tell.
    """
    with naming(source):
        variables, modules = _opened(source)
        weights = Weights.read(variables, prefix, "/")
        found = {match[1]: match[3] for name in weights.names if (match := _NAME.fullmatch(name))}
        layers = []
        for name in weights.in_order(_DIRECTION.sub("", path) for path in found):
            paths = sorted(
                (path for path in found if _DIRECTION.sub("", path) == name), reverse=True
            )
            own = [_attributes(modules, path) for path in paths]
            if len(paths) != 1 + (paths[0] != name) or (len(paths) == 1 and own[0].get("reverse")):
                raise ValueError(f"{paths[0]!r} runs backwards, or has lost its other direction")
            if modules and "activation_fn" not in own[0]:
                unseen = (
                    f"the settings of {name!r} cannot be seen, and are taken to be Flax's defaults"
                )
                warnings.warn(unseen, stacklevel=2)
            directions = [
                _read(weights, path, found[path], attributes, activation, gate_activation)
                for path, attributes in zip(paths, own, strict=True)
            ]
            layers.append(Layer(name, directions, _merge(name, own[0].get("merge_fn"))))
        weights.require_all_taken()
        for path, module in modules.items() if prefix is None or len(layers) > 1 else ():
            if type(module).__name__ == "Sequential" and any(
                map(inspect.isroutine, map(inspect.unwrap, module.layers))
            ):
                raise ValueError(
                    f"cannot import the functions in the Sequential {path!r}; take each layer alone"
                )
        return stacked(paired(layers, bidirectional), activation)


def to_flax(model: Cell | Model, params: Params) -> tuple[Any, Params]:
    """A `flax.linen.Sequential` of Flax's own layers, and its variables."""
    from flax import linen as nn

    def end(params: Params) -> tuple[Any, Params]:
        if "table" in params:
            return nn.Embed(*params["table"].shape), {"embedding": params["table"]}
        return nn.Dense(params["kernel"].shape[1], "bias" in params), params

    def rolled(own: Direction) -> tuple[Any, Params]:
        gates = ACTIVATIONS[getattr(own.cell, "gate_activation", "sigmoid")]
        if own.kind == "RNN":
            cell: Any = nn.SimpleCell(own.cell.features, ACTIVATIONS[own.cell.activation])
        else:
            cell = (nn.GRUCell if own.kind == "GRU" else nn.LSTMCell)(own.cell.features, gates)
        return nn.RNN(cell), {"cell": _by_gate(own)}

    def recurrent(layer: Layer) -> tuple[Any, Params]:
        modules, weights = zip(*map(rolled, layer.directions), strict=True)
        if len(modules) == 1:
            return modules[0], weights[0]
        merge: Any = {"merge_fn": jnp.add} if layer.merge == "sum" else {}
        named = dict(zip(("forward_rnn", "backward_rnn"), weights, strict=True))
        return nn.Bidirectional(*modules, **merge), named

    embedding, layers, head = unstacked(model, params, "Flax", _EXPRESSIBLE)
    parts = [embedding and end(embedding), *map(recurrent, layers), head and end(head)]
    modules, weights = zip(*filter(None, parts), strict=True)
    return nn.Sequential(modules), {"params": {f"layers_{i}": w for i, w in enumerate(weights)}}


def _opened(source: Any) -> tuple[Any, dict[str, Any]]:
    """The weights, and each module that can be seen, by its path."""
    modules = {}
    nnx, linen = sys.modules.get("flax.nnx"), sys.modules.get("flax.linen")
    if nnx and isinstance(source, nnx.Module):
        graph = nnx.iter_graph(source)
        modules = {path: node for path, node in graph if isinstance(node, nnx.Module)}
        source = nnx.state(source)
    if nnx and isinstance(source, nnx.State):
        source = nnx.to_pure_dict(nnx.filter_state(source, nnx.Param))
    if linen and isinstance(source, linen.Module):
        if source.scope is None:
            raise ValueError("a linen module holds no weights; pass module.bind(variables)")
        modules = {one.path[len(source.path) :]: one for one in _submodules(source, linen.Module)}
        source = source.variables
    if isinstance(source, Mapping) and isinstance(source.get("params"), Mapping):
        source = source["params"]
    return source, {"".join(f"{key}/" for key in path): one for path, one in modules.items()}


def _submodules(value: Any, kind: Any) -> Iterator[Any]:
    """Its fields, and what `setup` assigns. Those of a compact method exist only in a call."""
    if isinstance(value, kind):
        yield value
        names = {field.name for field in dataclasses.fields(value)} - {"parent"}
        names |= {re.sub(r"_\d+$", "", own) for own in value.variables.get("params", {})}
        value = [
            getattr(value, name, None) for name in names | set(value.variables.get("params", {}))
        ]
    for inner in value if isinstance(value, list | tuple) else ():
        yield from _submodules(inner, kind)


def _attributes(modules: dict[str, Any], path: str) -> dict[str, Any]:
    """Those of a cell, and of the `RNN` and `Bidirectional` around it."""
    names = "activation_fn", "gate_fn", "carry_init", "residual", "reverse", "merge_fn"
    around = (one for own, one in modules.items() if path.startswith(own))
    flaxs = [one for one in around if any(".recurrent" in c.__module__ for c in type(one).mro())]
    return {name: getattr(one, name) for one in flaxs for name in names if hasattr(one, name)}


def _read(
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

    squashing, gating = (_named(path, attributes, key) for key in ("activation_fn", "gate_fn"))
    if attributes.get("residual") or (kind != "RNN" and squashing not in (None, "tanh")):
        raise ValueError(f"cannot import the residual or the activation_fn of {path!r}")
    if attributes.get("carry_init") and attributes["carry_init"](jax.random.key(0), (units,)).any():
        raise ValueError(f"cannot import the carry_init of {path!r}")
    if kind == "RNN":
        cell: Cell = RNN(units, settled("activation", activation, squashing, path))
    else:
        gating = settled("gate_activation", gate_activation, gating, path, "sigmoid")
        cell = (LSTM if kind == "LSTM" else GRU)(units, gate_activation=gating)
    return direction(cell, None, *kernels, *biases)


def _named(path: str, attributes: dict[str, Any], key: str) -> Any:
    """A function is known by its values, since Flax has several names for each."""
    if key not in attributes:
        return None
    for name, function in ACTIVATIONS.items():
        if np.allclose(attributes[key](_PROBE), function(_PROBE), atol=1e-6):
            return name
    raise ValueError(f"cannot import the {key} of {path!r}")


def _merge(path: str, function: Any) -> Any:
    first, second = _PROBE, _PROBE**2
    if function is None or np.array_equal(function(first, second), np.append(first, second)):
        return "concatenate"
    if np.array_equal(function(first, second), first + second):
        return "sum"
    raise ValueError(f"cannot import the merge_fn of {path!r}")


def _by_gate(own: Direction) -> Params:
    gates = [""] if own.kind == "RNN" else list(GATES[own.kind])
    layers: Params = {}
    blocks = (np.split(matrix, len(gates), axis=-1) for matrix in own.matrices())
    for gate, w, r, bias in zip(gates, *blocks, strict=True):
        layers |= {f"i{gate}": {"kernel": w}, f"h{gate}": {"kernel": r}}
        layers[f"{'h' if own.kind == 'LSTM' else 'i'}{gate}"]["bias"] = bias
    if own.kind == "GRU":
        layers["hn"]["bias"] = own.params["recurrent_bias"]
    return layers
