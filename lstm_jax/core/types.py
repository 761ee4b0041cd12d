"""Names for the values that cross every layer."""

from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from annotated_types import Ge, Gt, Lt
from jaxtyping import Array, Bool, Float, Int

Shape = tuple[int, ...]
Params = dict[str, Any]
State = Any
"""Any pytree of arrays, each with the batch axes first."""

Outputs = Literal["all", "last"]
Backend = Literal["auto", "scan", "native", "parallel", "hoisted", "cudnn"]

# A setting annotated with one of these is checked when its owner is built.
Count = Annotated[int, Gt(0)]
Rate = Annotated[float, Ge(0), Lt(1)]
Horizon = Annotated[float, Gt(2)]

_Setting = TypeVar("_Setting")
Free = Annotated[_Setting, "free"]
"""Marks a setting that fine-tuning may change, since trained weights mean the same whatever it is:
`forget_bias: Free[float]`."""


class Flags(NamedTuple):
    """What interrupts the sequence that `Cell.parallel` is given. None stands for no flags."""

    mask: Bool[Array, " time"] | None
    """The valid steps. Any other must keep the state."""
    reset: Bool[Array, " time"] | None
    """The steps, all of them valid, that start from `initial`."""
    initial: State
    """None without `reset`."""


class Hypotheses(NamedTuple):
    """What a decoder found for each row. A beam adds an axis after the batch's, best first."""

    tokens: Int[Array, "*batch time"]
    """Zero beyond `lengths`."""
    lengths: Int[Array, " *batch"]
    scores: Float[Array, " *batch"]
    """Log-probabilities, or minus infinity where a beam is wider than the hypotheses are many."""
