"""Which layer of a Keras model reads which, as far as its config tells."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

Config = dict[str, Any]
"""A layer or a model as Keras serialises it, with its `class_name` and its own `config`."""

_IDLE_WHEN_TRAINED = (
    "Dropout", "SpatialDropout1D", "GaussianDropout", "AlphaDropout", "GaussianNoise",
    "ActivityRegularization",
)  # fmt: skip
_WIRED = ("Sequential", "Functional", "Model")
_ARGUMENTS = ("mask", "training", "initial_state", "constants")
PASS_PREFIX = "to import a part of a model, pass the start of its names as prefix"


class Node(NamedTuple):
    """A layer that is no model.

    Attributes:
        reads: The paths of its inputs, or None where a subclassed model's code decides.
        arguments: What it is called with beside them, such as "mask".
        calls: How often it is applied.
    """

    layer: Config
    reads: list[str] | None
    arguments: frozenset[str]
    calls: int


class Graph(NamedTuple):
    """Layers by paths such as `encoder/lstm/`, without the inputs and those that only regularise.

    Attributes:
        outputs: As a node's `reads`.
    """

    nodes: dict[str, Node]
    outputs: list[str] | None


def class_of(layer: Config) -> str:
    """Marked if it is a user's own, which may have the name of one of Keras's."""
    package, name = (layer.get("module", "keras") or "").partition(".")[0], layer["class_name"]
    return name if package in ("keras", "tf_keras", "tensorflow") else f"custom {name}"


def layers_of(model: Config | None) -> list[tuple[str, Config]]:
    """With their names. What is no model has none."""
    own = (model or {}).get("config", {})
    layers = own if isinstance(own, list) else own.get("layers", [])  # A list before Keras 2.2.3.
    return [(layer.get("name") or layer["config"]["name"], layer) for layer in layers]


def graph_of(model: Config | None) -> Graph:
    nodes: dict[str, Node] = {}
    outputs = _add(nodes, model, "", Node(model, ["the input"], frozenset(), 1)) if model else None
    return Graph(nodes, outputs)


def located(graph: Graph, weights_path: str) -> str | None:
    """The layer of some weights, whose path may hold further names."""
    path = ""
    for name in weights_path.split("/"):
        if any(own.startswith(f"{path}{name}/") for own in graph.nodes):
            path += f"{name}/"
    return path if path in graph.nodes else None


def needed(graph: Graph) -> list[str]:
    """The layers that the outputs come from, which those that only compute a mask are not."""
    if graph.outputs is None or any(node.reads is None for node in graph.nodes.values()):
        return list(graph.nodes)
    found, waiting = set(), list(graph.outputs)
    while waiting:
        if (path := _layer_of(waiting.pop())) in graph.nodes and path not in found:
            found.add(path)
            waiting += graph.nodes[path].reads or []
    return [path for path in graph.nodes if path in found]


def check_calls(graph: Graph, chain: Sequence[str]) -> None:
    """Each layer must be applied once, as it acts outside training."""
    for path in chain:
        node = graph.nodes[path]
        if node.calls > 1:
            raise ValueError(f"cannot import {path!r}, which is called more than once")
        if fixed := node.arguments & {"training", "constants"}:
            raise ValueError(f"cannot import {path!r}, which is called with {min(fixed)} set")


def check_chain(graph: Graph, chain: Sequence[str], whole: bool) -> None:
    """Each layer must read the one before, alone. Of a `whole` model, the last gives the output."""
    for below, path in itertools.pairwise(chain):
        if (reads := graph.nodes[path].reads) not in (None, [below]):
            raise ValueError(
                f"{path!r} reads {reads}, and not just {below!r}; add any layer between them to "
                f"prefix, or import them apart, as with the prefix {below!r}"
            )
    if started := [path for path in chain[0 if whole else 1 :] if is_given_state(graph, path)]:
        raise ValueError(f"cannot import the initial state of {started[0]!r}; {PASS_PREFIX}")
    # A layer's further outputs are its state, which a stack returns too.
    outputs = [path for path in graph.outputs or chain[-1:] if path == _layer_of(path)]
    if whole and outputs != chain[-1:]:
        raise ValueError(
            f"the model returns {graph.outputs}, and not just {chain[-1]!r}; {PASS_PREFIX}"
        )


def is_given_state(graph: Graph, path: str) -> bool:
    node = graph.nodes[path]
    return "initial_state" in node.arguments or len(node.reads or ()) > 1


def regularizers(model: Config | None) -> Iterator[str]:
    """The names of the layers that act only in training."""
    for name, layer in layers_of(model):
        yield from [name] if _is_idle(layer) else regularizers(layer)


def unwrapped(layer: Config) -> Config:
    """What a `TimeDistributed` applies to each step, or else the layer itself."""
    return layer["config"]["layer"] if class_of(layer) == "TimeDistributed" else layer


def _is_idle(layer: Config) -> bool:
    return class_of(unwrapped(layer)) in _IDLE_WHEN_TRAINED


def _layer_of(output: str) -> str:
    """A layer's second output is `lstm/1`."""
    return output.rstrip("0123456789")


def _add(nodes: dict[str, Node], model: Config, start: str, call: Node) -> list[str] | None:
    """Adds the layers of a model that is called so, and returns the paths of its outputs."""
    kind, listed = class_of(model), layers_of(model)
    layers, counts = dict(listed), Counter(name for name, _ in listed)
    made: dict[str, list[str] | None] = {}

    def behind(value: Any) -> list[str] | None:
        found = [output(*reference) for reference in _references(value)]
        return None if None in found or not found else [path for own in found for path in own or ()]

    def output(name: str, node: int, index: int) -> list[str] | None:
        calls = layers[name].get("inbound_nodes", ())
        if _is_idle(layers[name]) and f"{start}{name}/" not in nodes:
            return behind(calls[node if len(calls) > 1 else 0])
        own = made.get(name, [f"{start}{name}/"])
        return own and (own[index : index + 1] or [f"{own[0]}{index}"])

    last = call.reads
    for name, layer in layers.items():
        inbound = layer.get("inbound_nodes", ())
        reads = last if kind == "Sequential" else behind(inbound) if kind in _WIRED else None
        arguments = call.arguments.union(_arguments(inbound))
        node = Node(layer, reads, arguments, call.calls * max(counts[name], len(inbound)))
        if layer["class_name"] == "InputLayer":
            last = call.reads if start or kind == "Sequential" else [name + "/"]
        elif _is_idle(layer) and "training" not in arguments:
            last = reads
        elif layers_of(layer):
            last = _add(nodes, layer, f"{start}{name}/", node)
        else:
            nodes[f"{start}{name}/"], last = node, [f"{start}{name}/"]
        made[name] = last
    if kind == "Sequential":
        return last
    return behind(model["config"].get("output_layers")) if kind in _WIRED else None


def _references(value: Any) -> Iterator[tuple[str, int, int]]:
    """To tensors other than masks: a layer's name, which of its calls, and which output."""
    match value:
        case [str(name), int(node), int(index), *rest]:
            yield name, node, index
            yield from _references(rest)
        case dict():
            yield from _references([value[key] for key in value if key != "mask"])
        case list() | tuple():
            for inner in value:
                yield from _references(inner)


def _arguments(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key in value.keys() & _ARGUMENTS:
            if any(value[key] if isinstance(value[key], list | tuple) else [value[key]]):
                yield key
        value = list(value.values())
    if isinstance(value, list | tuple):
        for inner in value:
            yield from _arguments(inner)
