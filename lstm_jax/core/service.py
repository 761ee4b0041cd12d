"""What an exported model takes, and what it does around its network."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Values = dict[str, Any]
FlatNet = Callable[[Any, list[Any] | None, Any], tuple[list[Any], Any]]
"""From inputs, the leaves of a state or None, and lengths or None, to such leaves and outputs."""


class Input(NamedTuple):
    """The sizes "batch" and "time" are free."""

    shape: tuple[int | str, ...]
    dtype: str


class Service(NamedTuple):
    """`run` keeps to the Python array API standard, so one definition serves JAX and ONNX.

    Attributes:
        run: From that API's namespace, the network and the inputs, to the outputs.
        legend: The names along an axis, or of the numbers in an input.
    """

    inputs: dict[str, Input]
    run: Callable[[Any, FlatNet, Values], Values]
    legend: Mapping[str, Any] = {}
