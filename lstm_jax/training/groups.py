"""Groups of weights with a learning rate and a decay of their own."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import jax
import optax  # type: ignore[import-untyped]
from annotated_types import Ge

from lstm_jax.core.naming import by_name
from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Params
from lstm_jax.models.buffers import learned
from lstm_jax.training.start import chosen

DYNAMICS = "dynamics"
"""At any depth of the parameters, the key of those that want a lower rate and no decay."""

Rule = Callable[[Any, Any], optax.GradientTransformation]
"""From a factor on the learning rate, and a weight decay or None for the usual one."""


class Group(Settings):
    """Where groups overlap, their factors multiply, and the narrowest name decides the decay.

    Attributes:
        weights: The weights, or the parts of the model, named as in `train.frozen`.
        rate_factor: Multiplies their learning rate, at every point of the schedule.
        weight_decay: Theirs, in place of the optimiser's.
    """

    weights: str | tuple[str, ...]
    rate_factor: Annotated[float, Ge(0)] = 1.0
    weight_decay: Annotated[float, Ge(0)] | None = None

    def validate(self) -> None:
        if not self.names:
            raise ValueError("weights must name at least one")

    @property
    def names(self) -> tuple[str, ...]:
        """`weights`, as a tuple."""
        return (self.weights,) if isinstance(self.weights, str) else self.weights


def check_groups(groups: Mapping[str, Group], params: Params) -> None:
    """Raises `ValueError` for a name that matches no weight, or that is given two decays."""
    decided: dict[str, str] = {}
    for label, group in groups.items():
        chosen(by_name(learned(params)), group.names, f"optimizer.groups.{label}.weights")
        for name in group.names if group.weight_decay is not None else ():
            if (other := decided.setdefault(name, label)) != label:
                raise ValueError(
                    f"optimizer.groups: {other} and {label} both set the weight_decay of {name}"
                )


def by_group(
    rule: Rule, groups: Mapping[str, Group], dynamics_factor: Any, params: Any
) -> optax.GradientTransformation | None:
    """A `rule` for each set of weights that are treated alike, or None if none is in a group."""
    treatments: dict[str, tuple[Any, Any]] = {}

    def label(name: str) -> str:
        # Each group that holds the weight, after the depth of its narrowest name that does.
        held: list[tuple[int, str, Any, Any]] = []
        if DYNAMICS in (keys := name.split(".")):
            held.append((keys.index(DYNAMICS), "", dynamics_factor, 0.0))
        for index, (_, group) in enumerate(sorted(groups.items())):
            if own := [start for start in group.names if f"{name}.".startswith(f"{start}.")]:
                depth = max(start.count(".") for start in own)
                held.append((depth, str(index), group.rate_factor, group.weight_decay))
        held.sort(key=lambda each: each[:2])
        decays = [decay for *_, decay in held if decay is not None]
        found = "_".join(["group", *(each[1] or DYNAMICS for each in held)])
        treatments[found] = math.prod(each[2] for each in held), decays[-1] if decays else None
        return found

    def labelled(tree: Any) -> Any:
        if type(tree) is tuple:  # A method's own weights, beside a model's.
            return tuple(map(labelled, tree))
        return jax.tree.unflatten(jax.tree.structure(tree), map(label, by_name(tree)))

    labels = labelled(params)
    if treatments.keys() <= {"group"}:
        return None
    return optax.partition({name: rule(*own) for name, own in treatments.items()}, labels)
