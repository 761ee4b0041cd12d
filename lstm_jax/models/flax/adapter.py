"""What `Flax` needs of either kind of module."""

import abc
import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Params

LENGTHS = ("lengths", "seq_lengths")


class Ran(NamedTuple):
    """The outcome of a call. `buffers` are the new values of those in the params."""

    outputs: Any
    buffers: Params
    penalties: list[Array]


class Adapter(Settings, abc.ABC):
    """A module as pure functions. Of the `offered` arguments, it is given those that it names."""

    @property
    @abc.abstractmethod
    def kind(self) -> Any:
        """The module's class."""

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray, xs: Array, offered: dict[str, Any]) -> Params:
        """What is learned under "params", and the rest of the state under "buffers"."""

    @abc.abstractmethod
    def run(
        self, params: Params, xs: Array, offered: dict[str, Any], training: bool, key: PRNGKeyArray
    ) -> Ran:
        """Calls the module."""

    @abc.abstractmethod
    def trained(self, params: Params) -> Any:
        """See `Flax.trained`."""

    def takes(self, names: Collection[str]) -> bool:
        """Whether the module's call has any of these parameters."""
        return any(name in names for name in _parameters(self.kind.__call__))

    def arguments(self, offered: dict[str, Any], training: bool) -> dict[str, Any]:
        """Those for the module's call, after the inputs."""
        offered, parameters = offered | modes(training), _parameters(self.kind.__call__)
        for name, parameter in parameters.items():
            if name not in offered and parameter.default is parameter.empty:
                raise ValueError(
                    f"{self.kind.__name__}.__call__ needs {name}, and is given only its inputs, "
                    f"{', '.join(offered)}; wrap it in a module that supplies the rest"
                )
        return {name: offered[name] for name in parameters if name in offered}


class Static:
    """A value for `jax.jit` to compare, even if it holds lists or arrays, which have no hash."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __eq__(self, other: object) -> bool:
        try:
            return isinstance(other, Static) and bool([self.value] == [other.value])
        except (TypeError, ValueError):  # It holds arrays, or tracers.
            return False

    def __repr__(self) -> str:
        return f"<{getattr(self.value, 'kind', type(self.value)).__name__}>"


def modes(training: bool) -> dict[str, bool]:
    """The usual spellings of the flag."""
    return {"training": training, "train": training, "deterministic": not training}


def _parameters(call: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The named ones, after the module and the inputs."""
    after = list(inspect.signature(call).parameters.values())[2:]
    return {p.name: p for p in after if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
