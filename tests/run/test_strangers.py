"""Opening someone's run executes nothing that came with it."""

import json
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import lstm_jax as lj
from lstm_jax.core.registry import imported_only
from lstm_jax.run.cli import main

THEIR_CODE = """
import pathlib
import lstm_jax as lj

pathlib.Path("ran").touch()

class Cell(lj.cells.LSTM):
    pass
"""


@pytest.fixture
def theirs(text_run, monkeypatch):
    """A run that names a class beside it, which Python could find."""
    shutil.copytree(text_run, "run", ignore=shutil.ignore_patterns(".spare"))
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("type: lstm", "type: their_code:Cell"))
    Path("their_code.py").write_text(THEIR_CODE)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("their_code", None)


@pytest.mark.parametrize(
    "command",
    [
        "predict run",
        "inspect run",
        "export run a.safetensors",
        "train adding start.path=run",
        "train adding start.path=run.safetensors",
        "train run/config.yaml --out run --resume",
        "sweep run/sweep.yaml --out run --resume",
    ],
)
def test_a_class_is_not_imported_and_the_error_says_how(theirs, refused, command):
    Path("run/sweep.yaml").write_text(Path("run/config.yaml").read_text() + "sweep: {seed: [0]}")
    config = {"task": {"type": "adding"}, "model": {"cell": {"type": "their_code:Cell"}}}
    notes = {"producer": "lstm_jax", "config": json.dumps(config)}
    weights = {"a": np.ones(1, "float32")}
    safetensors.numpy.save_file(weights, "run.safetensors", notes)
    assert "--allow their_code" in refused(*command.split())
    assert not Path("ran").exists()


def test_a_module_that_is_allowed_or_imported_is_used(theirs, cli, refused):
    with pytest.raises(lj.RunError, match="in Python import their_code first"):
        lj.load_run("run")
    assert "cannot import 'nowhere'" in refused("predict", "run", "--allow", "nowhere")
    assert len(cli("predict", "run", "--length", 3, "--allow", "their_code").stdout) == 4
    assert type(lj.load_run("run")[0].layers[0]).__module__ == "their_code"


def test_a_lazy_module_is_not_asked_for_more(monkeypatch):
    lazy, asked = types.ModuleType("lazy"), []
    lazy.__getattr__ = asked.append
    monkeypatch.setitem(sys.modules, "lazy", lazy)
    with imported_only(), pytest.raises(ValueError, match="cannot import"):
        lj.make_cell("lazy:other.Cell")
    assert "other" not in asked


@pytest.mark.parametrize(
    ("command", "searched"),
    [("predict .", False), ("train config.yaml --out . --resume", False), ("train a.yaml", True)],
)
def test_only_the_users_config_opens_the_working_directory(monkeypatch, command, searched):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", ["lstm-jax", *command.split()])
    with pytest.raises(SystemExit):
        main()
    assert (str(Path.cwd()) in sys.path) == searched
