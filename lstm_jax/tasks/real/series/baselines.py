"""The test scores of the guesses that need no model."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lstm_jax.tasks.batching import mapped
from lstm_jax.tasks.real.series.encoded import variances, with_means
from lstm_jax.tasks.real.series.windows import Windows, spaced
from lstm_jax.tasks.scoring import mean_scores
from lstm_jax.tasks.task import Batch, Scores, Task

_RESIDUAL_WINDOWS = 2000


def baseline_scores(task: Task, windows: Windows) -> dict[str, float]:
    """Of each baseline under its name, and of the trivial one plainly too."""
    data = with_means(task.data)
    test, offsets = windows.held_out(jax.device_put(data), "test"), _error_quantiles(data, windows)
    scores: dict[str, float] = {}
    for name in jax.eval_shape(test.batch, jnp.int32(0)).targets.guesses:
        rows = test
        if name == "reference":
            rows = windows.held_out(jax.device_put(_where_referenced(data)), "test")

        def score(batch: Batch, name: str = name) -> Scores:
            guess = batch.targets.guesses[name][..., None] + offsets
            return windows.scores(guess, batch)

        own = mean_scores(task, [rows], score)
        scores |= own if name == windows.trivial else {}
        scores |= {f"{name}.{k}": v for k, v in own.items() if k in ("mse", "mae", "nse")}
    return scores


def _error_quantiles(data: dict[str, Any], windows: Windows) -> np.ndarray:
    """Of the trivial one in training, at each step of the horizon, after a zero for the point."""
    if not windows.quantiles:
        return np.zeros(1, np.float32)

    def errors(data: dict[str, Any], origins: Array) -> Array:
        batch = windows.gather(data, origins, origins % windows.groups)
        missed = batch.targets.values - batch.targets.guesses[windows.trivial]
        assert batch.scored is not None
        return jnp.where(batch.scored, missed, jnp.nan)

    origins = spaced(data["origins"]["training"], _RESIDUAL_WINDOWS)
    sample = mapped(errors, data, origins, windows.batch_rows)
    sample[0] = np.where(np.isnan(sample).all(axis=0), 0, sample[0])
    offsets = np.nanquantile(sample, windows.quantiles, axis=(0, 2)).T
    return np.pad(offsets, ((0, 0), (1, 0)))[:, None].astype(np.float32)


def _where_referenced(data: dict[str, Any]) -> dict[str, Any]:
    """With only the targets that the reference predicts, whose variance its efficiency needs."""
    targets = np.where(np.isnan(data["reference"]), np.nan, data["targets"])
    own = variances(targets, data["parts"], data["owners"], len(data["seasons"]))
    return data | {"targets": targets, "variances": own}
