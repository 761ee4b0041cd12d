"""Which rows each fold sees, and its errors against their definitions."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

from lstm_jax.tasks.real.series import breakdown
from lstm_jax.tasks.real.series.accuracy import Sums
from lstm_jax.tasks.real.series.encoded import Forecasts
from lstm_jax.tasks.real.series.forecast import Forecast
from lstm_jax.tasks.real.series.regress import Regress
from lstm_jax.tasks.real.series.splits import PARTS

RANDOM = np.random.default_rng(0)
NAMES, ROWS, TESTED = list("abcde"), 100, 85
VALUES = np.array([[1], [1e3], [0.01], [5], [1]]) * RANDOM.gamma(2, size=(5, ROWS))
VALUES[4] += 1e9
TABLE = pd.DataFrame(
    {
        "id": np.repeat(NAMES, ROWS),
        "day": np.tile(pd.date_range("2021-01-01", periods=ROWS), 5),
        "x": RANDOM.normal(size=5 * ROWS),
        "y": VALUES.ravel(),
    }
)


@pytest.fixture
def make(tmp_path):
    def make(kind=Forecast, table=TABLE, **settings):
        table.to_csv(tmp_path / "table.csv", index=False)
        settings |= {"inputs" if kind is Regress else "past": "x", "context": 4, "horizon": 3}
        return kind(str(tmp_path / "table.csv"), "day", "y", "id", **settings).load()

    return make


def rows(task, split):
    return task.data["parts"].reshape(5, ROWS) == PARTS[split]


def test_folds_in_time_refit_at_each_origin(make):
    last = make(folds=3)
    folds = [*(task.load() for task in last.other_folds()), last]
    for task, start in zip(folds, (85, 90, 95), strict=True):
        counts = [start - 15, 15, 5, 95 - start]
        assert (task.data["parts"].reshape(5, ROWS) == np.repeat(range(4), counts)).all()


def test_each_series_is_held_out_once(make):
    whole = make(folds=3, fold_by="series")
    folds = [task.load() for task in whole.other_folds()]
    np.testing.assert_array_equal(whole.data["parts"], make().data["parts"])
    np.testing.assert_array_equal(sum(rows(task, "test") for task in folds), rows(whole, "test"))
    for task in folds:
        seen = (rows(task, "training") | rows(task, "validation")).any(axis=1)
        assert (seen != rows(task, "test").any(axis=1)).all()


@pytest.mark.parametrize("kind", [Forecast, Regress])
@pytest.mark.parametrize("by", ["time", "series"])
def test_nothing_that_a_fold_learns_from_depends_on_its_test(make, kind, by):
    task = make(kind, folds=2, fold_by=by, fold=1)
    tested = rows(task, "test")
    unseen = np.arange(ROWS) >= TESTED if by == "time" else tested.any(axis=1, keepdims=True)

    def changed(where):
        factor = np.where(np.broadcast_to(where, tested.shape).ravel(), 7, 1)
        table = TABLE.assign(x=TABLE["x"] * factor, y=TABLE["y"] * factor)
        return make(kind, table, folds=2, fold_by=by, fold=1)

    @jax.jit
    def seen(task):
        batches = task.sample(jax.random.key(0), 64, 0), task.held_out("validation").batch(0)
        return [(b.inputs, jax.numpy.where(b.scored, b.targets.values, 0)) for b in batches]

    assert changed(tested).fitted == task.fitted
    jax.tree.map(np.testing.assert_array_equal, seen(changed(unseen)), seen(task))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": 16}, "only 15 times"),
        ({"folds": 6, "fold_by": "series"}, "only 5 series"),
        ({"fold_by": "series"}, "folds must be 2 or more"),
        ({"folds": 2, "fold": 3}, "at most folds"),
    ],
)
def test_folds_that_cannot_be_are_refused(make, settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings)


@pytest.mark.parametrize("by", ["time", "series"])
def test_pooled_folds_have_each_test_row_once_with_its_time_zone(make, by):
    table = TABLE.assign(day=TABLE["day"].dt.tz_localize("Europe/Berlin"))
    own = make(table=table, folds=2, fold_by=by, quantiles=(0.1, 0.9))
    tasks = [task.load() for task in own.other_folds()] + [own] * (by == "time")

    def net(inputs):
        return None, jax.numpy.zeros((*inputs.shape[:2], 3)) + np.array([0, -1, 1])

    folds = [task.report(net).evidence for task in tasks]
    pooled = folds[0].pooled(folds).files["predictions"]
    tested = table[np.tile(np.arange(ROWS) >= TESTED, 5)]
    assert list(pd.to_datetime(pooled["day"], utc=True)) == list(tested["day"])
    np.testing.assert_allclose(pooled["y actual"], tested["y"])
    for number, fold in enumerate(folds, 1):
        np.testing.assert_allclose(
            pooled["y"][pooled["fold"] == number], fold.estimates.predicted[:, 0, 0], atol=1e-2
        )


def forecasts(task):
    """Made up, as arrays `(series, origins, leads)` too."""
    origins = task.data["origins"]["test"]
    actual = VALUES.ravel()[origins[:, None] + np.arange(3)][..., None]
    deviation = VALUES.std(axis=1)[origins // ROWS, None, None]
    point = actual + deviation * RANDOM.normal(0.3, size=actual.shape)
    predicted = point[..., None] + deviation[..., None] * np.array([0, -1, 1])
    guesses = {task.windows.trivial: 0 * actual + VALUES.mean(axis=1)[origins // ROWS, None, None]}
    made = Forecasts(
        origins, origins // ROWS, predicted, actual, guesses, deviation, -np.inf * deviation
    )
    return made, *(a.reshape(5, -1, 3) for a in (actual, *np.moveaxis(predicted, -1, 0)))


def test_errors_by_series_and_lead_follow_their_definitions(make):
    task = make(quantiles=(0.1, 0.9))
    made, actual, point, low, high = forecasts(task)
    report = breakdown.report(task, Sums.of(task, made))
    unit = abs(VALUES[:, 7:TESTED] - VALUES[:, : TESTED - 7]).mean(axis=1)
    scaled, covered = abs(point - actual) / unit[:, None, None], (low <= actual) & (actual <= high)
    for name, axes in {"by-series": (1, 2), "by-lead": (0, 1)}.items():
        table = report.files[name].query("method == 'model'")
        wanted = {"mase": scaled, "coverage": covered, "bias": point - actual}
        for column, terms in (wanted | {"below q0.1": actual <= low}).items():
            np.testing.assert_allclose(table[column], terms.mean(axes), 1e-4)
        np.testing.assert_allclose(table["rmse"], ((point - actual) ** 2).mean(axes) ** 0.5, 1e-4)
    assert report.metrics == pytest.approx({"mase": scaled.mean()})
    (by_lead,) = report.files["errors-by-lead"].graphs
    quantiles, coverage = report.files["calibration"].graphs
    np.testing.assert_allclose(by_lead.lines["model"], [[1, 2, 3], scaled.mean((0, 1))], 1e-5)
    below = [(actual <= low).mean(), (actual <= high).mean()]
    np.testing.assert_allclose(quantiles.lines["model"], [[0.1, 0.9], below])
    np.testing.assert_allclose(coverage.lines["model"][1], covered.mean((0, 1)))


def test_efficiencies_of_pooled_folds_are_those_of_all_their_rows(make):
    task = make(Regress, quantiles=(0.1, 0.9))
    made, actual, point, *_ = forecasts(task)
    halves = [jax.tree.map(lambda a, n=n: a[n::2], made) for n in range(2)]
    report = breakdown.report(task, Sums.together([Sums.of(task, half) for half in halves]))
    nse, kge = [], []
    for seen, said in zip(actual.reshape(5, -1), point.reshape(5, -1), strict=True):
        nse.append(1 - ((said - seen) ** 2).mean() / seen.var())
        ratios = np.corrcoef(seen, said)[0, 1], said.std() / seen.std(), said.mean() / seen.mean()
        kge.append(1 - np.linalg.norm(np.array(ratios) - 1))
    table = report.files["by-series"].query("method == 'model'")
    np.testing.assert_allclose(table[["nse", "kge"]].T, [nse, kge], 1e-4)
    medians = [report.metrics[name] for name in ("median_nse", "median_kge")]
    np.testing.assert_allclose(medians, np.median([nse, kge], axis=1), 1e-5)


def test_a_constant_series_has_no_scaled_error_or_efficiency(make):
    task = make(Regress, TABLE.assign(y=2.0))
    made = forecasts(dataclasses.replace(task, quantiles=(0.1, 0.9)))[0]
    made = made._replace(actual=0 * made.actual + 2, predicted=made.predicted[..., :1])
    assert not breakdown.report(task, Sums.of(task, made)).metrics
