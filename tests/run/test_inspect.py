import json
import re
from pathlib import Path

import numpy as np
import pytest

import lstm_jax as lj
from lstm_jax.run.config import load_config
from lstm_jax.run.inspection import accuracy_by_length


def test_it_reports_the_closed_form_of_a_resting_rnn_and_draws_its_plots(cli):
    cell = {"type": "irnn", "features": 3, "identity_scale": 0.5, "input_scale": 0}
    lj.train("adding", {"model.cell": cell, "task.length": 30, "train.steps": 1}, out="run")
    params = dict(np.load("run/params.npz"))
    for name, array in params.items():
        if "layer_0" in name:
            params[name] = np.eye(3) / 2 if "recurrent" in name else np.ones_like(array)
            params[name] = np.float32(params[name])
    np.savez("run/params.npz", **params)
    printed = cli("inspect", "run", "--steps", 11).stdout
    assert f"lag 10: {0.5**11:.3g} from the output; {0.5**10:.3g} from the memory" in printed
    assert f"median {1 / np.log(2):.3g}" in printed and "by gate: 0.5\n" in printed
    for name in ("gradient", "activity"):
        assert Path(f"run/inspection/cell-0-{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("model", "titles"),
    [
        (
            {"cell": {"type": "gru", "features": 4}, "bidirectional": True, "zoneout": 0.1},
            ["GRU", "GRU, backwards"],
        ),
        (
            {"embedding": 8, "cell": {"type": "xlstm", "features": 8, "pattern": "ms", "heads": 2}},
            ["MLSTM", "SLSTM"],
        ),
    ],
    ids=["bidirectional", "xlstm"],
)
def test_it_finds_the_cells_of_any_model(cli, monkeypatch, model, titles):
    for module in ("runner", "inspection"):
        monkeypatch.setattr(f"lstm_jax.run.{module}.png", lambda *arguments: b"")
    lj.train("adding", {"model": model, "task.length": 6, "train.steps": 1}, out="run")
    printed = cli("inspect", "run").stdout
    assert re.findall(r"^cell \d: (.*)", printed, re.MULTILINE) == titles and "nan" not in printed


def test_the_accuracies_by_length_average_to_the_test_score(cli):
    cli("train", "reverse-string", "task.length=3", "task.test_length=9", "train.steps=60")
    run = Path("runs/reverse-string")
    task = load_config(run / "config.yaml").task
    lengths, accuracies = accuracy_by_length(task, *lj.load_run(run))
    score = json.loads((run / "result.json").read_text())["metrics"]["accuracy"]
    assert accuracies[0] == 1 and accuracies[lengths > 3].mean() == pytest.approx(score)
    cli("inspect", run, "--out", "plots")
    assert Path("plots/accuracy-by-length.png").stat().st_size


def test_a_folder_that_is_no_run_is_refused(refused):
    assert "nowhere" in refused("inspect", "nowhere") and not Path("nowhere").exists()
