"""A `Stack` as ONNX nodes, with a native LSTM, GRU or RNN node for each layer that has one."""

from collections.abc import Sequence
from typing import Any

import ndonnx as ndx
import numpy as np
from spox.opset.ai.onnx import v17 as op

from lstm_jax.core.cell import Cell
from lstm_jax.core.types import Params, Shape
from lstm_jax.interop.layers import Direction, Layer, any_layer, lacking, refusal, reordered
from lstm_jax.interop.onnx_cells import ORDERS, SETTINGS, SLOPES
from lstm_jax.interop.onnx_loop import Looped
from lstm_jax.interop.onnx_plain import dense, transformed
from lstm_jax.interop.onnx_span import NETWORK_ENDS
from lstm_jax.interop.plain import PLAIN
from lstm_jax.models import Highway, Residual, Shortcut, Stack
from lstm_jax.models.recurrent import as_model

_EXPRESSIBLE = {"merge=sum", "peepholes", "reset_after=False"}
_EXPRESSIBLE |= {f"gate_activation={name}" for name in SLOPES}
_EXPRESSIBLE |= {
    f"{setting}={name}"
    for setting in ("activation", "output_activation")
    for name in ("relu", "sigmoid", "identity")
}
# The functions that a node knows under another name, with their alpha and beta.
_WITH_COEFFICIENTS = {name: ("HardSigmoid", slope, 0.5) for name, slope in SLOPES.items()}
_WITH_COEFFICIENTS["identity"] = "Affine", 1.0, 0.0

State = list[ndx.Array]
"""The leaves of a model's state, in their order, with a complex one as its two parts."""


def network(
    model: Stack,
    params: Params,
    shape: Shape,
    xs: ndx.Array,
    state: State | None,
    lengths: ndx.Array | None,
) -> tuple[State, ndx.Array]:
    """As `model.apply`, for inputs of that feature `shape`. `params` are those of `as_stack`."""
    if len(shape) > 1:
        raise ValueError(f"ONNX cannot express a model whose inputs have the shape {shape}")
    finals: State = []

    def run(name: str, layer: Any, params: Params, xs: ndx.Array) -> ndx.Array:
        if type(layer) in (Residual, Highway, Shortcut):
            if type(layer.layer) in PLAIN:
                raise ValueError(f"ONNX cannot express a connection without a cell, as in {name}")
            return _joined(layer, params, xs, run(name, layer.layer, params["layer"], xs))
        if type(layer) in PLAIN:
            return transformed(layer, params, xs)
        own = any_layer(name, layer, params, "ONNX", _EXPRESSIBLE)
        given = xs, state and state[len(finals) :], lengths
        final, ys = _loops(own, shape, *given) if lacking(own, _EXPRESSIBLE) else _node(own, *given)
        finals.extend(final)
        return ys

    xs = _marked(xs)
    if model.embedding is not None:
        xs = transformed(model.embedding, params["embedding"], xs)
        shape = model.embedding.output_shape(shape)
    ys = ndx.permute_dims(xs, (1, 0, 2))  # onnxruntime's nodes take time first, and nothing else.
    for index, layer in enumerate(model.layers):
        ys = run(f"layer_{index}", layer, params[f"layer_{index}"], ys)
        shape = as_model(layer).output_shape(shape)
    ys = ndx.permute_dims(ys, (1, 0, 2))
    ys = _marked(ys if model.head is None else transformed(model.head, params["head"], ys))
    if lengths is not None:
        steps = ndx.cumulative_sum(ndx.ones_like(ys[..., :1], dtype=ndx.int32), axis=1)
        ys = ndx.where(steps <= lengths[:, None, None], ys, 0.0)
    return finals, ys


def _loops(
    layer: Layer, shape: Shape, xs: ndx.Array, state: State | None, lengths: ndx.Array | None
) -> tuple[State, ndx.Array]:
    finals: State = []
    outputs = []
    for index, (cell, params) in enumerate(layer.directions):
        refused = refusal("ONNX", type(cell).__name__, layer.name)
        if not isinstance(cell, Cell):
            raise refused
        try:
            looped = Looped(cell, params, *shape)
        except ValueError as error:
            raise ValueError(f"{refused}: {error}") from error
        own = None if state is None else state[len(finals) :][: len(looped.start)]
        final, ys = looped.run(xs, own, lengths, reverse=index == 1)
        finals += final
        outputs.append(ys)
    return finals, outputs[0] + outputs[1] if layer.merge == "sum" else ndx.concat(outputs, axis=2)


def _node(
    layer: Layer, xs: ndx.Array, state: State | None, lengths: ndx.Array | None
) -> tuple[State, ndx.Array]:
    first, count = layer.directions[0], len(layer.directions)
    if len({(type(own.cell), own.cell.features, *own.traits) for own in layer.directions}) > 1:
        raise ValueError(f"ONNX cannot express directions that differ, as in {layer.name}")
    settings: dict[str, Any] = {
        "hidden_size": first.cell.features,
        "direction": "bidirectional" if count == 2 else "forward",
        **_activations(layer.directions),
        "sequence_lens": None if lengths is None else lengths.unwrap_spox(),
    }
    if first.kind == "GRU":
        settings["linear_before_reset"] = int(first.cell.reset_after)
    stored = [_weights(own) for own in layer.directions]
    settings |= {role: op.const(np.stack([own[role] for own in stored])) for role in stored[0]}
    parts = "ch" if first.kind == "LSTM" else "h"
    for index, part in enumerate(parts) if state else ():
        own = state[index :: len(parts)][:count]  # type: ignore[index]
        settings[f"initial_{part}"] = ndx.stack(own).unwrap_spox()
    node = getattr(op, first.kind.lower())(xs.unwrap_spox(), **settings)
    ys, *finals = map(ndx.asarray, node)
    leaves = [final[index, ...] for index in range(count) for final in reversed(finals)]
    if layer.merge == "sum":
        return leaves, ndx.sum(ys, axis=1)
    by_row = ndx.permute_dims(ys, (0, 2, 1, 3)).unwrap_spox()
    return leaves, ndx.asarray(op.reshape(by_row, op.const([0, 0, count * first.cell.features])))


def _activations(directions: Sequence[Direction]) -> dict[str, Any]:
    names = [
        getattr(own.cell, setting, "sigmoid" if setting == "gate_activation" else "tanh")
        for own in directions
        for setting in SETTINGS[own.kind]
    ]
    spelled = [_WITH_COEFFICIENTS.get(name, (name.capitalize(),)) for name in names]
    alphas, betas = ([own[index] for own in spelled if own[1:]] or None for index in (1, 2))
    functions = [own[0] for own in spelled]
    return {"activations": functions, "activation_alpha": alphas, "activation_beta": betas}


def _marked(array: ndx.Array) -> ndx.Array:
    """Through the only kind of node that spox names `Identity_*`, for `name_ends` to find."""
    return ndx.asarray(op.identity(array.unwrap_spox()))


def name_ends(graph: Any) -> None:
    """So that the network can be imported from among the scalers and windows around it."""
    marks = [node for node in graph.node if node.name.startswith("Identity_")]
    for node, name in zip(marks, NETWORK_ENDS, strict=True):
        node.name = name


def _weights(own: Direction) -> dict[str, np.ndarray]:
    w, r, bias = own.matrices(ORDERS[own.kind])
    arrays = {"W": w.T, "R": r.T, "B": np.append(bias, own.recurrent_bias())}
    if "peepholes" in own.params:
        arrays["P"] = reordered(own.params["peepholes"], "ifo", "iof")
    return arrays


def _joined(connection: Any, params: Params, xs: ndx.Array, ys: ndx.Array) -> ndx.Array:
    if type(connection) is Shortcut:
        return ndx.concat([ys, xs], axis=-1)
    carried = dense(params["projection"], xs) if "projection" in params else xs
    if type(connection) is Residual:
        return carried + ys
    gate = ndx.asarray(op.sigmoid(dense(params["gate"], xs).unwrap_spox()))
    return gate * ys + (1 - gate) * carried
