"""Changing one word of a config trains any registered cell from the command line."""

import dataclasses
import json
from pathlib import Path

import pytest

import lstm_jax as lj


def suitable_config(cell):
    """A shipped config whose inputs `cell` can read, with the overrides that make it tiny."""
    if cell.num_feature_axes > 1:
        return "bouncing", "task.size=4"
    if cell.needs_raw_inputs:
        return ("fading",)
    has_chrono = "chrono_horizon" in {field.name for field in dataclasses.fields(cell)}
    return "adding", *["model.cell.chrono_horizon=4"] * has_chrono


@pytest.mark.parametrize("name", lj.list_cells())
def test_it_trains(cli, name, monkeypatch):
    # Drawing the plot would take as long as the training.
    monkeypatch.setattr("lstm_jax.run.show.plots.png", lambda *arguments: b"")
    config = suitable_config(lj.make_cell(name, features=4))
    tiny = "model.cell.features=8", "task.length=4", "train.steps=400", "train.eval_every=200"
    cli("train", *config, f"model.cell.type={name}", *tiny, "--out", "run")
    result = json.loads(Path("run/result.json").read_text())
    # Not that the loss falls: it does over a dead cell too, as the head learns the mean.
    # A Phased LSTM reads the phase and not the gap, so it only nears the best without gaps. The
    # mean scores 13 times that.
    share = 1.5 if name == "phased_lstm" else 0.6
    assert result["metrics"]["mse"] < share * result["baseline"]["mse"]
