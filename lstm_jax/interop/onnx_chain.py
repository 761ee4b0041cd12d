"""From the signals of a graph, to the layers of a stack."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lstm_jax.interop import plain
from lstm_jax.interop.layers import Layer, Part
from lstm_jax.interop.onnx_functions import recognised
from lstm_jax.interop.onnx_graph import TooLarge
from lstm_jax.interop.onnx_signals import Recurrence, Signal, Signals
from lstm_jax.interop.plain import Plain
from lstm_jax.models import Dense, Highway, Residual, Scale, Shortcut

MAX_LAYERS = 256
_MAX_CONNECTIONS = 4


class Link(NamedTuple):
    """A recurrent layer, the signal that it reads, and the leaves of its first state."""

    layer: Layer
    below: Signal
    start: list[np.ndarray]


def chain(signals: Signals, source: Signal, top: Signal) -> tuple[list[Part], list[np.ndarray]]:
    """The layers from one to the other, and the leaves of their first state."""
    parts: list[Part] = []
    start: list[np.ndarray] = []
    for _ in range(MAX_LAYERS + 1):
        if top is source:
            return _folded(parts), start
        if isinstance(top.layer, Plain):
            parts, top = [top.layer, *parts], top.inputs[0]
        elif link := _link(signals, top, _MAX_CONNECTIONS):
            parts, start, top = [link.layer, *parts], link.start + start, link.below
        elif found := recognised(top):
            parts, top = found[0] + parts, found[1]
        else:
            raise _refusal(top)
    raise TooLarge(f"the graph has more than the limit of {MAX_LAYERS} layers")


def _refusal(signal: Signal) -> ValueError:
    if signal.backward:
        return signal.node.refusal("it runs in reverse, with no forward direction beside it")
    if signal.joins:
        return signal.node.refusal("it reads a Concat of things other than a layer and its input")
    if not signal.inputs:
        return signal.node.refusal("what follows reads its cell state")
    return signal.node.refusal("with the nodes before it, it is no layer that there is here")


def _link(signals: Signals, top: Signal, depth: int) -> Link | None:
    if isinstance(top.layer, Recurrence):
        return None if top.backward else _of_directions([top], "concatenate")
    pair = top.inputs if top.joins else sorted(_operands(top, "Add"), key=lambda own: own.backward)
    ways = [own.backward if isinstance(own.layer, Recurrence) else None for own in pair]
    if ways == [False, True] and pair[0].inputs == pair[1].inputs:
        return _of_directions(pair, "concatenate" if top.joins else "sum")
    for kind, inner, roles in _connections(signals, top) if depth else ():
        if link := _link(signals, inner, depth - 1):
            carried, gate = roles
            params: dict[str, Any] = {"gate": _dense_of(gate, link.below)} if gate else {}
            if kind is not Shortcut and link.below.width != inner.width:
                params["projection"] = _dense_of(carried, link.below)
            elif carried is not link.below:
                continue
            if None not in params.values():
                around = (*link.layer.connections, (kind, params))
                return link._replace(layer=link.layer._replace(connections=around))
    return None


def _of_directions(signals: Sequence[Signal], merge: Any) -> Link:
    layer = Layer(signals[0].node.label, [own.layer.direction for own in signals], merge)
    return Link(layer, signals[0].inputs[0], [leaf for own in signals for leaf in own.layer.start])


def _connections(signals: Signals, top: Signal) -> Iterator[tuple[Any, Signal, Any]]:
    """Each kind that `top` could be, with its layer's output, what it carries, and any gate."""
    if top.joins:
        for cut in range(1, min(len(top.inputs), 2 * _MAX_CONNECTIONS)):
            halves = top.inputs[:cut], top.inputs[cut:]
            inner, carried = (signals.joined(top.node, half) for half in halves)
            yield Shortcut, inner, (carried, None)
    if terms := _operands(top, "Add"):
        yield Residual, terms[0], (terms[1], None)
        yield Residual, terms[1], (terms[0], None)
        match [_operands(term, "Mul") for term in terms]:
            case [[gate, inner], [rest, carried]] if gate.node.op == "Sigmoid" and gate.function:
                if rest.inputs == [gate] and rest.function and _is_complement(rest):
                    yield Highway, inner, (carried, gate.inputs[0])


def _operands(signal: Signal, op: str) -> Sequence[Signal]:
    """Both, if it is that operation on two signals."""
    return signal.inputs if signal.node.op == op and signal.function and signal.inputs[1:] else []


def _is_complement(signal: Signal) -> bool:
    points = np.linspace(0, 1, 5)[:, None].repeat(signal.width, 1)
    return np.array_equal(signal.function(points), 1 - points)  # type: ignore[misc]


def _dense_of(signal: Signal, below: Signal) -> Any:
    """The parameters of a `Dense` with a bias that makes one of the other, or None."""
    parts, signal = recognised(signal) or ([], signal)
    if not isinstance(signal.layer, Plain) or signal.inputs != [below]:
        return None
    first, *others = _folded([signal.layer, *parts])
    if others or not isinstance(first, Plain) or not isinstance(first.model, Dense):
        return None
    return {"bias": np.zeros(signal.width, np.float32), **first.params}


def _folded(parts: Sequence[Part]) -> list[Part]:
    """With each `Scale` made a part of the layer below it, where that has room."""
    folded: list[Any] = []
    for part in parts:
        below = folded[-1] if folded and isinstance(folded[-1], Plain) else None
        if below and isinstance(part, Plain) and type(part.model) is Scale:
            scale, bias = part.params["scale"], part.params["bias"]
            if isinstance(below.model, Scale):
                own = below.params
                both = {"scale": own["scale"] * scale, "bias": own["bias"] * scale + bias}
                folded[-1] = below._replace(params=both)
                continue
            if isinstance(below.model, Dense) and not below.model.use_bias and (scale == 1).all():
                bias = np.broadcast_to(bias, below.model.features)
                folded[-1] = plain.dense(below.name, below.params["kernel"], bias)
                continue
        folded.append(part)
    return folded
