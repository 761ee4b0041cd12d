"""The scores of final forecasts, and what a user should be told of them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lstm_jax.tasks.real.series.encoded import Forecasts
from lstm_jax.tasks.real.series.windows import score_terms

_RIVALS = {
    "naive": "the naive forecast, which repeats the last value,",
    "seasonal_naive": "the seasonal naive forecast, which repeats the last season,",
    "mean": "the mean of the training split",
    "reference": "the reference",
}


def scores(made: Forecasts, levels: tuple[float, ...]) -> dict[str, float]:
    """As `Windows.scores` gives of a model's own outputs, in units of the training deviation."""
    errors = (made.actual[..., None] - made.predicted) / made.deviation[..., None]
    terms = score_terms(np, errors[~np.isnan(made.actual)], levels)
    own = {name: float(each.mean()) for name, each in terms.items()}
    return own | ({"loss": own["mse"] + own["pinball"]} if levels else {})


def cautions(
    made: Forecasts, levels: tuple[float, ...], where: str, tolerance: float
) -> dict[str, str]:
    """By their subject. Coverage may be off by the `tolerance`."""
    found = {}
    if rivals := _better(made):
        best = min(rivals, key=rivals.__getitem__)
        found["baseline"] = (
            f"{where}, {_RIVALS[best]} did better than the model: its mean squared error was "
            f"{100 * (1 - rivals[best]):.3g}% lower"
        )
    if levels:
        covered, several = scores(made, levels)["coverage"], len(levels) > 1
        nominal = levels[-1] - levels[0] * several
        # At 98%, five points less would be more than three times the misses.
        if abs(covered - nominal) > tolerance * np.sqrt(nominal * (1 - nominal) / 0.16) + 1e-9:
            what = "interval held" if several else "quantile was at or above"
            fault = ("low", "high", "narrow", "wide")[2 * several + (covered > nominal)]
            found["coverage"] = (
                f"{where}, the {100 * nominal:.4g}% {what} {100 * covered:.3g}% of the values, "
                f"so its coverage is off: it was too {fault}"
            )
    return found


def without_width(predicted: np.ndarray, names: Sequence[str]) -> Iterator[str]:
    """A note if an interval would pass for certainty. `predicted` has one origin of each series."""
    closed = (predicted[..., 1] == predicted[..., -1]).all(axis=1).any(axis=1)
    if predicted.shape[-1] > 2 and closed.any():
        yield (
            f"the interval has no width for {closed.sum()} series, such as "
            f"{names[closed.argmax()]!r}, whose last rows show no variation to measure it by; "
            "give more of their past"
        )


def _better(made: Forecasts) -> Mapping[str, float]:
    """The baselines that did better, each with its share of the model's error where both exist."""
    ours, shares = ((made.actual - made.predicted[..., 0]) / made.deviation) ** 2, {}
    for name, guess in made.guesses.items():
        theirs = ((made.actual - guess) / made.deviation) ** 2
        both = ~np.isnan(theirs)
        # Rounding should not part two perfect forecasts.
        if (own := theirs[both].sum()) < (total := ours[both].sum()) - 1e-9 * both.sum():
            shares[name] = float(own / total)
    return shares
