"""Telling of best values on the edge of an axis, and how to look beyond them."""

import dataclasses
import math
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from lstm_jax.core.registry import imported_only
from lstm_jax.run.comparison.edges import Edge, edges
from lstm_jax.run.comparison.entries import Entry
from lstm_jax.run.comparison.notes import named
from lstm_jax.run.comparison.result import Comparison
from lstm_jax.run.comparison.scores import Score
from lstm_jax.run.comparison.selection import standing_of
from lstm_jax.run.config.sections import load_config
from lstm_jax.run.errors import RunError
from lstm_jax.run.store.documents import Tree
from lstm_jax.run.sweeps.axes import MAX_MEMBERS
from lstm_jax.run.sweeps.extension import modules_named
from lstm_jax.run.sweeps.members import spelt
from lstm_jax.run.sweeps.space import Space

_MAX_NOTES = 6
# No config checks a function's arguments, so only their names tell of an upper bound.
_BELOW_ONE = re.compile(r"dropout|zoneout|momentum|smoothing|^b(eta)?_?[12]$")


def edge_notes(scores: Sequence[Score]) -> list[str]:
    """A sentence for each edge, with the cells and tasks whose best setting lies on it."""
    found: dict[str, list[Score]] = {}
    for score in scores:
        for edge in _edges_of(score):
            found.setdefault(str(edge), []).append(score)
    notes = [
        f"on the edge: {text}, and the best{_where(own, scores)}" for text, own in found.items()
    ]
    more = len(notes) - _MAX_NOTES
    return notes[:_MAX_NOTES] + [f"{more} more best values are on an edge"] * (more > 0)


def with_edges(comparison: Comparison) -> Comparison:
    """With its `edge_notes`."""
    return dataclasses.replace(
        comparison, notes=[*comparison.notes, *edge_notes(comparison.scores)]
    )


def to_extend(scores: Sequence[Score], space: Space, folder: Path) -> str:
    """The command that takes the sweep of these scores beyond their edges, if there is one."""
    beyond: dict[str, list[float]] = {}
    for edge in (edge for score in scores for edge in _edges_of(score) if edge.key in space.axes):
        beyond[edge.key] = sorted({*beyond.get(edge.key, ()), *edge.beyond})
    axes = {key: own for key, values in beyond.items() if (own := _added(space, key, values))}
    if not axes or (space.search.halving and not space.adapts):
        return ""
    more = math.ceil(space.trials * 1.5) if axes.keys() & space.drawn.keys() else None
    grown = (1 + len(axes[k]) / len(space.axes[k].values) for k in axes if k not in space.drawn)
    if space.size * math.prod(grown) * (more or space.trials) / space.trials > MAX_MEMBERS:
        return ""
    if scores[0].entries[0].of_objects:
        search = f", search={{'trials': {more}}}" if more else ""
        return f"to extend: give lj.sweep the axes {axes}{search}, and extend=True"
    words = [f"sweep.{key}={spelt(values)}" for key, values in axes.items()]
    words += [f"search.trials={more}"] if more else []
    # A module that the user has not imported is for them to allow, when the command asks.
    for module in sorted(modules_named(space.tree()) & sys.modules.keys()):
        words += ["--allow", module]
    place = f"./{folder}" if str(folder).startswith("-") else str(folder)
    return f"to extend: lstm-jax {shlex.join(['sweep', place, '--extend', *words])}"


def _edges_of(score: Score) -> list[Edge]:
    best = score.entries[0]
    if best.diverged:
        return []
    members = all(seeds[0].swept for seeds in score.tried)
    keys = [key for key in best.choices if not members or key in _axes_of(best)]
    if best.choices.get("model.parameters"):  # The widths follow from it.
        keys = [key for key in keys if not key.endswith("features")]
    tried = [
        ({key: seeds[0].choices.get(key) for key in keys}, standing_of(seeds, score.column.kind))
        for seeds in score.tried
    ]
    return edges(tried, lambda setting: _is_allowed(best, setting))


def _axes_of(entry: Entry) -> set[str]:
    """With the keys inside any section that is swept whole."""
    return {k for k in entry.choices if any(f"{k}.".startswith(f"{a}.") for a in entry.swept)}


def _is_allowed(best: Entry, setting: Tree) -> bool:
    changed = {key: value for key, value in setting.items() if value != best.choices[key]}
    if any(value >= 1 and _BELOW_ONE.search(key) for key, value in changed.items()):
        return False
    return best.of_objects or _loads(best.tree, changed) or not _loads(best.tree, {})


def _loads(tree: Tree, overrides: Tree) -> bool:
    try:
        with imported_only():
            load_config(tree, overrides)
    except RunError:
        return False
    return True


def _where(found: Sequence[Score], scores: Sequence[Score]) -> str:
    if len(found) == len(scores):
        return " everywhere" * (len(scores) > 1)
    return f" for {named(found, scores)}"


def _added(space: Space, key: str, values: list[float]) -> list[float] | Tree | None:
    """What `--extend` takes for this axis, if anything."""
    axis = space.axes[key]
    if not axis.drawn:
        return None if space.adapts else [own for own in values if own not in axis.values]
    if axis.kind == "choice":
        return {axis.kind: values}
    # Draws lie anywhere, so it is the bounds that move, by half of their distance.
    low, high = axis.values
    if axis.kind == "log_uniform":
        lower, higher = low / math.sqrt(high / low), high * math.sqrt(high / low)
    else:
        lower, higher = low - (high - low) / 2, high + (high - low) / 2
        lower = max(lower, low / 2) if low >= 0 else lower
        higher = min(higher, (high + 1) / 2) if high < 1 and _BELOW_ONE.search(key) else higher
    if axis.kind == "integer":
        lower, higher = math.ceil(lower), math.ceil(higher)
    else:
        lower, higher = (float(f"{own:.3g}") for own in (lower, higher))
    middle = math.sqrt(low * high) if axis.kind == "log_uniform" else (low + high) / 2
    bounds = [lower if values[0] < middle else low, higher if values[-1] > middle else high]
    return None if bounds == axis.values else {axis.kind: bounds}
