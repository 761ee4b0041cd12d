"""Calibration and final values. The nets here are simple functions, and are not trained."""

import dataclasses
import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from lstm_jax.tasks.application import Request
from lstm_jax.tasks.real.series.anomalies import Anomalies
from lstm_jax.tasks.real.series.calibration import Memory, calibrated
from lstm_jax.tasks.real.series.forecast import Forecast
from lstm_jax.tasks.real.series.regress import Regress

LEVELS, STEPS = (0.1, 0.9), np.arange(2000)
NOISE = np.random.default_rng(0).normal(size=len(STEPS))
DAYS = pd.date_range("2020-01-01", periods=400)


def corrected(values, levels=LEVELS, width=0.2, point=0.0, floor=-np.inf, lengths=None):
    """The quantiles of a model that always says the same for three leads, and the true values."""
    actual = np.lib.stride_tricks.sliding_window_view(values, 3)[..., None]
    said = point + np.array([0, *(width * (level - 0.5) for level in levels)])
    owners = np.repeat(np.arange(len(lengths or [0])), lengths or len(actual))
    memory = Memory.blank((owners[-1] + 1, 3, 1), len(levels))
    floors = np.full((len(actual), 1, 1), floor)
    issued, _ = calibrated(
        np.tile(said, (*actual.shape, 1)), actual, floors, owners, levels, memory
    )
    return issued[:, :, 0, 1:], actual


@pytest.mark.parametrize("width", [0, 0.2, 20])
@pytest.mark.parametrize(
    "values",
    [NOISE, NOISE * np.exp(STEPS / 300), NOISE - STEPS / 50, NOISE**3],
    ids=["steady", "growing", "declining", "heavy"],
)
def test_an_interval_covers_its_share_at_each_lead_and_holds_its_point(values, width):
    quantiles, actual = (part[500:] for part in corrected(values, width=width))
    inside = (quantiles[..., :1] <= actual) & (actual <= quantiles[..., 1:])
    np.testing.assert_allclose(inside.mean(axis=0), 0.8, atol=0.03)
    assert (quantiles[..., 0] <= 0).all() and (quantiles[..., 1] >= 0).all()


@pytest.mark.parametrize("levels", [(0.9,), (0.5,), (0.025, 0.25, 0.5, 0.75, 0.975)])
def test_each_quantile_has_its_share_below_it(levels):
    quantiles, actual = (part[500:] for part in corrected(np.exp(NOISE / 2) - 1, levels))
    np.testing.assert_allclose((actual <= quantiles).mean(axis=(0, 1)), levels, atol=0.03)
    assert (np.diff(quantiles) >= 0).all()


def test_a_value_changes_no_forecast_until_its_row_has_passed():
    before, after = (corrected(NOISE[:200] + late * (STEPS[:200] >= 100))[0] for late in (0, 50))
    assert np.flatnonzero((before != after).any(axis=(1, 2)))[0] == 101


def test_series_of_any_lengths_are_calibrated_apart():
    together = corrected(NOISE[:152], lengths=[30, 0, 100, 20])[0]
    np.testing.assert_allclose(together[:30], corrected(NOISE[:32])[0])
    np.testing.assert_allclose(together[30:130], corrected(NOISE[30:132])[0])


def test_an_interval_keeps_the_zeros_that_a_series_mostly_has():
    quantiles, _ = corrected(40.0 * (NOISE > 1.9), width=5, point=1.2, floor=0)
    assert quantiles.min() == 0 and (quantiles[..., 0] == 0).mean() > 0.95


def net(inputs):
    """Too sure of itself, and too low."""
    return None, 0.1 * jnp.cumsum(inputs[..., :1], axis=1) + jnp.array([-1.0, -0.1, 0.1])


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """A table in which one shop opens in the test split, its task after a report, and that."""
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("shops") / "shops.csv"
    own = {
        "large": random.poisson(500, 400),
        "rare": 30 * (random.random(400) < 0.1),
        "signed": random.normal(size=400),
        "late": random.poisson(6, 400),
    }
    table = pd.concat(pd.DataFrame({"shop": n, "day": DAYS, "y": y}) for n, y in own.items())
    table = table[(table.shop != "late") | (table.day >= DAYS[345])]
    table.to_csv(path, index=False)
    task = Forecast(str(path), "day", "y", "shop", context=12, horizon=4, quantiles=LEVELS).load()
    report = task.report(net)
    fitted = json.loads(json.dumps(task.fitted | report.fitted))
    return table, dataclasses.replace(task, fitted=fitted), report


def answer(task, table, folder, model=net):
    table.to_csv(folder / "new.csv", index=False)
    return task.predict(model, Request(folder / "new.csv"))


@pytest.mark.parametrize("scale", [1, 1e-6])
def test_predict_gives_what_the_test_did_in_any_units(shops, tmp_path, scale):
    table, task, _ = shops
    made = task.encoded.scored(task.tested(net)[0])
    wanted = made.predicted[task.source.times[made.origins] == DAYS[380]].reshape(-1, 3)
    given = answer(task, table[table.day < DAYS[380]].assign(y=lambda t: t.y * scale), tmp_path)
    np.testing.assert_allclose(given.content.iloc[:, 2:] / scale, wanted, 1e-3, 1e-3)


def test_train_and_predict_say_that_a_baseline_did_better_and_that_coverage_is_off(tmp_path):
    table = pd.DataFrame({"t": STEPS[:200], "y": np.maximum(STEPS[:200], 170) ** 2})
    table.to_csv(tmp_path / "t.csv", index=False)
    task = Forecast(str(tmp_path / "t.csv"), "t", "y", context=12, horizon=4, quantiles=LEVELS)
    report = (task := task.load()).report(net)
    better, coverage = report.notes
    assert "naive forecast" in better and "did better" in better and "too narrow" in coverage
    task = dataclasses.replace(task, fitted=task.fitted | report.fitted)
    assert answer(task, table, tmp_path).notes[:2] == [better, coverage]


def test_a_context_alone_is_calibrated_as_at_the_end_of_the_test(shops, tmp_path):
    table, task, _ = shops
    whole, tail = (answer(task, t, tmp_path).content for t in (table, table[table.day > DAYS[-13]]))
    pd.testing.assert_frame_equal(whole, tail, atol=1e-3)


@pytest.mark.parametrize("level", [0, 3e-7, 500])
def test_a_flat_series_keeps_its_level_in_any_units(shops, tmp_path, level):
    table, task, _ = shops
    given = answer(task, table[table.day > DAYS[-13]].assign(y=level), tmp_path)
    np.testing.assert_allclose(given.content.iloc[:, 2:], level, 1e-5)


def test_an_interval_with_no_width_is_noted(shops, tmp_path):
    table, task, _ = shops
    tail = table[table.day > DAYS[-13]].assign(y=np.arange(48))
    for given, count in ((tail, 0), (tail.assign(y=tail.y.where(tail.shop != "rare", 0)), 1)):
        notes = answer(task, given, tmp_path).notes
        assert sum("no width for 1 series, such as 'rare'" in note for note in notes) == count


def test_the_scores_are_those_of_the_final_forecasts(shops):
    _, task, report = shops
    made = task.encoded.scored(task.tested(net)[0])
    (point, low, high), actual = np.moveaxis(made.predicted, -1, 0), made.actual
    assert report.metrics["coverage"] == np.mean((low <= actual) & (actual <= high))
    losses = [abs(actual - q) * abs(p - (actual < q)) for p, q in ((0.1, low), (0.9, high))]
    assert report.metrics["pinball"] == pytest.approx(np.mean(losses / made.deviation))
    assert (low <= point).all() and (point <= high).all()
    signed = made.owners == task.source.names.index("signed")
    assert low[~signed].min() == 0 and point[signed].min() < 0


def test_a_regression_moves_its_quantiles_to_those_of_its_validation_errors(tmp_path):
    pd.DataFrame({"t": STEPS, "x": 1, "y": NOISE}).to_csv(tmp_path / "t.csv", index=False)
    task = Regress(str(tmp_path / "t.csv"), "t", "y", inputs="x", context=2, quantiles=LEVELS)
    table = task.load().report(lambda x: (None, jnp.zeros((*x.shape[:2], 3)))).files["predictions"]
    wanted = np.quantile(NOISE[1400:1700], LEVELS)
    np.testing.assert_allclose(table[["y q0.1", "y q0.9"]].iloc[0], wanted, atol=1e-3)


def test_the_start_of_a_file_is_judged_as_far_as_it_can_be(tmp_path):
    def warming(inputs):
        """Far off until it has read eight values."""
        return None, 20.0 * (jnp.cumsum(inputs[..., 1:2], axis=1) < 8)

    table = pd.DataFrame({"t": STEPS, "y": 10 + NOISE})
    table.to_csv(tmp_path / "t.csv", index=False)
    task = Anomalies(str(tmp_path / "t.csv"), "t", "y").load()
    task = dataclasses.replace(task, fitted=task.fitted | task.report(warming).fitted)
    table.loc[50:59, "y"], table.loc[20, "y"] = 1000, np.nan
    given = answer(task, table[:80], tmp_path, warming)
    assert list(given.content.start) == [50]
    assert sum("cannot be judged" in note for note in given.notes) == 2
