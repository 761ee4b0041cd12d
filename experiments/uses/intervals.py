"""How often a forecast's 80% interval holds, on real and generated series.

python experiments intervals [--only PATTERN] [--quick]
"""

from pathlib import Path

import jax
import numpy as np
import pandas as pd

import lstm_jax as lj
from common import tables
from common.output import print_header, print_row
from common.tables import Bench, Row

SEED = 0
SMALL = {
    "task.context": 56,
    "task.horizon": 14,
    "model.cell.features": 32,
    "model.dropout": 0,
    "train.steps": 500,
    "train.patience": None,
}
REAL = {
    "Oil temperature": ("series/ETTh1.csv", "date", "OT"),
    "Taxi rides": ("nab/realKnownCause/nyc_taxi.csv", "timestamp", "value"),
    "River flow": ("camels/01031500_05_model_output.txt", ["YR", "MNTH", "DY"], "OBS_RUN"),
}


def generated(seed: int) -> dict[str, np.ndarray]:
    """Three years of days. Whatever changes late does so in the test split, the last 15%."""
    random, day = np.random.default_rng(seed), np.arange(1096)
    week, late = 10 * np.sin(2 * np.pi * day / 7), np.maximum(day - 950, 0)
    year = 40 * np.sin((day % 365.25 + 1) / 58)

    def noise() -> np.ndarray:
        return random.normal(size=len(day))

    return {
        "Sales": random.poisson(200 + year + 60 * (day % 7 == 0)),
        "Heavy tails": week + 3 * random.standard_t(3, len(day)),
        "Random walk": np.cumsum(noise()),
        "Growth": np.exp(day / 300) * (100 + week + 5 * noise()),
        "Late decline": 200 + week - 0.7 * late + 3 * noise(),
        "Late jump": 100 + week + 25 * (late > 0) + 3 * noise(),
        "Noise triples": 100 + week + np.where(late, 9, 3) * noise(),
        "Noise fades": 100 + week + np.interp(day, [750, 1096], [6, 1.5]) * noise(),
    }


def rows(folder: Path) -> list[Row]:
    """Writes the generated series into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    sources = dict(REAL)
    for name, values in generated(SEED).items():
        days = pd.date_range("2022-01-01", periods=len(values))
        path = (folder / f"{name}.csv").resolve()
        pd.DataFrame({"day": days, "y": values.round(3)}).to_csv(path, index=False)
        sources[name] = str(path), "day", "y"
    keys = "task.path", "task.time", "task.target"
    return [
        Row("Airline passengers", "airline"),
        *(Row(n, "forecast", SMALL | dict(zip(keys, s, strict=True))) for n, s in sources.items()),
        Row("Sunspots", "forecast"),
    ]


def uncalibrated(task: lj.Task, folder: Path) -> dict[str, float]:
    """The test scores of the model's own quantiles, as training scores them."""
    (model, params), test = lj.load_run(folder), task.held_out("test")

    def scores(index: jax.Array) -> tuple[dict[str, jax.Array], jax.Array]:
        batch = test.batch(index)
        return task.score(model.apply(params, batch.inputs)[1], batch), batch.scored.sum()

    each, counts = jax.lax.map(scores, np.arange(test.batches))
    return {name: np.average(own, weights=counts) for name, own in each.items()}


def coverage(bench: Bench) -> None:
    print_header("Series", "Coverage", "Uncalibrated", "Pinball", "Uncalibrated")
    for row, out, result in bench.runs(rows(bench.out / "data")):
        task = lj.load_config(row.config, row.overrides).task.load()
        both = result["metrics"], uncalibrated(task, out)
        covered, lost = ([own[name] for own in both] for name in ("coverage", "pinball"))
        print_row([row.label, *(f"{c:.3f}" for c in covered), *(f"{p:.4f}" for p in lost)])


if __name__ == "__main__":
    tables.main(__doc__, {"intervals": coverage})
