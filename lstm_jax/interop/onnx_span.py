"""The tensors of a graph between which an import lies."""

from typing import NamedTuple

import numpy as np

from lstm_jax.interop.layers import GATES
from lstm_jax.interop.onnx_graph import Graph, Node
from lstm_jax.interop.onnx_running import Run
from lstm_jax.interop.weights import Prefix, listed, prefixes, require_matches

NETWORK = "network"
"""The prefix for the whole network of an export, which has nodes of these names at its ends."""
NETWORK_ENDS = f"{NETWORK}/inputs", f"{NETWORK}/outputs"


class Span(NamedTuple):
    """`needed` are those of the `recurrent` nodes that the import may not leave out."""

    start: str
    ends: list[str]
    recurrent: list[Node]
    needed: list[Node]
    whole: bool
    advice: str = ""


def span_of(graph: Graph, prefix: Prefix) -> Span:
    """Without a `prefix`, from the graph's input to its outputs."""
    constants = Run(graph, {}).values

    def live_inputs(node: Node) -> list[str]:
        if node.op == "If" and node.inputs[0] in constants:
            return [node.inputs[1 if constants[node.inputs[0]].all() else 2]]
        return node.inputs

    live = graph.behind(graph.outputs, live_inputs)
    recurrent = [node for node in graph.nodes if node.op in GATES and live & {*node.outputs}]
    if not recurrent:
        ops = listed(dict.fromkeys(node.op for node in graph.nodes if node.op.endswith(_LOOPING)))
        inside = f", apart from any within {ops}" * (ops != "none")
        raise ValueError(f"the graph's outputs come from no LSTM, GRU or RNN node{inside}")
    marked = [node.outputs[0] for node in graph.nodes if node.name in NETWORK_ENDS]
    if prefix is None:
        return _whole(graph, recurrent, len(marked) == 2)
    if prefix == NETWORK and len(marked) == 2:
        return Span(marked[0], marked[1:], recurrent, recurrent, False)
    require_matches([node.name for node in recurrent], prefixes(prefix), "recurrent node")
    picked = [node for node in recurrent if node.name.startswith(prefixes(prefix))]
    _require_forward(graph, picked[0], constants)
    return Span(picked[0].inputs[0], [_end_of(graph, picked[-1], constants)], picked, picked, False)


_LOOPING = "Loop", "Scan", "LSTM", "GRU"


def _whole(graph: Graph, recurrent: list[Node], marked: bool) -> Span:
    advice = (
        f"Pass prefix={NETWORK!r} to import the network without what the export has around it"
        if marked
        else "To import a part of a graph, pass the start of its recurrent nodes' names as prefix, "
        'or "" for all'
    )
    behind = graph.behind(recurrent[0].inputs[:1])
    starts = [name for name in graph.inputs if name in behind]
    if len(starts) != 1:
        reason = f"it reads {len(starts)} of the graph's inputs ({listed(starts)}), and not one"
        raise ValueError(f"{recurrent[0].refusal(reason)}. {advice}")
    states = {name: node for node in recurrent for name in node.outputs[1:] if name}
    outputs = [name for name in graph.outputs if _reads_any(graph, name, starts[0], recurrent)]
    ends = [name for name in outputs if not graph.origins(name) <= states.keys()]
    hidden = set(recurrent[-1].outputs[1:2])
    ends = ends or [name for name in outputs if graph.origins(name) & hidden][:1] or outputs[:1]
    if not ends:
        raise ValueError(f"no output is computed from the input {starts[0]!r}. {advice}")
    others = (name for name in outputs if name not in ends)
    needed = [states[own] for name in others for own in graph.origins(name) if own in states]
    branching = any(node.op == "If" for node in graph.nodes)
    return Span(starts[0], ends, recurrent, [] if branching else needed, True, advice)


def _reads_any(graph: Graph, name: str, start: str, recurrent: list[Node]) -> bool:
    behind = graph.behind([name])
    return name != start and any(
        own in behind for own in (start, *(own for node in recurrent for own in node.outputs))
    )


def _require_forward(graph: Graph, node: Node, constants: dict[str, np.ndarray]) -> None:
    """An exporter writes a layer that runs backward as a reversal before a forward node."""
    for name in graph.behind(node.inputs[:1], lambda own: own.moved):
        if maker := graph.makers.get(name):
            steps = constants.get(maker.input(4), 1) if maker.op == "Slice" else 1
            if maker.op == "Gather" and np.ndim(indices := constants.get(maker.inputs[1], 0)):
                steps = np.diff(indices)
            if maker.op == "ReverseSequence" or np.any(np.less(steps, 0)):
                raise node.refusal(f"it reads in reverse, through the {maker.op} node before it")


def _end_of(graph: Graph, top: Node, constants: dict[str, np.ndarray]) -> str:
    """Its outputs, or their sum over its two directions if the graph takes that."""
    directions = 2 if top.settings.get("layout") else 1
    for node in graph.nodes:
        if node.op == "ReduceSum" and node.inputs[0] == top.outputs[0]:
            axes = node.settings.get("axes", constants.get(node.input(1), ()))
            if [axis % 4 for axis in axes] == [directions]:
                return (
                    node.outputs[0]
                    if top.settings.get("direction") == b"bidirectional"
                    else node.inputs[0]
                )
    if not top.outputs[0]:
        top.outputs[0] = f"{top.label}#Y"
        graph.makers[top.outputs[0]] = top
    return top.outputs[0]
