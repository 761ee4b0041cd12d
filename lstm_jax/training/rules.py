"""optax's optimisers by name, and their arguments as a config gives them."""

import functools
import inspect
import typing
from collections.abc import Callable, Iterable
from typing import Any, Literal, Self

import jax
import optax  # type: ignore[import-untyped]

from lstm_jax.core.registry import suggestion
from lstm_jax.core.validation import checked, is_array

Factory = Callable[..., optax.GradientTransformation]

_RATES = ("learning_rate", "max_learning_rate")
# These take a learning rate too, but are parts of an optimiser, or need per-example gradients.
_NOT_OPTIMIZERS = ("_", "scale_by_", "dpsgd")
_Dtype = Literal["float32", "bfloat16", "float16"]


@functools.cache
def factories() -> dict[str, Factory]:
    """The functions of `optax` and `optax.contrib` that make an optimiser from a learning rate."""
    return {
        name: function
        for module in (optax.contrib, optax)
        for name, function in vars(module).items()
        if inspect.isfunction(function) and not name.startswith(_NOT_OPTIMIZERS)
        if _needs_only_a_rate(function)
    }


def _needs_only_a_rate(function: Factory) -> bool:
    arguments = list(inspect.signature(function).parameters.values())
    optional = all(own.default is not own.empty for own in arguments[1:])
    return bool(arguments) and arguments[0].name in _RATES and optional


@functools.cache
def parameters(name: str) -> dict[str, inspect.Parameter]:
    """Those of that optimiser, after its learning rate."""
    return dict(list(inspect.signature(factories()[name]).parameters.items())[1:])


def checked_argument(rule: str, name: str, value: Any, others: Iterable[str]) -> Any:
    """`value` as optax wants it. A misspelt `name` may have been meant for one of the `others`."""
    if name not in (own := parameters(rule)):
        advice = suggestion(str(name), {*own, *others})
        raise ValueError(f"{rule} has no argument {str(name)[:80]!r}; {advice}")
    if (kind := _kind(own[name])) is None:
        raise ValueError(
            f"{name} of {rule} is a Python object, which a config cannot hold; give lj.fit the "
            "optimiser itself"
        )
    return checked(name, value, kind, written=True)


def _kind(parameter: inspect.Parameter) -> Any:
    """optax annotates counts and rates alike as arrays, so a default says more."""
    name, default, annotation = parameter.name, parameter.default, parameter.annotation
    kinds = typing.get_args(annotation) or (annotation,)
    if "dtype" in name:
        return _Dtype | None
    if typing.get_origin(annotation) is Literal:
        return annotation
    if name in ("key", "seed"):
        return int | None
    if type(default) is tuple:
        return tuple[*map(type, default)]  # type: ignore[misc]
    if type(default) in (bool, int, float, str):
        return type(default) | None if type(None) in kinds else type(default)
    return float | None if default is None and float in kinds else None


@jax.tree_util.register_pytree_node_class
class Arguments(dict[str, Any]):
    """Keyword arguments. As in `Settings`, the floats are leaves and all else is static."""

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._leaves = tuple(sorted(name for name in self if _is_float(self[name])))

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def tree_flatten(self) -> tuple[list[Any], Any]:
        static = tuple(sorted(item for item in self.items() if item[0] not in self._leaves))
        return [self[name] for name in self._leaves], (self._leaves, static)

    @classmethod
    def tree_unflatten(cls, structure: Any, leaves: Any) -> Self:
        names, static = structure
        arguments = cls([*static, *zip(names, leaves, strict=True)])
        arguments._leaves = names
        return arguments


def _is_float(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_float, value))
    return isinstance(value, float) or is_array(value)
