"""The test scores of the guesses that need no model."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from lstm_jax.tasks.batching import mapped
from lstm_jax.tasks.real.series.splits import PARTS
from lstm_jax.tasks.real.series.tabular import variances
from lstm_jax.tasks.real.series.windows import Windows, spaced
from lstm_jax.tasks.scoring import mean_scores
from lstm_jax.tasks.task import Batch, HeldOut, Scores, Task

_RESIDUAL_WINDOWS = 2000


def baseline_scores(
    task: Task, windows: Windows, quantiles: tuple[float, ...], trivial: str
) -> dict[str, float]:
    """Of each baseline under its name, and of the `trivial` one plainly too."""

    def test_of(data: dict[str, Any]) -> HeldOut:
        return dataclasses.replace(task, data=jax.device_put(data)).held_out("test")

    data = with_means(task.data)
    test, offsets = test_of(data), _error_quantiles(data, windows, quantiles, trivial)
    scores: dict[str, float] = {}
    for name in jax.eval_shape(test.batch, jnp.int32(0)).targets.guesses:
        rows = test_of(_where_referenced(data)) if name == "reference" else test

        def score(batch: Batch, name: str = name) -> Scores:
            guess = batch.targets.guesses[name][..., None] + offsets
            return windows.scores(guess, batch, quantiles)

        own = mean_scores(task, [rows], score)
        scores |= own if name == trivial else {}
        scores |= {f"{name}.{k}": v for k, v in own.items() if k in ("mse", "mae", "nse")}
    return scores


def with_means(data: dict[str, Any]) -> dict[str, Any]:
    """With each series' mean in training, or else that of all, which is 0."""
    training = data["parts"] == PARTS["training"]
    own = pd.DataFrame(data["targets"][training], dtype=float).groupby(data["owners"][training])
    means = own.mean().reindex(range(len(data["seasons"]))).fillna(0)
    return data | {"means": means.to_numpy(np.float32)}


def _error_quantiles(
    data: dict[str, Any], windows: Windows, quantiles: tuple[float, ...], name: str
) -> np.ndarray:
    """Of a baseline in training, at each step of the horizon, after a zero for the point."""
    if not quantiles:
        return np.zeros(1, np.float32)
    groups = data["targets"].shape[1] // windows.group

    def errors(data: dict[str, Any], origins: Array) -> Array:
        batch = windows.gather(data, origins, origins % groups)
        missed = batch.targets.values - batch.targets.guesses[name]
        assert batch.scored is not None
        return jnp.where(batch.scored, missed, jnp.nan)

    origins = spaced(data["origins"]["training"], _RESIDUAL_WINDOWS)
    sample = mapped(errors, data, origins, windows.batch_rows)
    sample[0] = np.where(np.isnan(sample).all(axis=0), 0, sample[0])
    offsets = np.nanquantile(sample, quantiles, axis=(0, 2)).T
    return np.pad(offsets, ((0, 0), (1, 0)))[:, None].astype(np.float32)


def _where_referenced(data: dict[str, Any]) -> dict[str, Any]:
    """With only the targets that the reference predicts, whose variance its efficiency needs."""
    targets = np.where(np.isnan(data["reference"]), np.nan, data["targets"])
    own = variances(targets, data["parts"], data["owners"], len(data["seasons"]))
    return data | {"targets": targets, "variances": own}
