"""A run with folds. Each is a run of its own inside its folder, and they are reported together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.show.reports import report_of, with_scores, write_report
from lstm_jax.run.show.summary import by_baseline
from lstm_jax.run.store.folder import Result, RunFolder
from lstm_jax.tasks import Task
from lstm_jax.tasks.application import Content, Report, significant
from lstm_jax.tasks.exhibits import Graph, Graphs

# The scores to draw, and the ends of their scales.
_DRAWN = {"mse": (0, None), "mase": (0, None), "median_nse": (None, 1), "coverage": (0, 1)}


class Backtest:
    """Collects the folds as they end. Both methods stand in for `reported`."""

    def __init__(self) -> None:
        self._reports: list[Report] = []
        self._results: list[Result] = []

    def add(self, folder: RunFolder | None, task: Task, net: Any, result: Result) -> Result:
        """For a fold, which keeps its own report."""
        if result["metrics"]:
            report = _report(task, net)
            result = write_report(folder, task, report, result)
            self._reports.append(report)
            self._results.append(result)
        return result

    def conclude(self, folder: RunFolder | None, task: Task, net: Any, result: Result) -> Result:
        """For the run that holds the folds, whose files and scores become those of them all."""
        if not result["metrics"]:
            return result
        own = _report(task, net)
        result = with_scores(result, own)
        reports, results = self._reports, self._results
        if _evidence(own).is_fold:
            reports, results = [*reports, own], [*results, result]
        else:
            result = result | {"unfolded": _scores(result)}
        with blame("task"):
            pooled = _evidence(own).pooled([_evidence(report) for report in reports])
        folds = [
            {"tested": _evidence(report).tested, **_scores(each), "selection": each["selection"]}
            for report, each in zip(reports, results, strict=True)
        ]
        result = result | _over(folds, "mean") | {"spread": _over(folds, "std"), "folds": folds}
        if repeated := np.mean([each.get("repeated", 0) for each in results]):
            result["repeated"] = round(float(repeated), 4)
        result["pooled"] = with_scores({"metrics": {}, "baseline": {}}, pooled)
        contents: dict[str, Content] = {"folds": _table(result), "errors-by-fold": _graphs(folds)}
        notes = [f"for the model that predict uses, {note}" for note in own.notes]
        together = Report(contents | dict(pooled.files), fitted=own.fitted, notes=notes)
        return write_report(folder, task, together, result)


def _report(task: Task, net: Any) -> Report:
    if (report := report_of(task, net)) is None or report.evidence is None:
        raise RunError(f"{type(task).__name__} has folds, so its report needs evidence to pool")
    return report


def _evidence(report: Report) -> Any:
    return report.evidence


def _scores(result: Result) -> Result:
    return {key: result[key] for key in ("metrics", "baseline")}


def _over(folds: Sequence[Result], statistic: str) -> Result:
    """Of each score that every fold has."""
    tables = {key: pd.DataFrame([fold[key] for fold in folds]) for key in ("metrics", "baseline")}
    return {key: table.dropna(axis=1).agg(statistic).to_dict() for key, table in tables.items()}


def _by_method(scores: Result) -> dict[str, Mapping[str, float]]:
    return {"model": scores["metrics"], **by_baseline(scores["baseline"])}


def _table(result: Result) -> pd.DataFrame:
    named = {str(number): fold for number, fold in enumerate(result["folds"], 1)}
    named |= {"mean": result, "spread": result["spread"], "pooled": result["pooled"]}
    rows = [
        {"fold": name, "tested": scores.get("tested"), "method": method, **own}
        for name, scores in named.items()
        for method, own in _by_method(scores).items()
    ]
    return significant(pd.DataFrame(rows))


def _graphs(folds: Sequence[Result]) -> Graphs:
    tables = pd.concat({n: pd.DataFrame(_by_method(fold)).T for n, fold in enumerate(folds, 1)})

    def graph(name: str) -> Graph:
        lines = {}
        for method, own in tables[name].dropna().groupby(level=1, sort=False):
            numbers = own.index.get_level_values(0).to_numpy()
            lines[str(method).replace("_", " ")] = numbers, own.to_numpy()
        return Graph(f"{name} by fold", "fold", name, lines, y_limits=_DRAWN[name])

    return Graphs([graph(name) for name in _DRAWN if name in tables])
