"""Best values that lie on the edge of what was tried, and the values to try beyond them."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lstm_jax.run.store.documents import Tree

_NAMES_NOT_AMOUNTS = ("seed", "fold")
_STEPS_BEYOND = 2


class Edge(NamedTuple):
    """A key whose best value is the lowest or the highest that was tried.

    Attributes:
        beyond: The values that would continue the axis, the nearest first.
    """

    key: str
    value: float
    beyond: list[float]

    @property
    def side(self) -> str:
        return "highest" if self.beyond[0] > self.value else "lowest"

    def __str__(self) -> str:
        return f"{self.key}={self.value:g} is the {self.side} tried"


def edges(
    tried: Sequence[tuple[Tree, Any]], allowed: Callable[[Tree], bool] = lambda _: True
) -> list[Edge]:
    """Those of the best setting. A natural bound is no edge, nor is a tie with an inner value.

    Args:
        tried: Each setting by dotted key, with its standing over its seeds. Lower is better.
        allowed: Whether a setting could be trained.
    """
    lowest = min(standing for _, standing in tried)
    best, *tied = (setting for setting, standing in tried if standing == lowest)
    found = []
    for key, value in best.items():
        if not _is_number(value) or key.endswith(_NAMES_NOT_AMOUNTS) or _differ(tied, key, value):
            continue
        values = sorted({own[key] for own, _ in tried if _is_number(own.get(key))})
        if len(values) > 1 and value in (values[0], values[-1]):
            for beyond in _continuations(values if value == values[-1] else values[::-1]):
                if beyond := [own for own in beyond if allowed(best | {key: own})]:
                    found.append(Edge(key, value, beyond))
                    break
    return found


def _continuations(values: Sequence[float]) -> Iterator[list[float]]:
    """Ways to go on from the last value: as the axis runs, or else towards a bound of 0 or 1."""
    *_, inner, last = values
    steps = range(1, _STEPS_BEYOND + 1)
    if _is_geometric(values):
        yield _tidied([last * (last / inner) ** n for n in steps], values, coarsely=True)
    else:
        yield _tidied([last + (last - inner) * n for n in steps], values)
    if 0 < last < inner:
        yield _tidied([last / 2**n for n in steps], values)
    if inner < last < 1:
        yield _tidied([1 - (1 - last) * ((1 - last) / (1 - inner)) ** n for n in steps], values)


def _is_geometric(values: Sequence[float]) -> bool:
    if min(values[-2:]) <= 0:
        return False
    if len(values) > 2:
        first, inner, last = values[-3:]
        if math.isclose(last - inner, inner - first):
            return False
        if math.isclose(first * last, inner**2, rel_tol=0.02):
            return True
    return max(values[-2:]) >= 2 * min(values[-2:])


def _tidied(beyond: list[float], values: Sequence[float], coarsely: bool = False) -> list[float]:
    """Rounded as the `values` are. An axis that never reached zero stays on its side of it."""
    last, direction = values[-1], values[-1] - values[-2]
    if all(isinstance(value, int) for value in values):
        beyond = [round(value) for value in beyond]
    else:
        exact = (n for n in itertools.count(1) if all(float(f"{v:.{n}g}") == v for v in values))
        digits = next(exact) if coarsely else 6  # So that 0.003 and 0.01 go on with 0.03 and 0.1.
        beyond = [float(f"{value:.{digits}g}") for value in beyond]
    floor = 1e-9 * abs(last) if min(values) >= 0 else -math.inf
    return [v for v in dict.fromkeys(beyond) if (v - last) * direction > 0 and v > floor]


def _differ(settings: Sequence[Mapping[str, Any]], key: str, value: float) -> bool:
    return any(setting.get(key) != value for setting in settings)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)
