"""The windows of a table: where they start, and how one is gathered and scored. None is stored."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from lstm_jax.tasks.batching import in_batches
from lstm_jax.tasks.real.series.splits import PARTS
from lstm_jax.tasks.scores import mean_over
from lstm_jax.tasks.task import Batch, HeldOut, Scores

Normalize = Literal["mean", "last", "none"]

MAX_WINDOW = 100_000
# In standardised units, which ties a forecast to the scale of the training data.
FORMAT_1_VARIANCE_FLOOR = 1e-3
_ROWS_PER_BATCH = 50_000


class Targets(NamedTuple):
    """In standardised units. A model's output is multiplied by `spread` and added to `centre`."""

    values: Float[Array, "batch horizon targets"]
    centre: Float[Array, "batch 1 targets"]
    spread: Float[Array, "batch 1 targets"]
    variance: Float[Array, "batch 1 targets"]
    """Of each target in this split, which the efficiency is relative to."""
    guesses: dict[str, Array]
    """Those of the baselines."""


class Windows(NamedTuple):
    """`context` rows, then `horizon` rows whose targets and past covariates are hidden.

    Attributes:
        group: How many targets one window has: all, or one.
        groups: How many windows it takes to have all the targets.
        season: The seasonal baseline's period in rows, unless it is that of the calendar.
        shows_targets: Whether the context has the targets.
    """

    context: int
    horizon: int
    patch: int
    group: int
    groups: int
    normalize: Normalize
    shows_targets: bool
    season: int | None
    uneven: bool
    quantiles: tuple[float, ...]

    def validate(self) -> None:
        """Raises `ValueError` unless the settings fit together."""
        if self.context % self.patch or self.horizon % self.patch:
            raise ValueError(f"patch must divide both context and horizon; got {self.patch}")
        if self.context + self.horizon > MAX_WINDOW:
            raise ValueError(f"context and horizon together may have at most {MAX_WINDOW:,} rows")
        if self.uneven and self.patch > 1:
            raise ValueError("uneven needs a patch of 1")
        if list(self.quantiles) != sorted(set(self.quantiles)):
            raise ValueError(f"quantiles must increase; got {list(self.quantiles)}")

    @property
    def trivial(self) -> str:
        """The baseline whose scores have the model's own names."""
        return "seasonal_naive" if self.shows_targets else "mean"

    @property
    def batch_rows(self) -> int:
        """How many windows to score or predict at once."""
        return min(max(_ROWS_PER_BATCH // (self.context + self.horizon), 1), 512)

    def origins(self, data: dict[str, Any], split: str) -> np.ndarray:
        """The first row of each horizon. A forecast's lies in one split, and has a past."""
        owners, inside = data["owners"], data["parts"] == PARTS[split]
        rows = np.flatnonzero(inside)
        first, end = (
            np.searchsorted(owners[rows], owners[rows], side) for side in ("left", "right")
        )
        seen = np.append(0, np.cumsum(~np.isnan(data["targets"]).all(axis=1)))
        usable = seen[np.minimum(rows + self.horizon, rows[end - 1] + 1)] > seen[rows]
        if self.shows_targets:
            since = np.maximum(rows - self.context, np.searchsorted(owners, owners[rows]))
            usable &= (np.arange(len(rows)) + self.horizon <= end) & (seen[rows] > seen[since])
        elif split != "training":
            usable &= (np.arange(len(rows)) - first) % self.horizon == 0
        if not usable.any():
            raise ValueError(
                f"the {split} split has no window of {self.horizon} rows with a target; its "
                f"longest series has {(end - first).max()} rows. Shorten the horizon, or move "
                "train_until and validate_until"
            )
        return rows[usable].astype(np.int32)

    def sample(self, data: dict[str, Any], key: PRNGKeyArray, count: int) -> Batch:
        """Of the training split."""
        origin_key, group_key = jax.random.split(key)
        origins = jax.random.choice(origin_key, jnp.asarray(data["origins"]["training"]), (count,))
        return self.gather(data, origins, jax.random.randint(group_key, (count,), 0, self.groups))

    def held_out(self, data: dict[str, Any], split: str) -> HeldOut:
        """Each of the split's origins, once for each group."""
        origins = jnp.asarray(data["origins"][split])

        def batch(items: Array) -> Batch:
            return self.gather(data, origins[items // self.groups], items % self.groups)

        return in_batches(len(origins) * self.groups, self.batch_rows, batch)

    def gather(self, data: dict[str, Any], origins: Array, groups: Array) -> Batch:
        """The windows whose horizons start at the rows `origins`, for those groups of targets."""
        data = {name: jnp.asarray(data[name]) for name in data if name != "origins"}
        columns = (groups[:, None] * self.group + jnp.arange(self.group))[:, None]
        owner, part = data["owners"][origins][:, None], data["parts"][origins][:, None]

        def read(name: str, offsets: Array, by_target: bool = True) -> Array:
            """NaN outside the origin's own series."""
            rows = origins[:, None] + offsets
            safe = jnp.clip(rows, 0, len(data["owners"]) - 1)
            inside = (rows == safe) & (data["owners"][safe] == owner)
            values = data[name][safe[..., None], columns] if by_target else data[name][safe]
            return jnp.where(inside[..., None], values, jnp.nan)

        before, ahead = jnp.arange(-self.context, 0), jnp.arange(self.horizon)
        history, values = read("targets", before), read("targets", ahead)
        if "reach" in data:  # As if the series had begun so many rows before each origin.
            history = jnp.where(
                (before >= -data["reach"][origins, None])[..., None], history, jnp.nan
            )
        centre, spread = self._normalizers(history, "scale_free" in data)
        past = [read("past", before, by_target=False)]
        if self.shows_targets:
            scaled = jnp.where(spread > 0, (history - centre) / spread, 0)
            past = [scaled, ~jnp.isnan(history), *past]
        steps = jnp.concatenate([before, ahead])
        known = read("known", steps, by_target=False)
        static = jnp.broadcast_to(
            data["static"][owner], (*known.shape[:2], data["static"].shape[1])
        )
        hidden = jnp.pad(jnp.concatenate(past, axis=-1), ((0, 0), (0, self.horizon), (0, 0)))
        inputs = jnp.nan_to_num(jnp.concatenate([hidden, static, known], axis=-1))

        guesses = {}
        if "means" in data:
            mean = data["means"][owner[..., None], columns]
            guesses["mean"] = jnp.broadcast_to(mean, values.shape)
        if self.shows_targets:
            naive = jnp.broadcast_to(_last(history), values.shape)
            season = data["seasons"][owner]
            seasonal = read("targets", ahead % season - season)
            guesses = {"naive": naive, "seasonal_naive": _or_else(seasonal, naive)}
        if "reference" in data:
            guesses["reference"] = read("reference", ahead)
        variance = data["variances"][part[..., None], owner[..., None], columns]
        same_split = data["parts"].at[origins[:, None] + ahead].get(mode="clip") == part
        return Batch(
            inputs.reshape(len(origins), len(steps) // self.patch, -1),
            Targets(values, centre, spread, variance, guesses),
            ~jnp.isnan(values) & same_split[..., None],
        )

    def decode(self, outputs: Array, targets: Targets) -> Float[Array, "batch horizon targets _"]:
        """A model's point prediction, and then its quantiles, which sorting keeps from crossing."""
        outputs = outputs[:, self.context // self.patch :].reshape(*targets.values.shape, -1)
        outputs = jnp.concatenate([outputs[..., :1], jnp.sort(outputs[..., 1:])], axis=-1)
        return targets.centre[..., None] + targets.spread[..., None] * outputs

    def scores(self, predicted: Array, batch: Batch) -> Scores:
        """Of what `decode` gives, in standardised units."""
        targets: Targets = batch.targets
        errors = jnp.nan_to_num(targets.values)[..., None] - predicted
        terms = score_terms(jnp, errors, self.quantiles)
        scores = {name: mean_over(own, batch.scored) for name, own in terms.items()}
        if not self.shows_targets:
            scores["nse"] = 1 - mean_over(terms["mse"] / targets.variance, batch.scored)
        return scores | ({"loss": scores["mse"] + scores["pinball"]} if self.quantiles else {})

    def _normalizers(self, history: Array, scale_free: bool) -> tuple[Array, Array]:
        ones = jnp.ones_like(history[:, :1])
        if self.normalize == "none":
            return 0 * ones, ones
        last = _last(history)
        mean = jnp.nan_to_num(jnp.nanmean(history, axis=1, keepdims=True))
        if scale_free:  # Less the last value, a flat context has no variance even by rounding.
            spread = jnp.sqrt(_or_else(jnp.nanvar(history - last, axis=1, keepdims=True), ones))
            return mean if self.normalize == "mean" else last, spread
        variance = _or_else(jnp.nanvar(history, axis=1, keepdims=True), ones)
        spread = jnp.sqrt(variance + FORMAT_1_VARIANCE_FLOOR)
        return (mean, spread) if self.normalize == "mean" else (last, ones)


def score_terms(xp: Any, errors: Any, levels: tuple[float, ...]) -> dict[str, Any]:
    """What each score is the mean of. The last axis has the point's error, then the quantiles'."""
    point, missed, nominal = errors[..., 0], errors[..., 1:], xp.array(levels)
    terms = {"mse": point**2, "mae": abs(point)}
    if levels:
        covered = (missed[..., -1] <= 0) & ((missed[..., 0] >= 0) | (len(levels) == 1))
        terms["pinball"] = xp.maximum(nominal * missed, (nominal - 1) * missed)
        terms["coverage"] = covered.astype(point.dtype)
    return terms


def spaced(items: np.ndarray, most: int) -> np.ndarray:
    """At `most` so many of the items, evenly spaced."""
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def _last(history: Array) -> Array:
    """The last value that is there, or else the training mean."""
    newest_first = history[:, ::-1]
    latest = jnp.argmax(~jnp.isnan(newest_first), axis=1, keepdims=True)
    return jnp.nan_to_num(jnp.take_along_axis(newest_first, latest, axis=1))


def _or_else(values: Array, others: Array) -> Array:
    return jnp.where(jnp.isnan(values), others, values)
