"""An NNX module as pure functions."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Params, Shape
from lstm_jax.models.buffers import BUFFERS
from lstm_jax.models.flax.adapter import Adapter, Ran, Static

Role = Literal["params", "buffers", "key", "count", "loss", "sown"]


class _Slot(NamedTuple):
    """An array of the module's state. Only params and buffers last from call to call."""

    role: Role
    path: tuple[str, ...]
    shape: Shape
    dtype: Any


@dataclasses.dataclass(frozen=True)
class _Layout:
    """All of a module but its arrays. A run folder knows it by the fields that are shown."""

    kind: type
    settings: dict[str, Any] = dataclasses.field(compare=False)
    graph: Any = dataclasses.field(repr=False)
    structure: Any = dataclasses.field(repr=False)
    slots: tuple[_Slot, ...]


class NNX(Adapter):
    """Every call is of a new module, so that the user's is never changed.

    Attributes:
        given: The params of an instance.
        build: Or else the function that draws one.
    """

    layout: Any
    given: dict[str, Any] = dataclasses.field(repr=False)
    build: Any = None

    @classmethod
    def of(cls, module: Any) -> "NNX":
        if isinstance(module, nnx.Module):
            layout, params = _taken_apart(module)
            return cls(Static(layout), params)
        found = []
        jax.eval_shape(lambda: found.append(_taken_apart(_drawn(module, jax.random.key(0)))[0]))
        return cls(Static(found[0]), {}, module)

    @property
    def kind(self) -> Any:
        return self.layout.value.kind

    def init(self, key: PRNGKeyArray, xs: Array, offered: dict[str, Any]) -> Params:
        if self.build is None:
            return jax.tree.map(jnp.array, self.given)
        return _taken_apart(_drawn(self.build, key))[1]

    def run(
        self, params: Params, xs: Array, offered: dict[str, Any], training: bool, key: PRNGKeyArray
    ) -> Ran:
        own_key, call_key = jax.random.split(key)
        module = self._assembled(params, training, own_key)
        ys = module(xs, **self.arguments(offered | {"rngs": nnx.Rngs(call_key)}, training))
        arrays = _arrays(nnx.state(module))
        after = {slot.path: array for slot, array in arrays if slot.role == BUFFERS}
        buffers = {path: after[path] for path in flatten_dict(params.get(BUFFERS, {}))}
        return Ran(ys, unflatten_dict(buffers), [a for slot, a in arrays if slot.role == "loss"])

    def trained(self, params: Params) -> nnx.Module:
        return self._assembled(jax.tree.map(jnp.asarray, params), False, jax.random.key(0))

    def _assembled(self, params: Params, training: bool, key: PRNGKeyArray) -> Any:
        layout, lasting = self.layout.value, flatten_dict(params)

        def array(index: int, slot: _Slot) -> Array:
            if slot.role == "key":
                return jax.random.split(jax.random.fold_in(key, index), slot.shape)
            if slot.role not in ("params", BUFFERS):
                return jnp.zeros(slot.shape, slot.dtype)
            found = lasting.get((slot.role, *slot.path))
            if found is None or found.shape != slot.shape:
                name = ".".join((slot.role, *slot.path))
                raise ValueError(f"expected params with {name} of shape {slot.shape}")
            return found

        arrays = [array(*numbered) for numbered in enumerate(layout.slots)]
        module = nnx.merge(layout.graph, jax.tree.unflatten(layout.structure, arrays))
        module.train() if training else module.eval()
        return module


def _drawn(build: Callable[..., Any], key: PRNGKeyArray) -> nnx.Module:
    signature, rngs = inspect.signature(build), nnx.Rngs(key)
    try:
        given = (
            signature.bind(rngs=rngs) if "rngs" in signature.parameters else signature.bind(rngs)
        )
    except TypeError as error:
        raise ValueError(f"a function given to Flax must take only rngs: {error}") from error
    if not isinstance(module := build(*given.args, **given.kwargs), nnx.Module):
        raise ValueError(f"a function given to Flax must return an NNX module; got {module!r}")
    return module


def _taken_apart(module: nnx.Module) -> tuple[_Layout, Params]:
    graph, state = nnx.split(module)

    def emptied(path: Any, node: Any) -> Any:
        """Of what earlier calls sowed."""
        sown = _role(_names(path), node) in ("loss", "sown") and isinstance(node, nnx.Variable)
        return node.replace(()) if sown and isinstance(node.get_value(), tuple) else node

    state = jax.tree.map_with_path(emptied, state, is_leaf=_is_variable)
    arrays = _arrays(state)
    lasting = {(s.role, *s.path): array for s, array in arrays if s.role in ("params", BUFFERS)}
    slots = tuple(slot for slot, _ in arrays)
    layout = _Layout(type(module), _settings(module), graph, jax.tree.structure(state), slots)
    return layout, unflatten_dict(lasting)


def _settings(module: nnx.Module) -> dict[str, Any]:
    """Its plain attributes and those of its parts, but for what `train` and `eval` switch."""
    return {
        ".".join(map(str, (*path, name))): value
        for path, part in nnx.iter_graph(module)
        if isinstance(part, nnx.Module)
        for name, value in vars(part).items()
        if not name.startswith(("_", "deterministic", "use_running_average", "training"))
        and (callable(value) or isinstance(value, str | int | float | Settings))
        and not isinstance(value, nnx.Module | nnx.Rngs | nnx.RngStream | nnx.Variable)
    }


def _arrays(state: nnx.State) -> list[tuple[_Slot, Array]]:
    """In the order of the state's leaves."""
    found = []
    for outer, node in jax.tree.leaves_with_path(state, is_leaf=_is_variable):
        role = _role(path := _names(outer), node)
        value = node.get_value() if _is_variable(node) else node
        for inner, leaf in jax.tree.leaves_with_path(value):
            array = leaf if role == "key" else jnp.asarray(leaf, jnp.result_type(leaf))
            found.append((_Slot(role, path + _names(inner), array.shape, array.dtype), array))
    return found


def _role(path: tuple[str, ...], node: Any) -> Role:
    if isinstance(node, nnx.Param):
        return "params"
    if isinstance(node, nnx.RngState):
        return "key" if isinstance(node, nnx.RngKey) else "count"
    kinds = (kind.__name__.lower() for kind in type(node).__mro__)
    if path[-1] == "losses" or any(kind.endswith(("loss", "losses")) for kind in kinds):
        return "loss"
    return "sown" if isinstance(node, nnx.Intermediate | nnx.Perturbation) else "buffers"


def _names(path: Any) -> tuple[str, ...]:
    return tuple(jax.tree_util.keystr((key,), simple=True) for key in path)


def _is_variable(node: Any) -> bool:
    return isinstance(node, nnx.Variable)
