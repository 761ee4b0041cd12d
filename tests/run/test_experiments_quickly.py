"""Quick mode checks the config of every row of a table, and trains the first for two steps."""

import runpy
import sys
from pathlib import Path

import pytest
from stand_ins import write_stand_ins

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


@pytest.mark.parametrize(
    ("script", "tables", "figures"),
    [
        ("hochreiter", 1, 0),
        ("gers", 3, 0),
        ("chomsky", 1, 1),
        ("xlstm_tasks", 2, 0),
        ("long_range", 1, 0),
        ("gradients", 2, 2),
        ("applications", 2, 0),
        ("intervals", 1, 0),
        ("odyssey", 1, 1),
        ("seq2seq", 2, 1),
        ("control", 3, 1),
    ],
)
def test_it_prints_its_tables_and_draws_its_figures(script, tables, figures, monkeypatch, capfd):
    for config in ("odyssey", "handwriting", "airline"):
        write_stand_ins(config, Path())
    for module in ("runner", "sweeps.report"):  # A run's own plots, and not the script's.
        monkeypatch.setattr(f"lstm_jax.run.{module}.png", lambda *arguments: b"")
    monkeypatch.syspath_prepend(EXPERIMENTS)
    monkeypatch.setattr(sys, "argv", [script, "--quick"])
    runpy.run_path(str(EXPERIMENTS / f"{script}.py"), run_name="__main__")
    printed = [table.splitlines() for table in capfd.readouterr().out.strip().split("\n\n")]
    assert len(printed) == tables and len(list(Path("runs/quick").glob("*.png"))) == figures
    for header, _, first, *_ in printed:
        assert first.count("|") == header.count("|") and "nan" not in first
