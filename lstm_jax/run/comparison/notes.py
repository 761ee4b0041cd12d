"""What a reader of a comparison must know, and its numbers do not show."""

import collections
import json
import math
from collections.abc import Callable, Hashable, Iterator, Sequence

from lstm_jax.run.comparison.entries import Entry, kind_of
from lstm_jax.run.comparison.scores import Score
from lstm_jax.run.show.summary import split_name

_NAMED = 5
_ROUNDING = 1e-3
_UNEQUAL_SIZES = 1.25


def notes_on(scores: Sequence[Score], entries: Sequence[Entry]) -> list[str]:
    """A sentence for each doubt, with the scores that it applies to, out of all `entries`."""
    notes = []
    for doubt, applies in _DOUBTS.items():
        if found := list(filter(applies, scores)):
            notes.append(doubt if len(found) == len(scores) else f"{doubt}: {named(found, scores)}")
    return [*notes, *_unequal_sizes(scores), *_unequal_repeats(scores, entries)]


def named(found: Sequence[Score], scores: Sequence[Score]) -> str:
    """Some of the `scores`, as in `lstm and gru on text; all on copy`."""
    every = collections.Counter(score.column.label for score in scores)
    rows = collections.defaultdict(list)
    for score in found:
        rows[score.column.label].append(score.row)
    names = [
        ("all" if 1 < len(own) == every[label] else _some(own, " and "))
        + f" on {label}" * (len(every) > 1)
        for label, own in rows.items()
    ]
    return _some(names, "; ")


def _some(names: Sequence[str], gap: str) -> str:
    return gap.join([*names[:_NAMED], *[f"{len(names) - _NAMED} more"] * (len(names) > _NAMED)])


def _unequal_sizes(scores: Sequence[Score]) -> Iterator[str]:
    for label in dict.fromkeys(score.column.label for score in scores):
        counts = [own.typical("parameters") for own in scores if own.column.label == label]
        known = list(filter(None, counts))
        if known and max(known) > _UNEQUAL_SIZES * min(known):
            yield f"on {label}, the models have from {min(known):,} to {max(known):,} parameters"


def _unequal_repeats(scores: Sequence[Score], entries: Sequence[Entry]) -> Iterator[str]:
    """As when a cell's code has changed under the same name."""

    def identity(entry: Entry) -> Hashable:
        return kind_of(entry), json.dumps(entry.choices, sort_keys=True), entry.seed

    counted = {entry for score in scores for seeds in score.tried for entry in seeds}
    if not (repeats := [entry for entry in entries if entry not in counted and not entry.dropped]):
        return
    firsts = {identity(entry): entry for entry in counted}
    pairs = [(own, firsts.get(identity(own), own)) for own in repeats]
    if unequal := [
        (own, first)
        for own, first in pairs
        if not math.isclose(own.validation or 0, first.validation or 0, rel_tol=_ROUNDING)
    ]:
        (own, first), more = unequal[0], f", as are {len(unequal) - 1} more" * (len(unequal) > 1)
        yield f"{own.name} is left out{more}: it repeats {first.name}, but with another score"


def _is_trivial(score: Score) -> bool:
    mean, baseline = score.mean, score.column.baseline
    if score.mark != "best" or mean is None or baseline is None:
        return False
    return mean <= baseline if score.column.maximize else mean >= baseline


def _was_seen(score: Score) -> bool:
    return any(split_name(entry.result.get("repeated", 0)) != "test" for entry in score.entries)


_DOUBTS: dict[str, Callable[[Score], bool]] = {
    "one seed gives no interval, and cannot be told from another": lambda s: len(s.tests) == 1,
    "the mean is of the seeds that did not diverge": lambda s: bool(s.diverged and s.tests),
    "settings that diverged were passed over": lambda s: (
        bool(s.tests) and any(entry.diverged for seeds in s.tried[1:] for entry in seeds)
    ),
    "halving stopped the chosen setting early": lambda s: any(own.dropped for own in s.entries),
    "the settings tried have unequal numbers of seeds": lambda s: len(set(map(len, s.tried))) > 1,
    "the test rows repeat training rows": _was_seen,
    "the best does not beat the baseline": _is_trivial,
}
