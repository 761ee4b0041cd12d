"""Series as the arrays that a model reads, and its predictions back in the file's units."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from lstm_jax.data.series import Series
from lstm_jax.data.step import Step
from lstm_jax.tasks.application import Net, finite
from lstm_jax.tasks.batching import mapped
from lstm_jax.tasks.real.series.scalers import Scalers
from lstm_jax.tasks.real.series.splits import PARTS, UNUSED, Parts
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


class Encoded(NamedTuple):
    """Some series, and as `data` what `Windows.gather` reads of them."""

    series: Series
    data: dict[str, Any]
    scalers: Scalers
    windows: Windows

    @classmethod
    def of(
        cls,
        series: Series,
        steps: Sequence[Step],
        scalers: Scalers,
        windows: Windows,
        parts: Parts | None = None,
    ) -> Self:
        """There is a step for each file. A new file has no `parts`."""
        roles, owners = scalers.roles, series.owners
        parts = np.full(len(owners), UNUSED, np.int8) if parts is None else parts
        known = [scalers.encoded(series, roles.known), scalers.calendar(series.times)]
        if windows.uneven:
            gaps = [series.gaps(step) for step in steps]
            own = gaps[0] if len(steps) == 1 else np.array(gaps)[owners, np.arange(len(owners))]
            known.append(np.log1p(own, dtype=np.float32)[:, None])
        firsts = series.values[list(roles.static)].groupby(owners).first()
        one_row_each = series.take(~series.follows)._replace(values=firsts)
        targets = scalers.standardised(series, roles.targets)
        each = series.steps(steps[0]) if len(steps) == 1 else steps
        data: dict[str, Any] = {
            "targets": targets,
            "past": scalers.encoded(series, roles.past),
            "known": np.concatenate(known, axis=1),
            "static": scalers.encoded(one_row_each, roles.static),
            "owners": owners,
            "parts": parts,
            "variances": variances(targets, parts, owners, len(series.names)),
            "seasons": np.array([windows.season or step.season for step in each], np.int32),
        }
        if roles.reference:
            data["reference"] = scalers.standardised(series, roles.reference)
        if scalers.fitted.get("scale_free"):  # Traced code has no `fitted` to learn this from.
            data["scale_free"] = np.True_
        return cls(series, data, scalers, windows)

    @property
    def names(self) -> list[str]:
        """Of the series, as `fitted` knows them."""
        return self.scalers.names(self.series)

    @property
    def values(self) -> np.ndarray:
        """Of the targets, in the file's units."""
        return self.series.values[list(self.scalers.roles.targets)].to_numpy(float)

    def rows(self, split: str | None = None) -> np.ndarray:
        """Those of a split, or all."""
        parts = self.data["parts"]
        return np.flatnonzero(parts == PARTS[split]) if split else np.arange(len(parts))

    def horizons(self, rows: np.ndarray) -> np.ndarray:
        """The origins from which `rows` are predicted one horizon after another."""
        return rows[ages(self.series.owners[rows]) % self.windows.horizon == 0]

    def forecasts(self, net: Net, origins: np.ndarray) -> Forecasts:
        """With the model's own quantiles, and all the actual values that the series have."""
        owners, floors = self.series.owners[origins], self._floors(origins)
        outputs, guesses = self._standardised(net, origins)
        mean, deviation = self.scalers.moments(self.names)[:, owners, None]
        predicted = finite(mean[..., None] + deviation[..., None] * outputs)
        # Zeros come back from float32 as a trace, which would leave them outside an interval.
        predicted[abs(predicted) < 1e-6 * abs(mean[..., None])] = 0
        if "signed" in self.scalers.fitted:  # A run of format 1 keeps the means that it had.
            predicted[..., 0] = np.maximum(predicted[..., 0], floors)
        guesses = {name: mean + deviation * guess for name, guess in guesses.items()}
        rows = origins[:, None] + np.arange(self.windows.horizon)
        actual = self.values.take(rows, axis=0, mode="clip")
        made = Forecasts(origins, owners, predicted, actual, guesses, deviation, floors)
        return made.scoring(rows < np.searchsorted(self.series.owners, owners, "right")[:, None])

    def scored(self, made: Forecasts, split: str = "test") -> Forecasts:
        """Those from the split's own origins, with only its own actual values."""
        made = made.take(np.searchsorted(made.origins, self.data["origins"][split]))
        return made.scoring(self.data["parts"].take(made.rows, mode="clip") == PARTS[split])

    def _floors(self, origins: np.ndarray) -> np.ndarray:
        """Zero for a target that was negative neither in training nor before the origin."""
        owners, shows_targets = self.series.owners[origins], self.windows.shows_targets
        signed = self.scalers.signed(self.names, shows_targets)[owners]
        if shows_targets:
            negatives = np.pad(np.cumsum(self.values < 0, axis=0), ((1, 0), (0, 0)))
            signed |= negatives[origins] > negatives[np.searchsorted(self.series.owners, owners)]
        return np.where(signed, -np.inf, 0)[:, None]

    def _standardised(self, net: Net, origins: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        """The model's forecasts and the baselines', with the groups of targets side by side."""
        windows, groups = self.windows, self.windows.groups

        def by_origin(values: Array) -> Array:
            grouped = values.reshape(-1, groups, *values.shape[1:])
            return jax.lax.collapse(grouped.swapaxes(1, 2), 2, 4)

        def predict(data: dict[str, Any], origins: Array) -> Any:
            every = jnp.tile(jnp.arange(groups), len(origins))
            batch = windows.gather(data, origins.repeat(groups), every)
            predicted = windows.decode(net(batch.inputs)[1], batch.targets)
            return jax.tree.map(by_origin, (predicted, batch.targets.guesses))

        rows = -(-windows.batch_rows // groups)
        return mapped(predict, with_means(self.data), origins.astype(np.int32), rows)


def ages(owners: np.ndarray) -> np.ndarray:
    """How many rows of its own series are above each."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners)


def with_means(data: dict[str, Any]) -> dict[str, Any]:
    """With each series' mean in training, or else that of all, which is 0."""
    training = data["parts"] == PARTS["training"]
    own = pd.DataFrame(data["targets"][training], dtype=float).groupby(data["owners"][training])
    means = own.mean().reindex(range(len(data["seasons"]))).fillna(0)
    return data | {"means": means.to_numpy(np.float32)}


def variances(targets: np.ndarray, parts: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """By split, series and target. Where a target is constant, it is that of the training split."""
    every = pd.MultiIndex.from_product([[*PARTS.values(), UNUSED], range(count)])
    groups = pd.DataFrame(targets, dtype=float).groupby([parts, owners])
    own = groups.var(ddof=0).reindex(every).to_numpy()
    return np.where(own > 1e-12, own, 1).astype(np.float32).reshape(UNUSED + 1, count, -1)
