"""Correcting a forecaster's quantiles by the errors that are known at each origin.

It is quantile tracking, the adaptive conformal method of Angelopoulos, Candès and Tibshirani
(2023): a miss moves a quantile out, and a hit moves it in, until they balance at its level. Here
the moves are in units of the recent error, which answers faster to a change of scale or level.
"""

from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

# The rates at which a mean forgets, with each error.
_SLOW, _FAST = 0.02, 0.25
# The steps of the width at all leads together, of that at one lead, and of one quantile.
_WIDTH_STEP, _LEAD_STEP, _QUANTILE_STEP = 0.1, 0.01, 0.02
# The weight of a normal distribution beside the model's quantiles, and of the recent bias.
_NORMAL, _BIAS = 0.25, 0.5
# A recent error that differs from the usual one by less than about this share is taken for chance.
_CHANCE = 0.3


class Memory(NamedTuple):
    """What errors have taught. Each array is `(series, horizon, targets, ...)`.

    Attributes:
        counts: Of the errors.
        usual, recent: Slow and fast means of their sizes.
        bias: A fast mean of the errors themselves.
        shifts: Of each quantile, in units of the error.
    """

    counts: np.ndarray
    usual: np.ndarray
    recent: np.ndarray
    bias: np.ndarray
    shifts: np.ndarray

    @classmethod
    def blank(cls, shape: tuple[int, ...], quantiles: int) -> Self:
        """One that leaves a model's quantiles as they are."""
        counts, usual, recent, bias = np.zeros((4, *shape))
        return cls(counts, usual, recent, bias, np.zeros((*shape, quantiles)))

    def take(self, series: np.ndarray | slice) -> Self:
        """Of some of the series."""
        return type(self)(*(part[series] for part in self))

    def times(self, factors: np.ndarray) -> Self:
        """As if the errors had been so many times larger."""
        return self._replace(
            usual=self.usual * factors, recent=self.recent * factors, bias=self.bias * factors
        )

    def correction(self, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What multiplies each quantile's distance from the point, and what is then added."""
        usual, recent = (own.sum(axis=1, keepdims=True) for own in (self.usual, self.recent))
        change = np.log(np.maximum(ratio(recent, usual), 1e-3))
        unit = self.usual * np.exp(change**3 / (change**2 + _CHANCE**2))
        # Errors of both signs are noise, and only a run of one sign is a bias.
        bias = _BIAS * self.bias * np.minimum(ratio(self.bias, unit) ** 2, 1)
        shifts = self.shifts + _NORMAL * np.sqrt(np.pi / 2) * normal
        return 1 - _NORMAL * (self.counts > 0)[..., None], bias[..., None] + unit[
            ..., None
        ] * shifts

    def learn(self, errors: np.ndarray, steps: np.ndarray) -> None:
        """In place, from one error at each lead. One that is not known is NaN."""
        counts, usual, recent, bias, shifts = self
        known = ~np.isnan(errors)
        counts += known
        evenly, sizes = 1 / np.maximum(counts, 1), abs(errors)
        for mean, value, rate in (
            (usual, sizes, _SLOW),
            (recent, sizes, _FAST),
            (bias, errors, _FAST),
        ):
            mean += np.where(known, np.maximum(rate, evenly) * (value - mean), 0)
        shifts += steps


def calibrated(
    predicted: np.ndarray,
    actual: np.ndarray,
    floors: np.ndarray,
    owners: np.ndarray,
    levels: tuple[float, ...],
    memory: Memory,
) -> tuple[np.ndarray, Memory]:
    """`predicted` with corrected quantiles, and the memory after each series' last origin.

    Args:
        predicted: The point and then the quantiles, `(origins, horizon, targets, 1 + quantiles)`.
            The origins of a series are consecutive rows.
        actual: NaN for those not to learn from. Each is read only once its own row has passed.
        floors: The least that a quantile may be, `(origins, 1, targets)`.
        owners: Each origin's series in `memory`, in order.
        levels: Of the quantiles.
        memory: That before each series' first origin.
    """
    lengths = np.bincount(owners, minlength=len(memory.counts))
    # With the longest first, those that have origins left are always a slice.
    order = np.argsort(-lengths, kind="stable")
    firsts, memory = (np.cumsum(lengths) - lengths)[order], memory.take(order)
    normal, leads = normal_quantiles(levels), np.arange(predicted.shape[1])
    issued, nominal = predicted.copy(), np.array(levels)
    for age, count in enumerate(np.searchsorted(-lengths[order], -np.arange(lengths.max()))):
        rows, own = firsts[:count] + age, memory.take(slice(count))
        point, (kept, added) = predicted[rows, ..., :1], own.correction(normal)
        moved = point + kept * (predicted[rows, ..., 1:] - point) + added
        issued[rows, ..., 1:] = bounded(moved, point, floors[rows], levels)

        due = rows[:, None] - np.minimum(leads, age), leads
        values, then = np.where((leads <= age)[:, None], actual[due], np.nan), issued[due]
        own.learn(values - then[..., 0], _steps(values, then, nominal, normal))
    return issued, memory.take(np.argsort(order))


def bounded(
    quantiles: np.ndarray, point: np.ndarray, floors: np.ndarray, levels: tuple[float, ...]
) -> np.ndarray:
    """In order, above their floors, and around the point."""
    quantiles = np.maximum(np.sort(quantiles), floors[..., None])
    if is_interval(levels):
        quantiles[..., :1] = np.minimum(quantiles[..., :1], point)
        quantiles[..., -1:] = np.maximum(quantiles[..., -1:], point)
    return quantiles


def is_interval(levels: tuple[float, ...]) -> bool:
    """Whether there are quantiles on both sides of the median."""
    return levels[0] < 0.5 < levels[-1]


def normal_quantiles(levels: tuple[float, ...]) -> np.ndarray:
    """Those of the standard normal distribution."""
    return np.array([NormalDist().inv_cdf(level) for level in levels])


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Zero where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


def _steps(
    values: np.ndarray, issued: np.ndarray, levels: np.ndarray, normal: np.ndarray
) -> np.ndarray:
    """Down the slope of the pinball loss. Leads and quantiles share most, since each is noisy."""
    values, point, quantiles = values[..., None], issued[..., :1], issued[..., 1:]
    above, below = values > quantiles, values < quantiles
    slopes = levels * above + (levels - 1) * below
    known = np.maximum((values == values).sum(axis=1, keepdims=True), 1)

    def shared(each: np.ndarray) -> np.ndarray:
        return each.sum(axis=1, keepdims=True) / known

    widening = 2 * (slopes @ normal)[..., None] / max(normal @ normal, 1)
    steps = normal * (_WIDTH_STEP * shared(widening) + _LEAD_STEP * widening)
    steps += _QUANTILE_STEP * shared(slopes)
    # One that the point or a floor holds in place would pile up steps, to be undone later.
    held = (values == quantiles) | ((quantiles == point) & (steps * normal < 0))
    return np.where(held, 0, steps)
