"""The Chomsky hierarchy (Delétang et al. 2023): trained on lengths to 40, and tested to 500.

python experiments chomsky [--only PATTERN] [--quick]
"""

import functools
import math
from pathlib import Path

from matplotlib.figure import Figure

import lstm_jax as lj
from common import tables
from common.output import new_figure, print_header, print_row, save
from common.tables import Bench, Row

REGULAR = ["even-pairs", "parity", "cycle-navigation", "modular-arithmetic"]
PUBLISHED_LSTM = dict.fromkeys(REGULAR, "100") | {
    "stack-manipulation": "59.1",
    "reverse-string": "60.9",
    "bracketed-arithmetic": "59.2",
    "solve-equation": "67.8",
    "duplicate-string": "57.6",
    "missing-duplicate": "54.3",
    "odds-first": "55.6",
    "binary-addition": "55.5",
    "binary-multiplication": "53.1",
    "square-root": "57.5",
    "bucket-sort": "99.3",
}
PLAIN_RNN = {"model.cell.type": "rnn", "optimizer.learning_rate": 3e-3}
SEEDS = dict.fromkeys(PUBLISHED_LSTM, 1) | dict.fromkeys(REGULAR, 2) | {"cycle-navigation": 4}
ROWS = [
    *(Row(f"{task}, LSTM", task, {}, paper, SEEDS[task]) for task, paper in PUBLISHED_LSTM.items()),
    *(Row(f"{task}, RNN", task, PLAIN_RNN, "100", SEEDS[task]) for task in REGULAR),
]


def by_length(folders: dict[str, dict[str, Path]]) -> Figure:
    """A panel for each task, and in it a curve for each cell's best seed."""
    columns = min(len(folders), 5)
    rows = math.ceil(len(folders) / columns)
    figure = new_figure(1 + 2.3 * columns, 0.6 + 1.9 * rows)
    for index, (name, cells) in enumerate(folders.items(), 1):
        curves = {}
        for cell, folder in cells.items():
            task = lj.load_config(folder / "config.yaml").task
            model, params = lj.load_run(folder)
            curves[cell] = task.accuracy_by_length(functools.partial(model.apply, params))
        panel = figure.add_subplot(rows, columns, index, title=name)
        panel.axvspan(0, task.length, color="0.92", label="training lengths")
        for cell, accuracies in curves.items():
            panel.plot(range(1, len(accuracies) + 1), accuracies, lw=1, label=cell)
        panel.axhline(task.chance, c="0.4", ls="--", label="chance")
        panel.set(xlabel="length", ylabel="accuracy", ylim=(0, 1.03), xmargin=0)
        panel.label_outer()
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def table(bench: Bench) -> None:
    print_header("Task", "Accuracy", "Other seeds", "Paper", "Chance", "Steps", "Seconds")
    folders: dict[str, dict[str, Path]] = {}
    for row, outcome in bench.sweeps(ROWS):
        best, *others = (f"{100 * score:.1f}" for score in outcome.scores("accuracy"))
        scores = best, ", ".join(others), row.paper, f"{100 * outcome.baseline('accuracy'):.0f}"
        print_row([row.label, *scores, f"{outcome.members[0]['steps']:,}", round(outcome.seconds)])
        folders.setdefault(row.config, {})[row.label.split()[-1]] = outcome.folder
    if folders:
        save(by_length(folders), bench.figures / "chomsky.png")


if __name__ == "__main__":
    tables.main(__doc__, {"chomsky": table})
