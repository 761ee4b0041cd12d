"""Adaptive search through optuna. Each study is rebuilt from the results, so none is stored."""

import warnings
from collections.abc import Sequence
from typing import Any

from lstm_jax.run.errors import RunError
from lstm_jax.run.store.documents import Tree
from lstm_jax.run.sweeps.axes import Axis
from lstm_jax.run.sweeps.folder import Outcome
from lstm_jax.run.sweeps.plan import Cohort
from lstm_jax.run.sweeps.ranking import kinds_ahead, mean_ranks
from lstm_jax.run.sweeps.space import Space, new_trials


def require_optuna() -> Any:
    """The module, from an optional dependency."""
    try:
        import optuna
    except ImportError as error:
        raise RunError("search.sampler=optuna needs: pip install 'lstm-jax[optuna]'") from error
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna


def next_trials(space: Space, outcomes: Sequence[Outcome], count: int) -> list[Tree]:
    """The draws of up to `count` more trials, in the light of the `outcomes` so far."""
    study, distributions = _study(space, outcomes), _distributions(space)

    def ask() -> Tree:
        asked = study.ask(distributions).params
        return {key: _value(axis, asked[key]) for key, axis in space.drawn.items()}

    known = ({key: outcome["swept"][key] for key in space.drawn} for outcome in outcomes)
    return new_trials(ask, count, known)


def require_comparable(cohorts: Sequence[Cohort]) -> None:
    """Raises `RunError` unless every trial is scored in the same ways."""
    kinds, trials = kinds_ahead(cohorts), dict[int, set[Any]]()
    for member in (member for cohort in cohorts for member in cohort.members):
        trials.setdefault(member.trial, set()).add(kinds[member.number])
    if len(set(map(frozenset, trials.values()))) > 1:
        raise RunError(
            "optuna cannot compare trials whose task, data or loss differs; give that axis as a "
            "list, so that every trial runs on all of it"
        )


def importances(space: Space, outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Each drawn key's share in what sets the best trials apart, by PED-ANOVA."""
    if len({outcome["trial"] for outcome in outcomes}) < 2:
        return {}
    importance = require_optuna().importance
    with warnings.catch_warnings(action="ignore"):
        evaluator = importance.PedAnovaImportanceEvaluator()
        found = importance.get_param_importances(_study(space, outcomes), evaluator=evaluator)
    return {key: float(share) for key, share in found.items()}


def _study(space: Space, outcomes: Sequence[Outcome]) -> Any:
    optuna = require_optuna()
    trials: dict[int, list[Outcome]] = {}
    for outcome in outcomes:
        trials.setdefault(outcome["trial"], []).append(outcome)
    with warnings.catch_warnings(action="ignore"):
        # The liar keeps the trials of one batch apart, by counting those under way as bad.
        sampler = optuna.samplers.TPESampler(
            seed=(space.search.seed * 10_007 + len(trials)) % 2**32,
            n_startup_trials=space.search.batch,
            constant_liar=True,
        )
    study, distributions = optuna.create_study(sampler=sampler), _distributions(space)
    # Both the sampler and the importances go by order alone. A rank places a diverged trial too.
    ranks = mean_ranks(outcomes, lambda outcome: outcome["trial"])
    ranked = (trials[trial] for trial in sorted(trials, key=ranks.__getitem__))
    for rank, (member, *_) in enumerate(ranked):
        params = {key: _parameter(a, member["swept"][key]) for key, a in space.drawn.items()}
        study.add_trial(
            optuna.trial.create_trial(params=params, distributions=distributions, value=rank)
        )
    return study


def _distributions(space: Space) -> dict[str, Any]:
    kinds = require_optuna().distributions

    def distribution(axis: Axis) -> Any:
        if axis.kind == "choice":  # By index, since a choice may be a whole section.
            return kinds.CategoricalDistribution(range(len(axis.values)))
        if axis.kind == "integer":
            return kinds.IntDistribution(*axis.values)
        return kinds.FloatDistribution(*axis.values, log=axis.kind == "log_uniform")

    return {key: distribution(axis) for key, axis in space.drawn.items()}


def _parameter(axis: Axis, value: Any) -> Any:
    return axis.values.index(value) if axis.kind == "choice" else value


def _value(axis: Axis, parameter: Any) -> Any:
    if axis.kind == "choice":
        return axis.values[parameter]
    return parameter if axis.kind == "integer" else axis.rounded(parameter)
