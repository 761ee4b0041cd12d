"""`result.json`: how a run ended, and how well its selected weights do on the test split."""

import math
from collections.abc import Mapping
from typing import Any

from lstm_jax.run.config.sections import Config
from lstm_jax.run.show.terminal import format_scores
from lstm_jax.training.trainer import TrainState

Result = dict[str, Any]
# From this share of rows that training has too, a split is not called a test.
_MOST_REPEATED = 0.05


def conclude(
    config: Config,
    state: TrainState,
    metrics: Mapping[str, Any],
    backend: str,
    baseline: Mapping[str, Any],
    repeated: float,
    seconds: float,
    cut_short: str | None = None,
) -> Result:
    """The result of a run that ended in `state`. `cut_short` is its status if it was stopped."""
    goal, patience, step = config.task.goal, config.train.patience, int(state.step)
    if state.diverged or not_finite(metrics):
        status, metrics = "diverged", {}
    elif cut_short:
        status = cut_short
    elif patience is not None and int(state.stale) >= patience and step < config.train.steps:
        status = "stopped_early"
    else:
        status = "completed"
    counts = {name: int(n) for name, n in getattr(state.learner.memory, "counts", {}).items()}
    return {
        "format": config.format,
        "status": status,
        "steps": step,
        "seconds": round(seconds, 2),
        "backend": backend,
        "solved_at": int(state.solved_at) or None,
        "metrics": {name: float(score) for name, score in metrics.items()},
        "baseline": {
            name: float(score) for name, score in baseline.items() if math.isfinite(score)
        },
        **({"repeated": round(repeated, 4)} if repeated and metrics else {}),
        "seed": config.seed,
        "selection": {
            "rule": f"{'highest' if goal.maximize else 'lowest'} validation {goal.metric}",
            "step": int(state.best.step) or None,
            "score": float(state.best.score) if state.best.step else None,
        },
        # The generation in which a run diverged is dropped, and its failures with it.
        **({"counts": counts} if counts and status != "diverged" else {}),
    }


def not_finite(scores: Mapping[str, Any]) -> list[str]:
    """The names of the scores that are NaN or infinite."""
    return [name for name, score in scores.items() if not math.isfinite(score)]


def summary(result: Result) -> str:
    """The result in words."""
    solved = f", solved at step {result['solved_at']}" if result["solved_at"] else ""
    status = result["status"].replace("_", " ")
    lines = [f"{status} after {result['steps']} steps and {result['seconds']:.1f} s{solved}"]
    if counts := result.get("counts"):
        tried, failed = counts["evaluations"], counts["not_finite"]
        lines.append(f"tried     {tried:,} candidates, {failed:,} of them not finite")
    if "folds" in result:
        lines += [*_fold_lines(result), *score_lines(result, "  (mean of the folds)")]
    elif result["metrics"]:
        weights = f"weights of step {result['selection']['step']}"
        lines += score_lines(result, f"  ({weights})")
    return "\n".join(lines)


def _fold_lines(result: Result) -> list[str]:
    def line(label: str, scores: Result, remark: str) -> str:
        trivial = next(iter(by_baseline(scores["baseline"]).items()), None)
        beside = f"\n{'':10}{format_scores(trivial[1])}  ({trivial[0]})" if trivial else ""
        return f"{label:10}{format_scores(scores['metrics'])}  ({remark}){beside}"

    lines = []
    if unfolded := result.get("unfolded"):
        lines.append(line("unfolded", unfolded, "trained on every series, for predict"))
    lines += [line(f"fold {n}", fold, fold["tested"]) for n, fold in enumerate(result["folds"], 1)]
    if result["pooled"]["metrics"]:
        lines.append(line("pooled", result["pooled"], "the rows of all the folds"))
    spread = format_scores(result["spread"]["metrics"])
    return [*lines, f"spread    {spread}  (standard deviation of the folds)"]


def by_baseline(scores: Mapping[str, float]) -> dict[str, dict[str, float]]:
    """The scores of each, the main one's first. `a.mse` is of the one named `a`."""
    by_name: dict[str, dict[str, float]] = {}
    for key, score in scores.items():
        name, _, metric = key.rpartition(".")
        by_name.setdefault(name, {})[metric] = score
    main = by_name.pop("", {})
    # The main baseline is repeated under its own name, if it has one.
    same = next((name for name, own in by_name.items() if own.items() <= main.items()), "")
    ordered = {same: main} | {name: own for name, own in by_name.items() if name != same}
    return {name: own for name, own in ordered.items() if own}


def split_name(repeated: float) -> str:
    """What to call the scores of a test split, of which this share was trained on."""
    return "test" if repeated < _MOST_REPEATED else "seen"


def score_lines(result: Result, remark: str = "") -> list[str]:
    """The test scores, those of the baselines, and any files."""
    repeated = result.get("repeated", 0)
    lines = [f"{split_name(repeated):10}{format_scores(result['metrics'])}{remark}"]
    if repeated:
        lines.append(f"note: about {100 * repeated:.3g}% of the held-out rows repeat training rows")
    if split_name(repeated) != "test":
        lines[-1] += (
            ", so this is no test of new data. Remove the repeats; a task that draws from a fixed "
            "set must keep some rows apart, in held_out"
        )
    for name, scores in by_baseline(result["baseline"]).items():
        lines.append(f"baseline  {format_scores(scores)}" + f"  ({name})" * bool(name))
    lines += [f"note: {note}" for note in result.get("notes", ())]
    return lines + ([f"wrote     {', '.join(result['files'])}"] if "files" in result else [])
