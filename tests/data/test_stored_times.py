"""Times that a workbook or Parquet holds as something other than text."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lstm_jax.data.series import Columns, read_series
from lstm_jax.data.table import Reading

NEW_YEAR = 45292  # Of 2024, as a spreadsheet counts.


def read(path, time=("t",)):
    return read_series(path, Columns(time, None, ["y"]), Reading())


def workbook(path, header, forms, rows):
    book = openpyxl.Workbook()
    book.active.append(header)
    for number, row in enumerate(rows, 2):
        book.active.append(row)
        for column, form in enumerate(forms, 1):
            book.active.cell(number, column).number_format = form
    book.save(path / "t.xlsx")
    return path / "t.xlsx"


def test_hours_that_drift_are_whole_hours(tmp_path):
    rows = [(NEW_YEAR + row * 0.0416666088, row) for row in range(300) if row != 7]
    series = read(workbook(tmp_path, ["t", "y"], ["m/d/yy h:mm"], rows))
    assert series.times.tolist() == list(pd.date_range("2024", periods=300, freq="h").delete(7))


@pytest.mark.parametrize("time", [("t",), ("t", "hour")])
@pytest.mark.parametrize("form", ["h:mm", "[h]:mm"])
def test_the_24th_hour_is_the_next_midnight(tmp_path, form, time):
    rows = [(NEW_YEAR + row // 24, (row % 24 + 1) / 24, row) for row in range(48)]
    series = read(workbook(tmp_path, ["t", "hour", "y"], ["yyyy-mm-dd", form], rows), time)
    assert series.times.tolist() == list(pd.date_range("2024-01-01 01:00", periods=48, freq="h"))


@pytest.mark.parametrize("step", ["M", "Q", "Q-MAR", "Y", "W", "D", "h"])
def test_a_period_stands_for_its_start(tmp_path, step):
    periods = pd.period_range("2020-01", periods=30, freq=step, name="t")
    pd.DataFrame({"y": np.arange(30.0)}, periods).to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet").times.tolist() == list(periods.to_timestamp())


def test_a_zone_in_parquet_keeps_its_clock(tmp_path):
    days = pd.date_range("2024-03-25", periods=30, tz="Europe/Berlin", name="t")
    pd.DataFrame({"y": np.arange(30.0)}, days).to_parquet(tmp_path / "t.parquet")
    series = read(tmp_path / "t.parquet")
    assert list(series.stamps.written()) == list(days) and str(series.step()) == "1 day"
