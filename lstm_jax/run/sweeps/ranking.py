"""Ordering the members of a sweep by validation, and summarising each setting over its seeds."""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from lstm_jax.run.sweeps.folder import Outcome
from lstm_jax.run.sweeps.members import SEED, setting_of

Line = dict[str, Any]
"""A row of a table. None is an empty cell."""
COLUMNS = frozenset(
    ("member", "status", "steps", "validation", "solved_at", "parameters", "repeated")
) | {"seeds", "diverged", "dropped", "solved"}
"""Those that stand beside the axes."""
_SINCE_FORMAT_2 = ("repeated", "parameters")


def sound(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """Those that did not diverge."""
    return [outcome for outcome in outcomes if outcome["result"]["status"] != "diverged"]


def validation(outcome: Outcome) -> float:
    """The best validation score, of a member that did not diverge."""
    return outcome["result"]["selection"]["score"]


def rule(outcome: Outcome) -> tuple[str, int]:
    """The name of the score that selects, and the sign that makes lower better."""
    extreme, _, metric = outcome["result"]["selection"]["rule"].split(" ", 2)
    return metric, -1 if extreme == "highest" else 1


def standing(scores: Sequence[float | None], sign: int) -> tuple[float, float]:
    """Orders sets of scores: by the share that is None, having diverged, then by the mean."""
    known = [score for score in scores if score is not None]
    return 1 - len(known) / len(scores), sign * statistics.fmean(known or [0])


def badness(outcomes: Sequence[Outcome]) -> tuple[float, str, float]:
    """Orders sets of members by their `standing`, keeping scores of different kinds apart."""
    metric, sign = rule(outcomes[0])
    diverged, mean = standing(list(map(_score, outcomes)), sign)
    return diverged, metric, mean


def ranked(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """Best first, and diverged last."""
    return sorted(outcomes, key=lambda outcome: (badness([outcome]), outcome["member"]))


def ranked_settings(outcomes: Iterable[Outcome]) -> list[list[Outcome]]:
    """The seeds of each setting, the best setting first."""
    settings: dict[str, list[Outcome]] = {}
    for outcome in sorted(outcomes, key=lambda outcome: outcome["member"]):
        settings.setdefault(setting_of(outcome["swept"]), []).append(outcome)
    return sorted(settings.values(), key=badness)


def member_line(outcome: Outcome) -> Line:
    """A row of `results.csv`."""
    result = outcome["result"]
    return {
        "member": outcome["member"],
        **outcome["swept"],
        "status": result["status"],
        "steps": result["steps"],
        "validation": _score(outcome),
        "solved_at": result["solved_at"],
        **{f"test_{name}": score for name, score in result["metrics"].items()},
        # A table of format 1 is written again with the columns that it had.
        **{key: result[key] for key in _SINCE_FORMAT_2 if key in result and result["format"] > 1},
    }


def setting_line(seeds: Sequence[Outcome]) -> Line:
    """A row of `summary.csv`. A seed that diverged counts as unsolved, and is in no mean."""
    results = [outcome["result"] for outcome in sound(seeds)]
    solved = [result["solved_at"] for result in results if result["solved_at"]]
    line = {
        **{key: value for key, value in seeds[0]["swept"].items() if key != SEED},
        "seeds": len(seeds),
        "diverged": len(seeds) - len(results),
        "dropped": sum(result["status"] == "dropped" for result in results),
        "solved": len(solved) / len(seeds),
        "solved_at_median": statistics.median(solved) if solved else None,
        **_spread("validation", list(map(validation, sound(seeds)))),
    }
    for name in results[0]["metrics"] if results else ():
        line |= _spread(f"test_{name}", [result["metrics"][name] for result in results])
    if repeated := max((result.get("repeated", 0) for result in results), default=0):
        line["repeated"] = repeated
    return line


def _score(outcome: Outcome) -> float | None:
    return validation(outcome) if sound([outcome]) else None


def _spread(name: str, scores: Sequence[float]) -> Line:
    return {
        f"{name}_mean": statistics.fmean(scores) if scores else None,
        f"{name}_std": statistics.stdev(scores) if len(scores) > 1 else None,
    }
