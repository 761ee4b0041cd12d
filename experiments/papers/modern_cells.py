"""Each newer cell on a small task that shows the point of its paper, beside a cell that lacks it.

python experiments modern_cells [--only PATTERN] [--quick]
"""

from typing import Any

import lstm_jax as lj
from common import tables
from common.output import print_header, print_row
from common.tables import Bench, Row


def rows(
    point: str, config: str, settings: dict[str, Any], cells: dict[str, Any], seeds: int = 2
) -> list[Row]:
    """A row for each of `cells`, which maps a label to a `model.cell`."""
    return [
        Row(f"{point}, {label}", config, {**settings, "model.cell": cell}, seeds=seeds)
        for label, cell in cells.items()
    ]


LONG_LAG = rows(
    "long lag",
    "adding",
    {"task.length": 200, "model.connection": "residual", "train.steps": 600},
    {"lstm": {"type": "lstm", "features": 16}},
)
# Quick mode checks them all and trains only the first, so that is a cheap one.
ROWS = [*LONG_LAG]


def table(bench: Bench) -> None:
    print_header("Task and cell", "Metric", "Test score by seed", "Trivial", "Steps", "Seconds")
    for row, outcome in bench.sweeps(ROWS):
        metric = lj.load_config(outcome.folder / "config.yaml").task.goal.metric
        members = sorted(outcome.members, key=lambda member: member["seed"])
        scores = ", ".join(
            "diverged" if own["status"] == "diverged" else f"{own[f'test_{metric}']:.3f}"
            for own in members
        )
        cost = f"{max(own['steps'] for own in members):,}", round(outcome.seconds)
        print_row([row.label, f"`{metric}`", scores, f"{outcome.baseline(metric):.3f}", *cost])


if __name__ == "__main__":
    tables.main(__doc__, {"modern-cells": table})
