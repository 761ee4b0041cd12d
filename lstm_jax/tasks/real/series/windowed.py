"""Training and scoring on windows of a table, which forecasting and regression share."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.service import Service
from lstm_jax.core.types import Count, Free
from lstm_jax.data import series as tables
from lstm_jax.data.series import Series
from lstm_jax.data.step import Step
from lstm_jax.data.table.table import as_tuple
from lstm_jax.tasks.application import Net, Share, finite
from lstm_jax.tasks.batching import in_batches, mapped
from lstm_jax.tasks.real.series import features
from lstm_jax.tasks.real.series.folds import Fold, FoldBy, with_own_scales
from lstm_jax.tasks.real.series.serving import Served
from lstm_jax.tasks.real.series.splits import PARTS, UNUSED, split_by_time
from lstm_jax.tasks.real.series.tabular import Tabular, variances
from lstm_jax.tasks.real.series.windows import Windows, spaced
from lstm_jax.tasks.scoring import mean_scores
from lstm_jax.tasks.task import Batch, HeldOut, Scores, Split, batchwise

MAX_WINDOW = 100_000
_RESIDUAL_WINDOWS = 2000
# Beyond this, a validation takes evenly spaced windows. Format 1 tested on so many too.
_MOST_ORIGINS, _FORMAT_1_TEST_ORIGINS = 3000, 20_000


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
        actual: NaN where it is missing, or outside the origin's split.
        guesses: Those of the baselines.
        deviation: That of the training split, `(origins, 1, targets)`.
    """

    origins: np.ndarray
    owners: np.ndarray
    predicted: np.ndarray
    actual: np.ndarray
    guesses: dict[str, np.ndarray]
    deviation: np.ndarray


class Windowed(Tabular):
    """Predicts `horizon` rows after reading `context` rows.

    Attributes:
        context: The rows that the model reads first.
        horizon: The rows after those, which it predicts.
        patch: How many rows the model takes in one step.
        quantiles: Those to predict, besides the mean.
        train_until: The end of the training split, as a share of the times, or as the last day,
            month or year in it.
        validate_until: The end of the validation split, in the same terms.
        test_until: The end of the test split, in the same terms. Later rows are not used.
        split_each_file: Whether those ends apply to each file alone. It suits only files that
            have nothing to do with each other, since one may then be trained on another's future.
        folds: How many times to train and test, each time on another part of the test split.
        fold_by: Whether the parts are stretches of "time", each tested after a refit on all that
            came before, or groups of "series" that are held out of training.
        fold: Trains only this one of the folds, counted from 1.
        trivial: The baseline whose scores have the model's own names.
        without: What follows for a series that has no row in a split.
    """

    context: Free[Count] = 96
    horizon: Free[Count] = 24
    patch: Count = 1
    quantiles: tuple[Share, ...] = ()
    train_until: Free[float | str] = 0.7
    validate_until: Free[float | str] = 0.85
    test_until: Free[float | str] = 1.0
    split_each_file: Free[bool] = dataclasses.field(default=False, kw_only=True)
    folds: Free[Count] = dataclasses.field(default=1, kw_only=True)
    fold_by: Free[FoldBy] = dataclasses.field(default="time", kw_only=True)
    fold: Free[Count | None] = dataclasses.field(default=None, kw_only=True)

    trivial: ClassVar[str]
    without: ClassVar[dict[str, str]] = {
        "training": "they are scaled as all others together",
        "test": "they are not tested",
    }

    def validate(self) -> None:
        super().validate()
        self._fold.validate()
        if self.context % self.patch or self.horizon % self.patch:
            raise ValueError(f"patch must divide both context and horizon; got {self.patch}")
        if self.context + self.horizon > MAX_WINDOW:
            raise ValueError(f"context and horizon together may have at most {MAX_WINDOW:,} rows")
        if self.uneven and self.patch > 1:
            raise ValueError("uneven needs a patch of 1")
        if list(self.quantiles) != sorted(set(self.quantiles)):
            raise ValueError(f"quantiles must increase; got {list(self.quantiles)}")

    @property
    def windows(self) -> Windows:
        """By default, those of regression."""
        return Windows(
            self.context, self.horizon, self.patch, len(self.roles.targets), "none", False
        )

    @property
    def objective(self) -> str:  # type: ignore[override]
        return "loss" if self.quantiles else "mse"

    @property
    def output_size(self) -> int:
        return self.patch * self.windows.group * (1 + len(self.quantiles))

    def load(self) -> Self:
        ends = {n: getattr(self, n) for n in ("train_until", "validate_until", "test_until")}
        files, steps = [], []
        for path in self._paths():
            read = self._read(path)
            steps.append(self._step(read))
            files.append(self._filled(read, steps[-1], path))
        series = tables.stacked(files)
        divided = files if self.split_each_file or self.format_1 else [series]
        in_time = np.concatenate(
            [self._fold.in_time(own.times, split_by_time(own.times, ends)) for own in divided]
        )
        parts = self._fold.of_series(series, in_time)
        training = parts == PARTS["training"]
        fitted = self.fitted or with_own_scales(self._fit(series, training, steps), series, in_time)
        task = dataclasses.replace(self, fitted=fitted)
        series.notes.extend(self._absences(series, in_time))
        data = task._arrays(series, steps, parts)
        most = {"validation": _MOST_ORIGINS}
        most |= {"test": _FORMAT_1_TEST_ORIGINS} if self.format_1 else {}
        origins = {split: self.windows.origins(data, split) for split in PARTS}
        data["origins"] = origins | {split: spaced(origins[split], most[split]) for split in most}
        return dataclasses.replace(task, data=data, source=series, notes=series.notes)

    def other_folds(self) -> tuple[Self, ...]:
        return tuple(dataclasses.replace(self, fold=n, fitted={}) for n in self._fold.others)

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        origins = jnp.asarray(self.data["origins"]["training"])
        origin_key, group_key = jax.random.split(key)
        groups = jax.random.randint(group_key, (batch_size,), 0, self._groups)
        drawn = jax.random.choice(origin_key, origins, (batch_size,))
        return self.windows.gather(self.data, drawn, groups)

    def held_out(self, split: Split) -> HeldOut:
        origins = jnp.asarray(self.data["origins"][split])

        def batch(items: Array) -> Batch:
            return self.windows.gather(
                self.data, origins[items // self._groups], items % self._groups
            )

        return in_batches(len(origins) * self._groups, self.windows.batch_rows, batch)

    @batchwise
    def score(self, predictions: Array, batch: Batch) -> Scores:
        predicted = self.windows.decode(predictions, batch.targets)
        return self.windows.scores(predicted, batch, self.quantiles)

    def baseline(self) -> dict[str, float]:
        """A baseline's quantiles are its guess, plus those of its errors in training."""
        data = self._with_means(self.data)
        test = self._test_of(data)
        offsets = self._error_quantiles()
        scores: dict[str, float] = {}
        for name in jax.eval_shape(test.batch, jnp.int32(0)).targets.guesses:
            rows = self._test_of(_where_referenced(data)) if name == "reference" else test

            def score(batch: Batch, name: str = name) -> Scores:
                guess = batch.targets.guesses[name][..., None] + offsets
                return self.windows.scores(guess, batch, self.quantiles)

            own = mean_scores(self, [rows], score)
            scores |= own if name == self.trivial else {}
            scores |= {f"{name}.{k}": v for k, v in own.items() if k in ("mse", "mae", "nse")}
        return scores

    def test_forecasts(self, net: Net) -> Forecasts:
        """The final ones, from every origin of the test split. Their rows are those of `source`."""
        return self._forecasts(net, self.source, self.data, self.data["origins"]["test"])

    def service(self) -> Service:
        quantiles = len(self.quantiles)
        return Served(self.windows, self.roles, self.fitted, self.uneven, quantiles).service()

    @property
    def _fold(self) -> Fold:
        return Fold(self.folds, self.fold_by, self.fold)

    @property
    def _groups(self) -> int:
        return len(self.roles.targets) // self.windows.group

    def _season(self, step: Step) -> int:
        return 1

    def _absences(self, series: Series, parts: np.ndarray) -> Iterator[str]:
        several = len(as_tuple(self.path)) > 1
        advice = ". For files that are unrelated, set task.split_each_file" * several
        for split, consequence in self.without.items():
            if absent := set(range(len(series.names))) - set(
                np.unique(series.owners[parts == PARTS[split]])
            ):
                yield (
                    f"{len(absent)} series, such as {series.names[min(absent)]!r}, have no row in "
                    f"the {split} split, so {consequence}{advice}"
                )
        for name in self.roles.reference:
            if series.values[name][parts == PARTS["test"]].isna().all():
                yield f"{name!r} has no value in the test split, so it is not scored"

    def _filled(self, series: Series, step: Step, path: Any) -> Series:
        # No window, and no baseline, reaches across a longer gap than this.
        longest = max(self.context, self._season(step)) + self.horizon
        return series if self.uneven else tables.without_gaps(series, step, longest, path)

    def _fit(self, series: Series, training: np.ndarray, steps: list[Step]) -> dict[str, Any]:
        fitted = super()._fit(series, training, steps)
        # Without the targets' past, a model could not know the scale of a series that is new.
        if self.windows.shows_targets and len(series.names) > 1:
            for name in self.roles.targets:
                fitted["columns"][name]["series"] = features.fit_each_series(series, name, training)
        return fitted

    def _arrays(self, series: Series, steps: Sequence[Step], parts: np.ndarray) -> dict[str, Any]:
        each = series.steps(steps[0]) if len(steps) == 1 else steps
        seasons = np.array(list(map(self._season, each)), np.int32)
        return super()._arrays(series, steps, parts) | {"seasons": seasons}

    def _test_of(self, data: dict[str, Any]) -> HeldOut:
        return dataclasses.replace(self, data=jax.device_put(data)).held_out("test")

    def _with_means(self, data: dict[str, Any]) -> dict[str, Any]:
        """For the baseline: each series' mean in training, or else that of all, which is 0."""
        training = data["parts"] == PARTS["training"]
        own = pd.DataFrame(data["targets"][training], dtype=float).groupby(data["owners"][training])
        means = own.mean().reindex(range(len(data["seasons"]))).fillna(0)
        return data | {"means": means.to_numpy(np.float32)}

    def _error_quantiles(self) -> np.ndarray:
        """Of the trivial baseline at each step of the horizon, after a zero for the point."""
        if not self.quantiles:
            return np.zeros(1, np.float32)

        def errors(data: dict[str, Any], origins: Array) -> Array:
            batch = self.windows.gather(data, origins, origins % self._groups)
            missed = batch.targets.values - batch.targets.guesses[self.trivial]
            assert batch.scored is not None
            return jnp.where(batch.scored, missed, jnp.nan)

        origins = spaced(self.data["origins"]["training"], _RESIDUAL_WINDOWS)
        sample = mapped(errors, self._with_means(self.data), origins, self.windows.batch_rows)
        sample[0] = np.where(np.isnan(sample).all(axis=0), 0, sample[0])
        quantiles = np.nanquantile(sample, self.quantiles, axis=(0, 2)).T
        return np.pad(quantiles, ((0, 0), (1, 0)))[:, None].astype(np.float32)

    def _forecasts(
        self, net: Net, series: Series, data: dict[str, Any], origins: np.ndarray
    ) -> Forecasts:
        groups, owners = self._groups, series.owners[origins]

        def by_origin(values: Array) -> Array:
            values = values.reshape(-1, groups, *values.shape[1:]).swapaxes(1, 2)
            return jax.lax.collapse(values, 2, 4)

        def predict(data: dict[str, Any], origins: Array) -> Any:
            every = jnp.tile(jnp.arange(groups), len(origins))
            batch = self.windows.gather(data, origins.repeat(groups), every)
            predicted = self.windows.decode(net(batch.inputs)[1], batch.targets)
            return jax.tree.map(by_origin, (predicted, batch.targets.guesses, batch.scored))

        per_batch = -(-self.windows.batch_rows // groups)
        predicted, guesses, scored = mapped(
            predict, self._with_means(data), origins.astype(np.int32), per_batch
        )
        mean, deviation = (scaler[owners, None] for scaler in self._scalers(series))
        values = series.values[list(self.roles.targets)].to_numpy(float)
        actual = values.take(origins[:, None] + np.arange(self.horizon), axis=0, mode="clip")
        return Forecasts(
            origins,
            owners,
            finite(mean[..., None] + deviation[..., None] * predicted),
            np.where(scored, actual, np.nan),
            {name: mean + deviation * guess for name, guess in guesses.items()},
            deviation,
        )

    def _estimate(
        self, net: Net, series: Series, data: dict[str, Any], rows: np.ndarray
    ) -> Estimates:
        """For `rows`, which follow each other within a series, one horizon after another."""
        owners = series.owners[rows]
        ahead = (np.arange(len(rows)) - np.searchsorted(owners, owners)) % self.horizon
        made = self._forecasts(net, series, data, rows[ahead == 0])
        which = np.cumsum(ahead == 0) - 1
        guesses = {name: guess[which, ahead] for name, guess in made.guesses.items()}
        return Estimates(
            series.take(rows), made.predicted[which, ahead], guesses, made.deviation[which, 0]
        )

    def _estimate_split(self, net: Net, split: str) -> Estimates:
        rows = np.flatnonzero(self.data["parts"] == PARTS[split])
        return self._estimate(net, self.source, self.data, rows)

    def _estimate_new(self, net: Net, series: Series, step: Step, rows: np.ndarray) -> Estimates:
        data = self._arrays(series, [step], np.full(len(series.times), UNUSED, np.int8))
        return self._estimate(net, series, data, rows)


def _where_referenced(data: dict[str, Any]) -> dict[str, Any]:
    """With only the targets that the reference predicts, whose variance its efficiency needs."""
    targets = np.where(np.isnan(data["reference"]), np.nan, data["targets"])
    own = variances(targets, data["parts"], data["owners"], len(data["seasons"]))
    return data | {"targets": targets, "variances": own}
