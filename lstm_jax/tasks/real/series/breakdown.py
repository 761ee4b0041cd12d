"""The scores, tables and plots that say where a model errs: in which series, and how far ahead."""

import numpy as np
import pandas as pd

from lstm_jax.tasks.application import Content, Report, significant
from lstm_jax.tasks.exhibits import Graph, Graphs
from lstm_jax.tasks.real.series import accuracy
from lstm_jax.tasks.real.series.accuracy import MODEL, Sums
from lstm_jax.tasks.real.series.windowed import Windowed


def report(task: Windowed, sums: Sums) -> Report:
    """Each series and target counts once in a score, whatever its size."""
    by_series = accuracy.errors(sums.by_series)
    scores = by_series[["mase"]].groupby("method", sort=False).mean()
    if not task.windows.shows_targets:
        efficiencies = accuracy.efficiencies(sums.by_series)
        by_series = by_series.join(efficiencies)
        scores = scores.join(efficiencies.groupby("method").median().add_prefix("median_"))
    files: dict[str, Content] = {
        "by-series": significant(by_series.reset_index()),
        "by-lead": significant(accuracy.errors(sums.by_lead).reset_index()),
    }
    by_lead = accuracy.errors(accuracy.added(sums.by_lead, "method", "lead"))
    files["errors-by-lead"] = Graphs([_by_lead(task, by_lead)])
    if len(by_series.index.unique("series")) > 1:
        names = ["mase"] if task.windows.shows_targets else ["nse", "kge"]
        if graphs := [_over_series(by_series[n]) for n in names if by_series[n].notna().any()]:
            files["errors-by-series"] = Graphs(graphs)
    if task.quantiles:
        files["calibration"] = _calibration(task, sums, by_lead["coverage"].xs(MODEL))
    own = {str(method): dict(row.dropna()) for method, row in scores.iterrows()}
    metrics, baseline = own.pop(MODEL), dict(own[task.windows.trivial])
    baseline |= {f"{name}.{key}": score for name in own for key, score in own[name].items()}
    return Report(files, metrics, baseline)


def _by_lead(task: Windowed, by_lead: pd.DataFrame) -> Graph:
    # Only a scaled error can be averaged over series or targets in different units.
    single = len(task.source.names) == len(task.roles.targets) == 1
    name = "mae" if single or by_lead["mase"].isna().all() else "mase"
    lines = {
        _spelt(method): (own.index.get_level_values("lead").to_numpy(), own.to_numpy())
        for method, own in by_lead[name].groupby("method", sort=False)
    }
    label = f"MAE of {task.roles.targets[0]}" if single else name.upper()
    return Graph("error by lead", _lead(task), label, lines, y_limits=(0, None))


def _over_series(scores: pd.Series) -> Graph:
    lines = {
        _spelt(method): (np.sort(own), np.arange(1, len(own) + 1) / len(own))
        for method, own in scores.dropna().groupby("method", sort=False)
    }
    name = str(scores.name).upper()
    # An efficiency has no lower bound, and one bad series would flatten all the others.
    limits = (0, None) if name == "MASE" else (min(-1, scores.xs(MODEL, level="method").max()), 1)
    label = "share of the series at or below"
    return Graph(f"{name} by series", name, label, lines, x_limits=limits, y_limits=(0, 1.02))


def _calibration(task: Windowed, sums: Sums, coverage: pd.Series) -> Graphs:
    levels, unit = np.array(task.quantiles), (0, 1)
    nominal = levels[-1] - levels[0] * (len(levels) > 1)
    observed = {MODEL: (levels, accuracy.shares_below(sums.by_lead))}
    by_lead = {MODEL: (coverage.index.to_numpy(), coverage.to_numpy())}
    across = (0.5, task.horizon + 0.5), (nominal, nominal)
    label = "observed share at or below"
    return Graphs(
        [
            Graph("quantiles", "nominal level", label, observed, (unit, unit), unit, unit),
            Graph("coverage by lead", _lead(task), "coverage", by_lead, across, y_limits=(0, 1.02)),
        ]
    )


def _lead(task: Windowed) -> str:
    return "rows ahead" if task.windows.shows_targets else "rows after the context"


def _spelt(method: object) -> str:
    return str(method).replace("_", " ")
