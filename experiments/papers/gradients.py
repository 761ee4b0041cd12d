"""Why the LSTM exists: how far a gradient reaches in each cell, and what clipping is for.

python experiments gradients [flow] [clipping] [--quick]
"""

import jax
import numpy as np
from matplotlib.figure import Figure

import lstm_jax as lj
from common import tables
from common.output import new_figure, print_header, print_row, save
from common.tables import Bench, Outcome, Row

FEATURES, LENGTH = 32, 501
# Each cell, with the factor on its orthogonal recurrent matrix.
CELLS = {
    "RNN, radius 0.9": (lj.cells.RNN(FEATURES), 0.9),
    "RNN, radius 1": (lj.cells.RNN(FEATURES), 1),
    "RNN, radius 1.1": (lj.cells.RNN(FEATURES), 1.1),
    "1997 carousel": (lj.cells.LSTM1997(FEATURES, gradient="truncated"), 1),
    "LSTM, forget bias 1": (lj.cells.LSTM(FEATURES), 1),
    "LSTM, chrono": (lj.cells.LSTM(FEATURES, chrono_horizon=LENGTH), 1),
}
INPUTS = {"At rest": 0.0, "Driven by noise": 1.0}

UNCLIPPED = {
    "task.length": 20,
    "model.cell": {"type": "irnn", "features": 32},
    "optimizer": {"type": "sgd", "learning_rate": 0.05},
    "train": {"steps": 6000, "batch_size": 32, "eval_every": 200},
}
CLIPPING = [
    Row("Clipped to a norm of 1", "adding", {**UNCLIPPED, "optimizer.clip_norm": 1.0}, seeds=8),
    Row("Not clipped", "adding", UNCLIPPED, seeds=8),
]


def flow_figure(norms: dict[str, dict[str, np.ndarray]]) -> Figure:
    figure = new_figure(10, 3.8)
    panels = figure.subplots(1, len(norms), sharey=True, squeeze=False)[0]
    for panel, (title, curves) in zip(panels, norms.items(), strict=True):
        for name, curve in curves.items():
            style = {"ls": "--", "zorder": 3} if name.startswith("RNN") else {}
            panel.semilogy(curve, label=name, **style)
        panel.set(title=title, xlabel="lag", xlim=(0, len(curve) - 1), ylim=(1e-12, 1e12))
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("norm of the gradient")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def flow(bench: Bench) -> None:
    noise = np.random.default_rng(0).standard_normal((LENGTH, 4))
    norms: dict[str, dict[str, np.ndarray]] = {title: {} for title in INPUTS}
    print_header("Gradient at lag 100", *INPUTS)
    for name, (cell, factor) in list(CELLS.items())[: 1 if bench.quick else None]:
        params = cell.init(jax.random.key(0), noise.shape[1:])
        params["recurrent_kernel"] *= factor
        for title, scale in INPUTS.items():
            norms[title][name] = lj.diagnostics.gradient_flow(cell, params, scale * noise).memory
        print_row([name, *(f"{curves[name][100]:.2g}" for curves in norms.values())])
    save(flow_figure(norms), bench.figures / "gradients.png")


def clipping_figure(outcomes: dict[str, Outcome]) -> Figure:
    figure = new_figure(10, 3.2)
    panels = figure.subplots(1, len(outcomes), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (title, outcome) in zip(panels, outcomes.items(), strict=True):
        for own in outcome.validations():
            panel.semilogy([r["step"] for r in own], [r["validation"]["mse"] for r in own], lw=1)
        panel.axhline(outcome.baseline("mse"), c="0.4", ls="--", label="always 1")
        panel.set(title=title, xlabel="step")
    panels[0].set_ylabel("validation mse")
    panels[-1].legend(frameon=False, loc="lower left")
    return figure


def clipping(bench: Bench) -> None:
    print_header("Gradient", "Solved", "Diverged", "Test `mse`", "Trivial")
    outcomes = {}
    for row, outcome in bench.sweeps(CLIPPING):
        diverged = len(outcome.members) - len(outcome.scores("mse"))
        test = f"{outcome.median('mse'):.4f}", f"{outcome.baseline('mse'):.3f}"
        print_row([row.label, outcome.solved(), diverged, *test])
        outcomes[row.label] = outcome
    if outcomes:
        save(clipping_figure(outcomes), bench.figures / "clipping.png")


if __name__ == "__main__":
    tables.main(__doc__, {"flow": flow, "clipping": clipping})
