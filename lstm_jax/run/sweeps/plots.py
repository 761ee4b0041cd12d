"""The pictures of a sweep. Each goes by validation scores, never by the test split."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from lstm_jax.run.comparison.labels import short_names
from lstm_jax.run.show.plots import new_figure, spans_decades
from lstm_jax.run.store.folder import Row
from lstm_jax.run.sweeps.axes import Axis
from lstm_jax.run.sweeps.folder import Outcome
from lstm_jax.run.sweeps.members import spelt
from lstm_jax.run.sweeps.ranking import ranked_settings, rule, sound, validation

_MAX_CURVES = 10
_MAX_LEVELS = 24
_MAX_LABEL = 40


def curves(
    outcomes: Sequence[Outcome], rows: Mapping[int, list[Row]], axes: Mapping[str, Axis]
) -> Figure:
    """Each setting's median over seeds, in a band from the worst seed to the best."""
    settings = [seeds for seeds in map(sound, ranked_settings(outcomes)) if seeds]
    shown = np.unique(np.linspace(0, len(settings) - 1, _MAX_CURVES).round().astype(int))
    metric, names = rule(outcomes[0])[0], short_names(axes)
    figure = new_figure(9, 4.2)
    panel = figure.subplots()
    for rank in shown:
        seeds = settings[rank]
        steps = sorted({row["step"] for seed in seeds for row in rows[seed["member"]]})
        scores = np.array([_held(rows[seed["member"]], metric, steps) for seed in seeds])
        label = ", ".join(_label(seeds[0]["swept"][key]) for key in names)
        style = ".-" if len(steps) < 10 else "-"
        (line,) = panel.plot(steps, np.median(scores, 0), style, label=f"{rank + 1}. {label}")
        panel.fill_between(steps, scores.min(0), scores.max(0), color=line.get_color(), alpha=0.15)
    title = "Median and range over seeds"
    if len(shown) < len(settings):
        title += f", for {len(shown)} of {len(settings)} settings from best to worst"
    panel.set(xlabel="step", xlim=(0, None))
    panel.set_title(title, loc="left")  # A wide legend leaves the panel narrower than this.
    _finish(panel, outcomes)
    if names:
        figure.legend(loc="outside right center", frameon=False, title=", ".join(names.values()))
    return figure


def by_setting(outcomes: Sequence[Outcome], axes: Mapping[str, Axis]) -> Figure:
    """A panel for each axis, with a dot for each member, and a cross at the top if it diverged."""
    columns = min(len(axes), 3)
    lines = math.ceil(len(axes) / columns)
    figure = new_figure(1.5 + 3.4 * columns, 0.4 + 3.2 * lines)
    panels = figure.subplots(lines, columns, sharey=True, squeeze=False).ravel()
    good = np.array([bool(sound([outcome])) for outcome in outcomes])
    scores = np.array(list(map(validation, sound(outcomes))))
    for panel, (key, name) in zip(panels, short_names(axes).items(), strict=False):
        places = _places(panel.xaxis, axes[key], [o["swept"][key] for o in outcomes], jitter=True)
        panel.scatter(places[good], scores, s=16, alpha=0.6, linewidths=0)
        if not good.all():
            top = {"transform": panel.get_xaxis_transform(), "clip_on": False}
            panel.plot(places[~good], np.ones((~good).sum()), "x", c="C3", label="diverged", **top)
        panel.set_xlabel(name)
        _finish(panel, outcomes)
    for unused in panels[len(axes) :]:
        unused.remove()
    if panels[0].get_legend_handles_labels()[0]:
        handles = panels[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside upper right", ncols=2, frameon=False)
    return figure


def heat_map(outcomes: Sequence[Outcome], axes: Mapping[str, Axis]) -> Figure:
    """Over the first two axes, the mean over seeds of the best setting of the others."""
    (y_key, y_axis), (x_key, x_axis), *_ = axes.items()
    metric, sign = rule(outcomes[0])
    best: dict[tuple[str, str], tuple[Any, Any, float]] = {}
    for seeds in filter(None, map(sound, ranked_settings(outcomes))):
        x, y = seeds[0]["swept"][x_key], seeds[0]["swept"][y_key]
        best.setdefault((spelt(x), spelt(y)), (x, y, statistics.fmean(map(validation, seeds))))
    xs, ys, scores = zip(*best.values(), strict=True)
    figure = new_figure(6.5, 4.4)
    panel = figure.subplots()
    across, down = _places(panel.xaxis, x_axis, xs), _places(panel.yaxis, y_axis, ys)
    norm = (LogNorm if spans_decades(min(scores), max(scores)) else Normalize)()
    colours: Any = {"cmap": "viridis_r" if sign > 0 else "viridis", "norm": norm}
    if _has_levels(x_axis) and _has_levels(y_axis):
        grid = np.full((len(y_axis.values), len(x_axis.values)), np.nan)
        grid[down.astype(int), across.astype(int)] = scores
        image: Any = panel.imshow(grid, aspect="auto", **colours)
        for x, y, score in zip(across, down, scores, strict=True) if grid.size <= 100 else ():
            ink = "black" if image.to_rgba(score)[1] > 0.6 else "white"
            panel.text(x, y, f"{score:.3g}", ha="center", va="center", color=ink, fontsize=8)
    else:
        image = panel.scatter(across, down, c=scores, s=60, **colours)
    figure.colorbar(image, label=f"validation {metric}")
    names = short_names(axes)
    title = "Mean over seeds" + ", at the best of the other settings" * (len(axes) > 2)
    panel.set(xlabel=names[x_key], ylabel=names[y_key], title=title)
    return figure


def by_trial(outcomes: Sequence[Outcome]) -> Figure:
    """The mean score of each trial in which nothing diverged, and the best so far."""
    trials: dict[int, list[Outcome]] = {}
    for outcome in sorted(outcomes, key=lambda outcome: outcome["trial"]):
        trials.setdefault(outcome["trial"], []).append(outcome)
    whole = {trial: own for trial, own in trials.items() if sound(own) == own}
    means = [statistics.fmean(map(validation, own)) for own in whole.values()]
    _, sign = rule(outcomes[0])
    figure = new_figure(7, 3.8)
    panel = figure.subplots()
    panel.plot(list(whole), means, ".")
    panel.step(list(whole), sign * np.minimum.accumulate(np.multiply(sign, means)), where="post")
    panel.set(xlabel="trial")
    _finish(panel, outcomes)
    return figure


def importance(shares: Mapping[str, float]) -> Figure:
    """A bar for each drawn key."""
    figure = new_figure(6.5, 1.2 + 0.4 * len(shares))
    panel = figure.subplots()
    bars = panel.barh(list(short_names(shares).values()), list(shares.values()))
    panel.bar_label(bars, fmt="%.2f", padding=3)
    panel.set(xlabel="importance (PED-ANOVA)", xlim=(0, 1.08))
    panel.invert_yaxis()
    return figure


def _held(rows: Sequence[Row], metric: str, steps: Sequence[int]) -> np.ndarray:
    """A member's scores at `steps`. One that stopped early keeps its last."""
    if not (rows := [row for row in rows if metric in row["validation"]]):  # Lost to damage.
        return np.full(len(steps), np.nan)
    return np.interp(steps, [r["step"] for r in rows], [r["validation"][metric] for r in rows])


def _label(value: Any) -> str:
    text = spelt(value)
    return text if len(text) <= _MAX_LABEL else f"{text[: _MAX_LABEL - 1]}…"


def _has_levels(axis: Axis) -> bool:
    numbers = all(type(value) in (int, float) for value in axis.values)
    return axis.kind in ("grid", "choice") and not (numbers and len(axis.values) > _MAX_LEVELS)


def _places(ruler: Any, axis: Axis, values: Sequence[Any], jitter: bool = False) -> np.ndarray:
    """Where the values lie along the x or y axis of a panel, which is marked to suit."""
    if not _has_levels(axis):
        if axis.kind == "log_uniform" or spans_decades(min(axis.values), max(axis.values)):
            ruler.axes.set(**{f"{ruler.axis_name}scale": "log"})
        return np.array(values, float)
    levels, labels = list(map(spelt, axis.values)), list(map(_label, axis.values))
    crowded = ruler.axis_name == "x" and sum(map(len, labels)) > 30
    ruler.set_ticks(
        range(len(levels)), labels, **{"rotation": 40, "ha": "right"} if crowded else {}
    )
    places = np.array([levels.index(spelt(value)) for value in values], float)
    return places + jitter * np.random.default_rng(0).uniform(-0.15, 0.15, len(places))


def _finish(panel: Axes, outcomes: Sequence[Outcome]) -> None:
    metric, sign = rule(outcomes[0])
    baselines = {outcome["result"]["baseline"].get(metric) for outcome in outcomes}
    if len(baselines) == 1 and (baseline := baselines.pop()) is not None:
        panel.axhline(baseline, c="0.4", ls="--", lw=1, label="trivial baseline")
    if sign > 0 and spans_decades(*panel.dataLim.intervaly):
        panel.set_yscale("log")
    if panel.get_subplotspec().is_first_col():  # type: ignore[union-attr]
        panel.set_ylabel(f"validation {metric}")
    panel.grid(alpha=0.25)
