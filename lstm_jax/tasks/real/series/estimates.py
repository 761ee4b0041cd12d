"""A model's predictions in the file's units, by origin or by row."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lstm_jax.data.series import Series
from lstm_jax.tasks.application import Net
from lstm_jax.tasks.batching import mapped
from lstm_jax.tasks.real.series.windows import Windows


class Estimates(NamedTuple):
    """For some rows, in the file's units. Each array is `(rows, targets, ...)`.

    Attributes:
        predicted: The point prediction, and then each quantile.
        guesses: Those of the baselines.
        deviation: That of the training split.
    """

    series: Series
    predicted: np.ndarray
    guesses: dict[str, np.ndarray]
    deviation: np.ndarray


class Forecasts(NamedTuple):
    """From some origins, in the file's units. Each array is `(origins, horizon, targets, ...)`.

    Attributes:
        origins: The row of each horizon's first step, in order. Its lead is 1.
        owners: The series of each origin.
        predicted: The point prediction, and then each quantile.
        actual: NaN where it is missing, or not to be scored.
        guesses: Those of the baselines.
        deviation: That of the training split, `(origins, 1, targets)`.
        floors: Zero where a target was never negative, or else -inf, `(origins, 1, targets)`.
    """

    origins: np.ndarray
    owners: np.ndarray
    predicted: np.ndarray
    actual: np.ndarray
    guesses: dict[str, np.ndarray]
    deviation: np.ndarray
    floors: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        """The one that each origin and lead is of. The last may be past its series' end."""
        return self.origins[:, None] + np.arange(self.actual.shape[1])

    def take(self, which: np.ndarray) -> Self:
        """Those of some origins."""
        return jax.tree.map(lambda part: part[which], self)

    def scoring(self, scored: np.ndarray) -> Self:
        """With the actual values of only these origins and leads."""
        return self._replace(actual=np.where(scored[..., None], self.actual, np.nan))

    def by_row(self, series: Series, rows: np.ndarray) -> Estimates:
        """For `rows`, which follow each other within a series, one horizon after another."""
        ahead = ages(series.owners[rows]) % self.actual.shape[1]
        which = np.searchsorted(self.origins, rows - ahead)
        guesses = {name: guess[which, ahead] for name, guess in self.guesses.items()}
        return Estimates(
            series.take(rows), self.predicted[which, ahead], guesses, self.deviation[which, 0]
        )


def ages(owners: np.ndarray) -> np.ndarray:
    """How many rows of its own series are above each."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners)


def standardised_forecasts(
    net: Net, windows: Windows, data: dict[str, Any], origins: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The model's and the baselines', with the groups of targets side by side."""
    groups = data["targets"].shape[1] // windows.group

    def by_origin(values: Array) -> Array:
        return jax.lax.collapse(values.reshape(-1, groups, *values.shape[1:]).swapaxes(1, 2), 2, 4)

    def predict(data: dict[str, Any], origins: Array) -> Any:
        every = jnp.tile(jnp.arange(groups), len(origins))
        batch = windows.gather(data, origins.repeat(groups), every)
        predicted = windows.decode(net(batch.inputs)[1], batch.targets)
        return jax.tree.map(by_origin, (predicted, batch.targets.guesses))

    return mapped(predict, data, origins.astype(np.int32), -(-windows.batch_rows // groups))
