"""The pictures of a sweep. Each goes by validation scores, and has a panel for each task."""

import collections
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from lstm_jax.run.comparison import figure as drawing
from lstm_jax.run.comparison.entries import Entry, kind_of
from lstm_jax.run.comparison.labels import labels, setting_labels, short_names
from lstm_jax.run.show import paper
from lstm_jax.run.show.plots import log_ticks, spans_decades
from lstm_jax.run.sweeps.axes import Axis
from lstm_jax.run.sweeps.members import SEED, spelt
from lstm_jax.run.sweeps.panels import Axes, by_task, grouped, mean_of, ranked, scores_of
from lstm_jax.run.sweeps.rulers import (
    MAX_TICKS,
    TICK_WIDTH,
    has_levels,
    mark,
    places_on,
    slant_inches,
)

_MAX_CURVES = 10
_LEGEND_WIDTH = 84


def curves(entries: Sequence[Entry], axes: Axes) -> Figure:
    """Each task's best setting, and others spread from the best to the worst on the whole."""
    tasks, axes = by_task(entries, axes, pooled=[key for key in axes if axes[key].drawn])
    orders = [ranked(own, axes) for own in tasks.values()]
    ranks = collections.defaultdict(list)
    for settings in orders:
        for rank, setting in enumerate(settings):
            ranks[setting].append(rank / len(settings))
    order = sorted(ranks, key=lambda setting: statistics.fmean(ranks[setting]))
    chosen = {next(iter(settings)) for settings in orders}
    spread = np.linspace(0, len(order) - 1, max(_MAX_CURVES + 1 - len(chosen), 2)).round()
    chosen |= {order[int(at)] for at in spread} if len(order) > _MAX_CURVES else set(order)
    shown = [setting for setting in order if setting in chosen]
    examples = {setting: seeds[0] for settings in orders for setting, seeds in settings.items()}
    swept = [{key: examples[setting].swept[key] for key in axes} for setting in shown]
    names = dict(zip(shown, setting_labels(swept, _LEGEND_WIDTH) if axes else [""], strict=True))
    panels = [
        drawing.Panel(title, {names[own]: settings[own] for own in shown if own in settings})
        for title, settings in zip(tasks, orders, strict=True)
    ]
    note = f"{len(shown)} of {len(order):,} settings, from best to worst"
    return drawing.curves(panels, order=names.values(), note=note * (len(shown) < len(order)))


@matplotlib.rc_context(paper.STYLE)
def by_setting(entries: Sequence[Entry], axes: Axes) -> Figure:
    """A panel for each task and axis, with a dot for each member, or a cross if it diverged."""
    tasks, left = by_task(entries, axes, pooled=axes)
    left = left or {SEED: Axis("grid", sorted({entry.seed for entry in entries}))}
    pairs = [(title, key) for title in tasks for key in left]
    levels = max(len(axis.values) * has_levels(axis) for axis in left.values())
    columns = 1 if levels > 20 else 2 if levels > 8 else len(left) if len(left) in (2, 3) else 3
    extra = max(map(slant_inches, left.values()))
    figure, panels = paper.grid([title for title, _ in pairs], columns, levels > 8, extra=extra)
    for panel, (title, key) in zip(panels, pairs, strict=True):
        own, sign = tasks[title], kind_of(tasks[title][0]).sign
        values = [entry.swept.get(key, entry.seed) for entry in own]
        places, scores = places_on(left[key], values, jitter=True), scores_of(own)
        good = np.isfinite(scores)
        panel.scatter(places[good], scores[good], 12, paper.COLOURS[0], alpha=0.6, linewidths=0)
        drawing.score_axis(panel, own)
        drawing.mark_edge(panel, drawing.DIVERGED, list(places[~good]), sign, paper.COLOURS[1])
        mark(panel.xaxis, left[key], short_names(left)[key])
    paper.add_legend(figure, drawing.marks_in(panels))
    return figure


def has_heat_map(entries: Sequence[Entry], axes: Axes) -> bool:
    """Whether two axes vary within a task."""
    return len(by_task(entries, axes, pooled=axes)[1]) > 1


@matplotlib.rc_context(paper.STYLE)
def heat_map(entries: Sequence[Entry], axes: Axes) -> Figure:
    """Over the first two axes, the mean over seeds of the best setting of the others."""
    tasks, axes = by_task(entries, axes, pooled=axes)
    (y_key, y_axis), (x_key, x_axis), *others = axes.items()
    wide, tall = (len(axis.values) * has_levels(axis) for axis in (x_axis, y_axis))
    # The inches that a panel needs to hold a number in each cell, beside its labels and its bar.
    needed = 1.1 + 0.06 * max(map(len, labels(y_axis.values, TICK_WIDTH))) + 0.5 * wide
    columns = 2 if 2 * needed <= paper.PAGE else 1
    height = max(0.6 + 0.16 * min(tall, MAX_TICKS), 1.7) if tall else 0
    figure, panels = paper.grid(list(tasks), columns, True, height, slant_inches(x_axis))
    for panel, own in zip(panels, tasks.values(), strict=True):
        _shade(panel, own, axes, needed <= paper.PAGE and tall <= MAX_TICKS)
        mark(panel.xaxis, x_axis, short_names(axes)[x_key])
        mark(panel.yaxis, y_axis, short_names(axes)[y_key])
    note = "mean over seeds" + ", at the best of the other settings" * bool(others)
    paper.add_legend(figure, paper.remark(note) | drawing.marks_in(panels))
    return figure


@matplotlib.rc_context(paper.STYLE)
def by_trial(trial_of: Mapping[Entry, int], axes: Axes) -> Figure:
    """The mean score of each trial in which nothing diverged, and the best so far."""
    tasks, _ = by_task(list(trial_of), axes, pooled=axes)
    figure, panels = paper.grid(list(tasks))
    for panel, own in zip(panels, tasks.values(), strict=True):
        groups = grouped(sorted(own, key=trial_of.__getitem__), trial_of.__getitem__)
        means, sign = np.array([scores_of(g).mean() for g in groups.values()]), kind_of(own[0]).sign
        (dots,) = panel.plot(list(groups), means, ".", color=paper.COLOURS[0])
        record = sign * np.fmin.accumulate(sign * means)
        (line,) = panel.step(list(groups), record, where="post", color=paper.COLOURS[1])
        drawing.score_axis(panel, own)
        panel.locator_params(axis="x", integer=True, nbins=6)
        panel.set_xlabel("trial")
    paper.add_legend(figure, {"trial": dots, "best so far": line}, drawing.marks_in(panels))
    return figure


@matplotlib.rc_context(paper.STYLE)
def importance(shares: Mapping[str, float]) -> Figure:
    """A bar for each drawn key."""
    figure, (panel,) = paper.grid([""], height=0.6 + 0.2 * len(shares))
    names = labels(list(short_names(shares).values()), TICK_WIDTH)
    bars = panel.barh(names, list(shares.values()), color=paper.COLOURS[0])
    panel.bar_label(bars, fmt="%.2f", padding=3, size=7)
    panel.set(xlabel="importance (PED-ANOVA)", xlim=(0, 1.15))
    panel.invert_yaxis()
    return figure


def _shade(panel: Any, entries: Sequence[Entry], axes: Axes, numbered: bool) -> None:
    (y_key, y_axis), (x_key, x_axis), *_ = axes.items()
    best: dict[str, list[Entry]] = {}
    for seeds in ranked(entries, axes).values():
        best.setdefault(spelt([seeds[0].swept[x_key], seeds[0].swept[y_key]]), seeds)
    across = places_on(x_axis, [seeds[0].swept[x_key] for seeds in best.values()])
    down = places_on(y_axis, [seeds[0].swept[y_key] for seeds in best.values()])
    kind, scores = kind_of(entries[0]), list(map(mean_of, best.values()))
    known = list(filter(math.isfinite, scores)) or [0.0]
    log = kind.sign > 0 and spans_decades(min(known), max(known))
    norm = (LogNorm if log else Normalize)(min(known), max(known))
    colours = {"cmap": "viridis_r" if kind.sign > 0 else "viridis", "norm": norm}
    if tiled := has_levels(x_axis) and has_levels(y_axis):
        grid = np.full((len(y_axis.values), len(x_axis.values)), np.nan)
        grid[down.astype(int), across.astype(int)] = scores
        image = panel.imshow(grid, aspect="auto", interpolation="nearest", **colours)
        panel.grid(False)
    else:
        image = panel.scatter(across, down, 20, scores, **colours)
    bar = panel.figure.colorbar(image, label=drawing.score_name(kind.metric))
    paper.small_ticks(bar.ax)
    if log:
        log_ticks(bar.ax.yaxis, min(known), max(known))
    for x, y, score, seeds in zip(across, down, scores, best.values(), strict=True):
        if math.isnan(score):
            panel.plot(x, y, color="0.4", gid=drawing.DIVERGED, marker="x")
        elif tiled and numbered:
            failed = any(seed.diverged for seed in seeds)
            ink = "black" if image.to_rgba(score)[1] > 0.6 else "white"
            style = {"color": ink, "size": 6.5, "gid": drawing.DIVERGED if failed else None}
            text = f"{score:.3g}" + " \N{MULTIPLICATION SIGN}" * failed
            panel.text(x, y, text, ha="center", va="center", **style)
