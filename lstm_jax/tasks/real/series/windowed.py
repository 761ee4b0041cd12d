"""Training and scoring on windows of a table, which forecasting and regression share."""

import abc
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.service import Service
from lstm_jax.core.types import Count, Free
from lstm_jax.data import series as tables
from lstm_jax.data.series import Series
from lstm_jax.data.step import Step
from lstm_jax.data.table.labels import indices
from lstm_jax.data.table.table import as_tuple
from lstm_jax.tasks.application import Net, Report, Share, finite
from lstm_jax.tasks.batching import in_batches
from lstm_jax.tasks.real.series import baselines, features, verdicts
from lstm_jax.tasks.real.series.estimates import Estimates, Forecasts, ages, standardised_forecasts
from lstm_jax.tasks.real.series.folds import Fold, FoldBy, with_own_scales
from lstm_jax.tasks.real.series.serving import Served
from lstm_jax.tasks.real.series.splits import PARTS, UNUSED, split_by_time
from lstm_jax.tasks.real.series.tabular import Tabular
from lstm_jax.tasks.real.series.windows import Windows, spaced
from lstm_jax.tasks.task import Batch, HeldOut, Scores, Split, batchwise

MAX_WINDOW = 100_000
# Beyond this, a validation takes evenly spaced windows. Format 1 tested on so many too.
_MOST_ORIGINS, _FORMAT_1_TEST_ORIGINS = 3000, 20_000
_COVERAGE_TOLERANCE = 0.05
# What a report adds to `fitted`. It belongs to one set of weights, which training would replace.
_OF_THE_WEIGHTS = ("calibration", "cautions", "tested", "thresholds")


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
        kept = {name: own for name, own in fitted.items() if name not in _OF_THE_WEIGHTS}
        task = dataclasses.replace(self, fitted=kept)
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
        return baselines.baseline_scores(self, self.windows, self.quantiles, self.trivial)

    def test_forecasts(self, net: Net) -> Forecasts:
        """The final ones, from every origin of the test split. Their rows are those of `source`."""
        return self._scored(self._tested(net)[0])

    def uncalibrated_scores(self, net: Net) -> dict[str, float]:
        """On the test split, of the model's own quantiles."""
        made = self._forecasts(net, self.source, self.data, self.data["origins"]["test"])
        return verdicts.scores(self._scored(made), self.quantiles)

    def service(self) -> Service:
        return Served(self.windows, self.roles, self.fitted, self.uneven, self.quantiles).service()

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
        if self.format_1:
            return fitted
        signed = {name: features.signed(series, name, training) for name in self.roles.targets}
        return fitted | {"signed": signed, "scale_free": self.windows.normalize != "none"}

    def _arrays(self, series: Series, steps: Sequence[Step], parts: np.ndarray) -> dict[str, Any]:
        each = series.steps(steps[0]) if len(steps) == 1 else steps
        seasons = np.array(list(map(self._season, each)), np.int32)
        # Traced code has no `fitted`, and so learns of this from the arrays.
        marks = {"scale_free": np.True_} if self.fitted.get("scale_free") else {}
        return super()._arrays(series, steps, parts) | {"seasons": seasons} | marks

    def _names(self, series: Series) -> list[str]:
        """As `fitted` knows them. A new file continues a run's only series."""
        return self.fitted["files"] if len(self.fitted["files"]) == 1 else series.names

    def _values(self, series: Series) -> np.ndarray:
        return series.values[list(self.roles.targets)].to_numpy(float)

    def _floors(self, series: Series, origins: np.ndarray) -> np.ndarray:
        """Zero for a target that was negative neither in training nor before the origin."""
        owners = series.owners[origins]
        negatives = np.pad(np.cumsum(self._values(series) < 0, axis=0), ((1, 0), (0, 0)))
        signed = negatives[origins] > negatives[np.searchsorted(series.owners, owners)]
        for index, name in enumerate(self.roles.targets):
            known = self.fitted.get("signed", {}).get(name)
            if self.windows.shows_targets:
                signed[:, index] |= (indices(self._names(series), known or []) >= 0)[owners]
            else:  # A regression reads no target, so only training can tell.
                signed[:, index] = known != []
        return np.where(signed, -np.inf, 0)[:, None]

    def _forecasts(
        self, net: Net, series: Series, data: dict[str, Any], origins: np.ndarray
    ) -> Forecasts:
        """With the model's own quantiles, and all the actual values that the series have."""
        owners, floors = series.owners[origins], self._floors(series, origins)
        data = baselines.with_means(data)
        outputs, guesses = standardised_forecasts(net, self.windows, data, origins)
        mean, deviation = (scaler[owners, None] for scaler in self._scalers(series))
        predicted = finite(mean[..., None] + deviation[..., None] * outputs)
        # Zeros come back from float32 as a trace, which would leave them outside an interval.
        predicted[abs(predicted) < 1e-6 * abs(mean[..., None])] = 0
        if "signed" in self.fitted:  # A run of format 1 keeps the means that it had.
            predicted[..., 0] = np.maximum(predicted[..., 0], floors)
        guesses = {name: mean + deviation * guess for name, guess in guesses.items()}
        rows = origins[:, None] + np.arange(self.horizon)
        actual = self._values(series).take(rows, axis=0, mode="clip")
        made = Forecasts(origins, owners, predicted, actual, guesses, deviation, floors)
        return made.scoring(rows < np.searchsorted(series.owners, owners, "right")[:, None])

    def _horizons(self, series: Series, rows: np.ndarray) -> np.ndarray:
        """The origins from which `rows` are predicted one horizon after another."""
        return rows[ages(series.owners[rows]) % self.horizon == 0]

    def _rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.data["parts"] == PARTS[split])

    def _new_arrays(self, series: Series, step: Step) -> dict[str, Any]:
        return self._arrays(series, [step], np.full(len(series.times), UNUSED, np.int8))

    @abc.abstractmethod
    def _tested(self, net: Net) -> tuple[Forecasts, dict[str, Any]]:
        """The final forecasts for the test split's rows, and what to add to `fitted`."""

    def _scored(self, made: Forecasts, split: str = "test") -> Forecasts:
        made = made.take(np.searchsorted(made.origins, self.data["origins"][split]))
        return made.scoring(self.data["parts"].take(made.rows, mode="clip") == PARTS[split])

    def _judged(self, net: Net) -> tuple[Estimates, Forecasts, Report]:
        """The test split by row and by origin, and a report of all but files."""
        made, fitted = self._tested(net)
        scored = self._scored(made)
        metrics = verdicts.scores(scored, self.quantiles)
        if not self.windows.shows_targets:
            variance = self.data["variances"][PARTS["test"], scored.owners, None]
            errors = (scored.actual - scored.predicted[..., 0]) / scored.deviation
            metrics["nse"] = 1 - np.nanmean(errors**2 / variance)
        cautions = verdicts.cautions(scored, self.quantiles, "in the test", _COVERAGE_TOLERANCE)
        fitted |= {"cautions": cautions}
        judged = Report({}, metrics, fitted=fitted, notes=list(cautions.values()))
        return made.by_row(self.source, self._rows("test")), scored, judged
