"""The cells of a comparison's table: a chosen setting's test scores, and what they show."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from scipy import special  # type: ignore[import-untyped]

from lstm_jax.run.comparison.entries import Entry, Kind
from lstm_jax.run.store.documents import Tree

LEVEL = 0.95
Mark = Literal["best", "tied", ""]


class Column(NamedTuple):
    """Scores of one kind.

    Attributes:
        values: Of the keys that make the columns, and of any that had to part this from another.
        metric: The test score that is reported, which is `kind.metric` unless another was asked.
        baseline: The trivial predictor's.
    """

    label: str
    values: Tree
    kind: Kind
    metric: str
    maximize: bool
    baseline: float | None


@dataclasses.dataclass(frozen=True, eq=False)
class Score:
    """One row of one column.

    Attributes:
        row: Its label.
        values: Of the keys that make the rows.
        entries: The seeds of the setting that validation chose, those that diverged too.
        chosen: That setting's value of each key that differed among those `tried`.
        tried: The seeds of every setting, the chosen first.
    """

    row: str
    values: Tree
    column: Column
    entries: Sequence[Entry]
    chosen: Tree
    tried: Sequence[Sequence[Entry]]
    mark: Mark = ""

    @property
    def tests(self) -> list[float]:
        """The test score of each seed that has one."""
        scores = (entry.result["metrics"].get(self.column.metric) for entry in self.entries)
        return [score for score in scores if score is not None]

    @property
    def mean(self) -> float | None:
        return statistics.mean(self.tests) if self.tests else None

    @property
    def margin(self) -> float | None:
        return margin(self.tests)

    @property
    def diverged(self) -> int:
        return sum(entry.diverged for entry in self.entries)

    def typical(self, key: str) -> Any:
        """The median over the seeds of a number in their results, if they have it."""
        known = [own for entry in self.entries if isinstance(own := entry.result.get(key), _NUMBER)]
        return statistics.median_low(known) if known else None


_NUMBER = (int, float)


def margin(scores: Sequence[float]) -> float | None:
    """Half the width of Student's 95% interval for their mean. One score has none."""
    if len(scores) < 2:
        return None
    return float(special.stdtrit(len(scores) - 1, (1 + LEVEL) / 2)) * _error(scores)


def welch(one: Sequence[float], other: Sequence[float]) -> float:
    """The two-sided p-value that their means are equal. With a single score, nothing is known."""
    if min(len(one), len(other)) < 2:
        return 1.0
    gap = abs(statistics.mean(one) - statistics.mean(other))
    if not (error := math.hypot(_error(one), _error(other))):
        return float(not gap)
    freedom = 1 / sum((_error(own) / error) ** 4 / (len(own) - 1) for own in (one, other))
    return float(2 * special.stdtr(freedom, -gap / error))


def marked(scores: Sequence[Score]) -> list[Score]:
    """Those of one column, with the best mean, and those that Welch and Holm cannot tell from it.

    The mean of the seeds that survived flatters, so only those that diverged least are marked.
    """
    shares = {own: own.diverged / len(own.entries) for own in scores if own.tests}
    rivals = [own for own, share in shares.items() if share == min(shares.values())]
    if not rivals:
        return list(scores)
    best = (max if rivals[0].column.maximize else min)(rivals, key=lambda own: own.mean or 0)
    marks: dict[Score, Mark] = {own: "best" if own.mean == best.mean else "tied" for own in rivals}
    chances = {own: welch(own.tests, best.tests) for own in rivals if own is not best}
    for told, own in enumerate(sorted(chances, key=chances.__getitem__)):
        if chances[own] > (1 - LEVEL) / (len(chances) - told):
            break
        marks[own] = ""
    return [dataclasses.replace(own, mark=marks.get(own, "")) for own in scores]


def _error(scores: Sequence[float]) -> float:
    return statistics.stdev(scores) / math.sqrt(len(scores))
