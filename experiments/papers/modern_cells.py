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


def blocks(name: str, features: int, count: int = 1, **settings: Any) -> list[dict[str, Any]]:
    return [{"type": "block", "layer": {"type": name, "features": features, **settings}}] * count


LONG_LAG = rows(
    "long lag",
    "copy",
    {"task.items": 3, "task.symbols": 4, "train.steps": 800, "train.eval_every": 200},
    {
        "lstm": {"type": "lstm", "features": 32},
        "lru": {"type": "lru", "features": 32, "min_radius": 0.98},
        "lmu": {"type": "lmu", "features": 32, "order": 64, "window": 104},
        "s4d": {"type": "s4d", "features": 16, "min_step": 0.01},
    },
    seeds=1,
)
SELECTIVE_COPY = rows(
    "selective copy",
    "selective-copy",
    {"model.embedding": 32, "train.steps": 1000, "train.batch_size": 16},
    {
        "mamba blocks": blocks("mamba", 32, 2, modes=4),
        "s4d blocks": blocks("s4d", 32, 2, modes=4),
        "rg_lru blocks": blocks("rg_lru", 32, 2),
    },
)
A5 = rows(
    "A5",
    "group-words",
    {"train.steps": 2000},
    {
        "lstm": {"type": "lstm", "features": 128},
        "lru block": blocks("lru", 128),
    },
    seeds=1,
)
LONG_SUM = rows(
    "long sum",
    "adding",
    {"task.length": 300, "train.steps": 1000, "train.eval_every": 200},
    {
        "lstm": {"type": "lstm", "features": 16},
        "janet": {"type": "janet", "features": 16, "chrono_horizon": 300},
        "ur_lstm": {"type": "ur_lstm", "features": 16},
        "lem": {"type": "lem", "features": 16, "dt": 0.06},
    },
)
LONG_COPY = rows(
    "long copy",
    "copy",
    {"task.items": 8, "train.steps": 800},
    {
        "lstm": {"type": "lstm", "features": 64},
        "cornn": {"type": "cornn", "features": 64, "dt": 0.1, "epsilon": 0.1},
        "unicornn": {"type": "unicornn", "features": 64, "dt": 0.3},
    },
    seeds=1,
)
TEXT = rows(
    "characters",
    "shakespeare",
    {"model.layers": 1, "model.parameters": 20_000, "model.embedding": 16, "model.dropout": 0}
    | {"task.window": 32, "train.steps": 600, "train.eval_every": 300},
    {name: {"type": name} for name in ("lstm", "mogrifier", "multiplicative_lstm", "sru")},
    seeds=1,
)
WAVES = rows(
    "uneven waves",
    "fading",
    {"task": {"type": "papers.waves:Waves"}, "optimizer.learning_rate": 0.01, "train.steps": 500},
    {
        "lstm": {"type": "lstm", "features": 32},
        "phased_lstm": {"type": "phased_lstm", "features": 32, "max_period": 20},
        "cfc": {"type": "cfc", "features": 32},
    },
)
DELTA_NET = {"type": "delta_net", "features": 8, "heads": 2, "gated": False}
PARITY = rows(
    "parity",
    "parity",
    {"train.steps": 1000, "train.batch_size": 32, "optimizer.learning_rate": 3e-2},
    {
        "delta_net with negative eigenvalues": DELTA_NET | {"negative_eigenvalues": True},
        "delta_net without": DELTA_NET,
    },
    seeds=3,
)
# Quick mode checks them all and trains only the first, so that is a cheap one.
ROWS = [*LONG_LAG, *LONG_SUM, *LONG_COPY, *TEXT, *WAVES, *PARITY, *SELECTIVE_COPY, *A5]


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
