"""Folders that a release wrote still open. Each archive is written once, and never again.

It holds a `run` and a `sweep` without their plots, their data, and what `predict` printed.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import assert_close
from typer.testing import CliRunner

import lstm_jax as lj
from lstm_jax.run.cli import app
from lstm_jax.run.folder import FORMAT


@pytest.fixture(autouse=True, params=range(1, FORMAT + 1), ids="format-{}".format)
def unpacked(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def printed(command):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def outcome(folder):
    result = json.loads(Path(folder, "result.json").read_text())
    return result["metrics"], result["selection"]["score"], dict(np.load(f"{folder}/params.npz"))


def test_a_run_predicts_as_it_did():
    printed("predict run sales.csv --out now.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv("run.txt"), rtol=1e-4)


def test_a_run_resumes_to_the_end_that_it_had():
    wanted = outcome("run")
    shutil.rmtree("run/checkpoints/4")
    assert "from step 2" in printed("train run/config.yaml --out run --resume")
    assert_close(outcome("run"), wanted, 1e-4)


def test_a_sweep_predicts_as_it_did_and_gives_up_its_other_member():
    sampled = printed("predict sweep --prompt the --length 30 --temperature 3")
    assert sampled == Path("sweep.txt").read_text()
    _, params = lj.load_run(lj.extract("sweep", 0).folder)
    members = np.load("sweep/members/0/params.npz")
    np.testing.assert_array_equal(params["head"]["kernel"], members["head.kernel"][0])


def test_a_sweep_resumes_to_the_end_that_it_had():
    wanted = pd.read_csv("sweep/results.csv")
    shutil.rmtree("sweep/members/0/checkpoints/4")
    for name in ("members/0/result.json", "results.csv"):
        Path("sweep", name).unlink()
    lj.sweep("sweep/sweep.yaml", out="sweep", resume=True, quiet=True)
    pd.testing.assert_frame_equal(pd.read_csv("sweep/results.csv"), wanted, rtol=1e-4)


def test_a_folder_of_a_later_format_is_refused():
    for folder in ("run", "sweep"):
        Path(folder, "result.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(lj.RunError, match="a later version of lstm-jax wrote run"):
        lj.load_run("run")
    with pytest.raises(lj.RunError, match="a later version of lstm-jax wrote sweep"):
        lj.extract("sweep", 0)


def test_damaged_scalers_are_refused():
    fitted = Path("run/fitted.json")
    fitted.write_text(fitted.read_text().replace('"mean"', '"mian"'))
    with pytest.raises(lj.RunError, match=r"fitted\.json is damaged"):
        lj.load_run("run")
