"""The layers that libraries have in common, to and from a `Stack`."""

import dataclasses
import warnings
from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lstm_jax.cells import GRU, IRNN, LSTM, LSTMP, RNN, Odyssey, Peephole
from lstm_jax.core.cell import Cell
from lstm_jax.core.types import Params, Shape
from lstm_jax.interop.plain import PLAIN, Plain
from lstm_jax.models import (
    Activation,
    Bidirectional,
    Dense,
    Embedding,
    Model,
    Regularized,
    Scale,
    Stack,
)
from lstm_jax.models.dropout import is_on
from lstm_jax.models.model import parts_of
from lstm_jax.models.recurrent import as_model

Kind = Literal["RNN", "GRU", "LSTM"]
GATES: dict[Kind, str] = {"RNN": "h", "GRU": "rzn", "LSTM": "ifgo"}


class Direction(NamedTuple):
    """An `RNN`, `GRU`, `LSTM`, `Peephole` or `LSTMP`, with its parameters."""

    cell: Any
    params: Params

    @property
    def kind(self) -> Kind:
        return "RNN" if type(self.cell) is RNN else "GRU" if type(self.cell) is GRU else "LSTM"

    @property
    def traits(self) -> list[str]:
        """How it differs from the plainest cell of its kind, which every library has."""
        plain = {"gate_activation": "sigmoid", "output_activation": "tanh", "reset_after": True}
        if self.kind != "RNN":
            plain = {"activation": "tanh", **plain}
        own = {name: getattr(self.cell, name, usual) for name, usual in plain.items()}
        traits = [f"{name}={own[name]}" for name in plain if own[name] != plain[name]]
        traits += ["cell_clip"] * (getattr(self.cell, "cell_clip", None) is not None)
        return traits + [name for name in ("peepholes", "projection_kernel") if name in self.params]

    def matrices(self, order: str | None = None) -> list[np.ndarray]:
        """W, R and b, with their gates in another library's `order`."""
        own, names = GATES[self.kind], ("input_kernel", "recurrent_kernel", "bias")
        return [reordered(self.params[name], own, order or own) for name in names]

    def recurrent_bias(self) -> np.ndarray:
        """For a library with two biases. It is zero, except for a GRU's b_hn, which comes last."""
        own = self.params.get("recurrent_bias", self.params["bias"][:0])
        return np.pad(own, (len(self.params["bias"]) - len(own), 0))


class Layer(NamedTuple):
    """One direction, or the forward and the backward one.

    Attributes:
        connections: Such as `Residual` around it, innermost first, each with its own parameters.
    """

    name: str
    directions: Sequence[Direction]
    merge: Literal["concatenate", "sum"] = "concatenate"
    connections: Sequence[tuple[Any, Params]] = ()


Part = Layer | Plain


def reordered(array: np.ndarray, order: str, new_order: str) -> np.ndarray:
    """With the gates' blocks along its last axis rearranged."""
    blocks = dict(zip(order, np.split(array, len(order), axis=-1), strict=True))
    return np.concatenate([blocks[gate] for gate in new_order], axis=-1)


def kind_of(name: str, gates_width: int, features: int) -> Kind:
    """From the shape of the recurrent matrix `name`."""
    for kind, gates in GATES.items():
        if gates_width == len(gates) * features:
            return kind
    raise ValueError(f"{name} is misshapen: {gates_width} is not 1, 3 or 4 times {features} units")


def direction(cell: Any, order: str | None, *matrices: np.ndarray, **more: np.ndarray) -> Direction:
    """From W, R, b and any second bias, whose gates are in that `order`."""
    own = GATES[Direction(cell, {}).kind]
    w, r, bias, *second = (reordered(matrix, order or own, own) for matrix in matrices)
    extra = second[0] if second else np.zeros_like(bias)
    # The reset gate multiplies a part of the second bias, which therefore stays apart.
    if getattr(cell, "reset_after", False):
        outside, more["recurrent_bias"] = np.split(extra, [2 * cell.features])
        extra = np.pad(outside, (0, cell.features))
    return Direction(cell, {"input_kernel": w, "recurrent_kernel": r, "bias": bias + extra, **more})


def stacked(
    parts: Sequence[Part], activation: str | None = None, dropout: float = 0.0
) -> tuple[Stack, Params]:
    """Raises `ValueError` unless each part reads what the one below it writes.

    An `Embedding` or a `Dense` at the bottom becomes the stack's embedding, and a `Dense` at the
    top its head. `activation` is what the caller said of the source, which only a plain RNN can
    follow.
    """
    layers = [part for part in parts if isinstance(part, Layer)]
    if not layers:
        raise ValueError("there is no recurrent layer to import")
    if activation not in (None, "tanh") and all(one.directions[0].kind != "RNN" for one in layers):
        raise ValueError(f"cannot import an LSTM or a GRU with activation={activation!r}")
    built: list[tuple[Any, Params]] = []
    width = next(filter(None, map(_reads, parts)))[0]
    for part in parts:
        model, params = _as_model(part) if isinstance(part, Layer) else (part.model, part.params)
        if isinstance(model, Embedding) and built:
            raise ValueError(f"{part.name!r} is an embedding, so it can only be the first layer")
        for reads in _reads(part):
            if reads != width and not isinstance(model, Embedding):
                raise ValueError(
                    f"{part.name!r} reads {reads} features, where it would get {width}"
                )
        if isinstance(model, Scale):
            params = {name: np.broadcast_to(own, width) for name, own in params.items()}
        built.append((model, params))
        (width,) = as_model(model).output_shape((width,))
    ends: dict[str, tuple[Any, Params]] = {}
    if isinstance(built[0][0], Embedding | Dense):
        ends["embedding"] = built.pop(0)
    if isinstance(built[-1][0], Dense):
        ends["head"] = built.pop()
    named = ends | {f"layer_{index}": own for index, own in enumerate(built)}
    stack = Stack([own[0] for own in built], dropout=dropout, **{n: e[0] for n, e in ends.items()})
    return stack, jax.tree.map(jnp.asarray, {name: own[1] for name, own in named.items()})


def with_logits(model: Stack, params: Params) -> tuple[Stack, Params]:
    """Without a last softmax or sigmoid, which tasks apply, and with the `Dense` below as head."""
    below, top = [None, *model.layers][-2:]
    squashes = isinstance(top, Activation) and top.function in ("softmax", "log_softmax", "sigmoid")
    if model.head is not None or not squashes or not isinstance(below, Dense):
        return model, params
    count, params = len(model.layers) - 2, dict(params)
    params["head"] = params.pop(f"layer_{count}")
    del params[f"layer_{count + 1}"]
    return dataclasses.replace(model, layers=model.layers[:count], head=below), params


def _as_model(layer: Layer) -> tuple[Any, Params]:
    if layer.connections:
        *inner, (connection, own) = layer.connections
        model, params = _as_model(layer._replace(connections=inner))
        return connection(model), {"layer": params, **own}
    cells, weights = zip(*layer.directions, strict=True)
    if len(cells) == 1:
        return cells[0], weights[0]
    both = Bidirectional(cells[0], None if cells[0] == cells[1] else cells[1], layer.merge)
    return both, dict(zip(("forward", "backward"), weights, strict=True))


def _reads(part: Part) -> list[int]:
    """The width of its inputs, according to each weight that shows it."""
    owners = [own.params for own in part.directions] if isinstance(part, Layer) else [part.params]
    return [width for params in owners for width in _widths(params)]


def _widths(params: Params) -> list[int]:
    names = ("input_kernel", "kernel", "table", "scale", *["bias"] * ("scale" in params))
    return [len(params[name]) for name in names if np.ndim(params.get(name, 0))]


def paired(layers: list[Layer], bidirectional: bool | None) -> list[Layer]:
    """Each two cells as one layer, for libraries whose names do not tell if they are."""
    cells = [layer.directions[0] for layer in layers if len(layer.directions) == 1]
    widths = [len(own.params["input_kernel"]) for own in cells]
    pairable = len(cells) == len(layers) and widths[::2] == widths[1::2]
    if bidirectional is None and cells and pairable:
        raise ValueError(
            f"{layers[0].name!r} and {layers[1].name!r} could be two directions of one layer; "
            "pass bidirectional=True or False"
        )
    if not bidirectional or not cells:
        return layers
    if len(cells) < len(layers) or len(cells) % 2:
        raise ValueError("bidirectional=True needs two cells for every layer")
    return [Layer(layers[i].name, cells[i : i + 2]) for i in range(0, len(cells), 2)]


def parts_in(
    model: Cell | Model, params: Params, library: str, expressible: Collection[str]
) -> list[Part]:
    """The inverse of `stacked`: any embedding, the layers, and any head."""
    model, params = as_stack(model, params, library)
    if model.learn_initial_state:
        raise ValueError(f"{library} cannot express learn_initial_state")
    if is_on(model.dropout) or any(isinstance(part, Regularized) for part in parts_of(model)):
        warnings.warn(f"dropout and the other regularisers do not carry to {library}", stacklevel=3)
    layers = {f"layer_{index}": layer for index, layer in enumerate(model.layers)}
    return [
        Plain(name, part, params[name])
        if type(part) in PLAIN
        else plain_layer(name, part, params[name], library, expressible)
        for name, part in {"embedding": model.embedding, **layers, "head": model.head}.items()
        if part is not None
    ]


def as_stack(
    model: Cell | Model, params: Params, library: str, feature_shape: Shape | None = None
) -> tuple[Stack, Params]:
    """With NumPy's arrays, and with a kernel in a head that is tied."""
    if not isinstance(model, Stack):
        model, params = Stack([model]), {"layer_0": params}
    for end in (model.embedding, model.head):
        if type(end) not in (*PLAIN, type(None)):
            raise ValueError(f"{library} cannot express {type(end).__name__}")
    if model.mask_value is not None and library != "Keras":
        raise ValueError(
            f"{library} cannot express mask_value; export dataclasses.replace(model, "
            "mask_value=None), and leave out the padding yourself"
        )
    shape = feature_shape_of(model, params, library) if feature_shape is None else feature_shape
    expected = jax.eval_shape(lambda: model.init(jax.random.key(0), shape))
    wanted, given = (
        {jax.tree_util.keystr(path): a.shape for path, a in jax.tree.leaves_with_path(tree)}
        for tree in (expected, params)
    )
    for name in sorted(wanted | given):
        if wanted.get(name) != given.get(name):
            guessed = library == "ONNX" and feature_shape is None
            raise ValueError(
                f"expected params{name} of shape {wanted.get(name)}; got {given.get(name)}"
                + f". If an input's shape is not {shape}, pass feature_shape" * guessed
            )
    params = jax.tree.map(lambda a: np.array(a, "c8" if np.iscomplexobj(a) else "f4"), params)
    if model.tied:
        params["head"]["kernel"] = model.tied_kernel(params["embedding"]["table"])
    return model, params


def feature_shape_of(model: Stack, params: Params, library: str) -> Shape:
    """That of the inputs, from the lowest weights."""
    for name, part in (("embedding", model.embedding), *enumerate(model.layers)):
        if part is None or isinstance(part, Activation):
            continue
        lowest: Any = params.get(name if isinstance(name, str) else f"layer_{name}", {})
        while inner := lowest.get("layer", lowest.get("forward")):
            lowest = inner
        if widths := _widths(lowest):
            return () if "table" in lowest else (widths[0],)
        break
    raise ValueError(f"{library} cannot express {type(part).__name__}, or these are not its params")


def plain_layer(
    name: str, layer: Cell | Model, params: Params, library: str, expressible: Collection[str]
) -> Layer:
    """Raises `ValueError` for a cell that `library` lacks, or a trait that is not `expressible`."""
    plain = any_layer(name, layer, params, library, expressible)
    if what := lacking(plain, expressible):
        raise refusal(library, what, name)
    return plain


def any_layer(
    name: str, layer: Cell | Model, params: Params, library: str, expressible: Collection[str]
) -> Layer:
    """As `plain_layer`, whatever its directions are."""

    def unwrapped(layer: Cell | Model) -> Cell | Model:
        while isinstance(layer, Regularized):
            if is_on(layer.zoneout) or is_on(layer.zoneout_c):  # It acts in evaluation too.
                raise refusal(library, "zoneout", name)
            layer = layer.layer
        return layer

    layer, merge = unwrapped(layer), "concatenate"
    parts = [(layer, params)]
    if isinstance(layer, Bidirectional):
        cells, merge = (layer.layer, layer.backward or layer.layer), layer.merge
        parts = list(
            zip(map(unwrapped, cells), (params["forward"], params["backward"]), strict=True)
        )
        if merge == "sum" and "merge=sum" not in expressible:
            raise refusal(library, "merge=sum", name)
    return Layer(name, [_standard(*part) for part in parts], merge)  # type: ignore[arg-type]


def lacking(layer: Layer, expressible: Collection[str]) -> str | None:
    """Its first cell that is not a common one, or trait that is not `expressible`."""
    for own in layer.directions:
        if type(own.cell) not in (RNN, GRU, LSTM, Peephole, LSTMP):
            return f"{type(own.cell).__name__} {getattr(own.cell, 'variant', '')}".strip()
        if traits := [trait for trait in own.traits if trait not in expressible]:
            return traits[0]
    return None


def refusal(library: str, what: str, name: str) -> ValueError:
    """That `library` has nothing for a part of the layer `name`."""
    return ValueError(f"{library} cannot express {what}, which {name} has")


def _standard(cell: Any, params: Params) -> Direction:
    """A common cell that computes the same, if there is one."""
    if type(cell) is IRNN:
        return Direction(RNN(cell.features, "relu"), params)
    if type(cell) is not Odyssey or cell.variant not in ("vanilla", "NP", "CIFG"):
        return Direction(cell, params)
    if cell.variant == "CIFG":  # 1 - σ(a) = σ(-a)
        inputs = {name: array[..., : cell.features] for name, array in params.items()}
        params = {
            name: np.concatenate([i, -i, params[name][..., cell.features :]], -1)
            for name, i in inputs.items()
        }
    return Direction((LSTM if cell.variant == "NP" else Peephole)(cell.features), params)
