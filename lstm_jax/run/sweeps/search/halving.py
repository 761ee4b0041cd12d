"""Successive halving (Jamieson and Talwalkar 2016): at each rung, only the best settings go on."""

import math
from collections.abc import Collection, Mapping, Sequence

from lstm_jax.run.engine.job import Plan
from lstm_jax.run.errors import RunError
from lstm_jax.run.sweeps.members import Member, setting_of
from lstm_jax.run.sweeps.ranking import standing


def rungs(members: Sequence[Member], factor: int | None) -> list[int]:
    """By what each rung divides the run's length. Each leaves a validation, and a setting."""
    settings = len({setting_of(member.swept) for member in members})
    validations = min(m.job.plan.steps // m.job.plan.eval_every for m in members)
    divisors: list[int] = []
    while factor and (divisor := factor ** (len(divisors) + 1)) <= min(settings, validations):
        divisors.append(divisor)
    return divisors[::-1]


def require_rungs(members: Sequence[Member], factor: int | None) -> None:
    """Of the first batch. A later one that is too small just has none."""
    if factor and not rungs(members, factor):
        raise RunError(
            f"search.halving={factor} needs at least that many settings in a batch, "
            "and that many validations in a run; lower it, or train.eval_every"
        )


def rung_step(plan: Plan, divisor: int) -> int:
    """The last validation before that share of the run has passed."""
    return plan.steps // divisor // plan.eval_every * plan.eval_every


def weakest(
    members: Sequence[Member],
    scores: Mapping[int, float | None],
    dropped: Collection[int],
    factor: int,
) -> list[int]:
    """The members to drop now. A setting stands or falls with all its seeds, by their mean."""
    settings: dict[str, list[Member]] = {}
    for member in members:
        if member.number not in dropped:
            settings.setdefault(setting_of(member.swept), []).append(member)

    def badness(seeds: list[Member]) -> tuple[float, float]:
        sign = -1 if seeds[0].job.task.goal.maximize else 1
        return standing([scores[m.number] for m in seeds], sign)

    ranked = sorted(settings.values(), key=badness)
    return [m.number for seeds in ranked[math.ceil(len(ranked) / factor) :] for m in seeds]
