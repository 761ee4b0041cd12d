"""The LSTM's ablations on the chorales (Greff et al. 2017), from the sweep `odyssey`.

python experiments odyssey [--quick]
"""

import json

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import lstm_jax as lj
from common import tables
from common.output import new_figure, print_header, print_row, save
from common.tables import Bench

VARIANT, RATE = "model.cell.variant", "optimizer.learning_rate"
DRAWN = {RATE: "learning rate", "model.cell.features": "units", "model.input_noise": "input noise"}
QUICK = {
    f"sweep.{VARIANT}": ["vanilla", "NFG"],
    "sweep.model.cell.features": {"choice": [4]},
    "search.trials": 3,
    "train.steps": 2,
}
RESAMPLES = 10_000


def study(bench: Bench) -> None:
    overrides, out = QUICK if bench.quick else {}, bench.out
    sweep = lj.sweep("odyssey", overrides, out=out, resume=out.exists(), quiet=True)
    members = pd.DataFrame(sweep.results).sort_values("member")
    trivial = json.loads((out / "result.json").read_text())["baseline"]["nll"]
    vanilla = members[members[VARIANT] == "vanilla"].set_index(RATE)
    # Every variant runs the same draws, so each is compared with the baseline draw by draw.
    good = vanilla["validation"].nsmallest(-(-len(vanilla) // 3)).index
    titles = "Best trial", "Best tenth", "Paired difference", "95% interval", "Failed"
    print_header("Variant", *titles)
    for variant, own in members.groupby(VARIANT, sort=False):
        best = own.nsmallest(-(-len(own) // 10), "validation")["test_nll"]
        differences = (own.set_index(RATE)["test_nll"] - vanilla["test_nll"])[good].dropna()
        paired = [f"{differences.median():+.3f}", _interval(differences.to_numpy())]
        scores = f"{best.iloc[0]:.3f}", f"{best.mean():.3f}"
        failed = len(own) - (own["test_nll"] < trivial).sum()
        print_row([variant, *scores, *(["", ""] if variant == "vanilla" else paired), failed])
    save(_figure(members, trivial), bench.figures / "odyssey.png")


def _interval(differences: np.ndarray) -> str:
    """Of their median, by the bootstrap. One run that explodes would decide a mean."""
    resampled = np.random.default_rng(0).choice(differences, (RESAMPLES, len(differences)))
    return "{:+.3f} to {:+.3f}".format(*np.quantile(np.median(resampled, 1), [0.025, 0.975]))


def _figure(members: pd.DataFrame, trivial: float) -> Figure:
    """Failures are drawn on the line of the trivial score."""
    figure = new_figure(10, 3.8)
    panels = figure.subplots(1, len(DRAWN), sharey=True)
    for axes, (key, name) in zip(panels, DRAWN.items(), strict=True):
        for variant, own in members.groupby(VARIANT, sort=False):
            axes.plot(
                own[key], own["test_nll"].fillna(trivial).clip(upper=trivial), ".", label=variant
            )
        axes.axhline(trivial, c="0.5", ls="--", label="trivial or worse")
        axes.set(xlabel=name, xscale="log" if key == RATE else "linear")
    panels[0].set(ylabel="test NLL")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    return figure


if __name__ == "__main__":
    tables.main(__doc__, {"odyssey": study})
