"""The axes of a sweep: what varies, and over which values."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lstm_jax.cells.equations import parse
from lstm_jax.core.registry import suggestion
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.store.documents import Tree
from lstm_jax.run.store.objects import described

MAX_MEMBERS = 10_000
_MAX_LABEL = 60
_DRAWN = ("uniform", "log_uniform", "integer", "choice", "evolve")
_KINDS = ("range", *_DRAWN)


class Axis(NamedTuple):
    """The values of one key: all of a "grid", or else the bounds, choices or ancestors of draws."""

    kind: str
    values: list[Any]

    @property
    def drawn(self) -> bool:
        return self.kind != "grid"

    def draw(self, rng: np.random.Generator) -> Any:
        """One random value. Both bounds of whole numbers can come up."""
        if self.kind == "choice":
            return self.values[rng.integers(len(self.values))]
        low, high = self.values
        if self.kind == "integer":
            return int(rng.integers(low, high, endpoint=True))
        if self.kind == "uniform":
            return self.rounded(rng.uniform(low, high))
        return self.rounded(math.exp(rng.uniform(math.log(low), math.log(high))))

    def rounded(self, value: float) -> float:
        """Short enough to read and to type again, yet a thousandth of the range apart."""
        low, high = self.values
        digits = 4 + max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
        return float(min(max(float(f"{value:.{digits}g}"), low), high))


def written_axes(section: Any, prefix: str = "") -> Tree:
    """Each axis as it was written, by its dotted key, whether the keys were dotted or nested."""
    if not isinstance(section, Mapping):
        raise RunError(
            f"sweep: expected keys with their values, as in {{seed: [0, 1]}}; "
            f"got {reprlib.repr(section)}"
        )
    axes: Tree = {}
    for name, value in section.items():
        nested = isinstance(value, Mapping) and value and not any(map(_kind, value))
        found = written_axes(value, f"{prefix}{name}.") if nested else {f"{prefix}{name}": value}
        if repeated := axes.keys() & found.keys():
            raise RunError(f"sweep.{repeated.pop()} is given twice")
        axes |= found
    return axes


def read_axis(key: str, written: Any) -> Axis:
    """Checks one axis. Whether its values suit the key is for each member's config to say."""
    with blame(f"sweep.{key}"):
        if isinstance(written, list):
            return Axis("grid", _listed(written))
        if not isinstance(written, Mapping) or len(written) != 1 or not any(map(_kind, written)):
            raise ValueError(
                f"expected a list of values, or one of {', '.join(_KINDS)} as in "
                f"{{uniform: [0, 1]}}; got {reprlib.repr(written)}"
            )
        ((name, values),) = written.items()
        kind = _kind(name)
        if kind == "choice":
            return Axis(kind, _listed(values))
        if kind == "evolve":
            return Axis(kind, _listed([str(parse(str(text))) for text in _listed(values)]))
        if kind == "range":
            numbers = range(*_bounds([0, values] if _whole(values) else values, kind))
            return Axis("grid", _listed(list(numbers[: MAX_MEMBERS + 1])))
        return Axis(kind, _bounds(values, kind))


def axis_of_objects(key: str, written: Any) -> tuple[Axis, dict[str, Any]]:
    """Like `read_axis`, for values of any type. Those that JSON lacks go by a label."""
    objects: dict[str, Any] = {}

    def labelled(values: Any) -> Any:
        if not isinstance(values, list | tuple | range) and not np.ndim(values):
            return values
        values = [_python(value) for value in values[: MAX_MEMBERS + 1]]
        # As in [0, 0.1], where the zero would otherwise be compiled apart.
        if any(isinstance(value, float) for value in values):
            values = [float(value) if _whole(value) else value for value in values]
        taken = {value for value in values if isinstance(value, str)}
        for index, value in enumerate(values):
            finite = isinstance(value, float) and math.isfinite(value)
            if not (finite or isinstance(value, str | int | None)):
                label = getattr(value, "__name__", "") or described(value, True)[:_MAX_LABEL]
                values[index] = label = f"{label} #{index}" if label in taken else label
                objects[label] = value
                taken.add(label)
        return values

    if isinstance(written, Mapping):
        return read_axis(key, {kind: labelled(own) for kind, own in written.items()}), objects
    return read_axis(key, labelled(written)), objects


def misspelt_kind(key: str) -> str:
    """Advice for a key that the config lacks, if it ends in something like a kind of axis."""
    advice = suggestion(key.rpartition(".")[2], _KINDS)
    return f" (as a kind of axis, {advice})" if advice.startswith("did") else ""


def _python(value: Any) -> Any:
    return value.item() if getattr(value, "shape", None) == () else value


def _kind(name: Any) -> str:
    spelt = str(name).lower().replace("-", "").replace("_", "")
    return next((kind for kind in _KINDS if kind.replace("_", "") == spelt), "")


def _listed(values: Any) -> list[Any]:
    if not isinstance(values, list):
        raise ValueError(f"expected a list of values; got {reprlib.repr(values)}")
    if len(values) > MAX_MEMBERS:
        raise ValueError(f"more values than the limit of {MAX_MEMBERS:,} members")
    if not values:
        raise ValueError("the axis is empty")
    # A repeated seed would count as a second, agreeing one.
    if len({repr(float(v) if _whole(v) else v) for v in values}) < len(values):
        raise ValueError(f"a value repeats in {reprlib.repr(values)}")
    return values


def _bounds(values: Any, kind: str) -> list[Any]:
    whole = kind in ("range", "integer")
    if not (
        isinstance(values, list)
        and len(values) == 2
        and all(_whole(v) or (isinstance(v, float) and not whole) for v in values)
        and -1e30 < values[0] < values[1] < (2**31 if whole else 1e30)
    ):
        numbers = "whole numbers" if whole else "numbers"
        raise ValueError(f"{kind} takes two {numbers}, the lower first; got {reprlib.repr(values)}")
    if kind == "log_uniform" and values[0] <= 0:
        raise ValueError(f"log_uniform takes positive bounds; got {values}")
    return list(values)


def _whole(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and abs(value) < 2**63
