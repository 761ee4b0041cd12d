"""Opening someone's run executes nothing that came with it."""

import gzip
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
from lstm_jax.run.store import spares
from lstm_jax.run.store.checkpoints import Checkpoints
from lstm_jax.run.store.folder import RunFolder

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


@pytest.mark.parametrize(
    "name",
    [".spare", ".lock", "checkpoints", "set-aside", "tensorboard", "members/0/.spare", "fold-1"],
)
def test_a_resume_writes_through_no_link(refused, name):
    Path("mine/2024").mkdir(parents=True)
    Path("mine/2024/thesis").touch()
    Path("mine/notes.gz").touch()
    Path("run", name).parent.mkdir(parents=True)
    Path("run/config.yaml").touch()
    Path("run", name).symlink_to(Path("mine").resolve())
    assert "a link out of it" in refused("train", "adding", "--out", "run", "--resume")
    assert len(list(Path("mine").rglob("*"))) == 3


def test_a_file_that_is_a_link_is_not_copied_into_the_run():
    Path("private").write_text("mine")
    Path("run").mkdir()
    folder = RunFolder("run")
    folder.plot.symlink_to(Path("private").resolve())
    folder.write(folder.plot, "drawn")
    assert (folder.aside / folder.plot.name).is_symlink() and Path("private").read_text() == "mine"


def test_a_checkpoint_has_no_file_outside_it_read():
    Path("checkpoints/1").mkdir(parents=True)
    Path("private").touch()
    Path("checkpoints/1/checksums.json").write_text(json.dumps({"../../private": ""}))
    with pytest.raises(lj.RunError, match="names a file outside it"):
        Checkpoints(Path("checkpoints")).restore()


def test_a_spare_cannot_unpack_to_more_than_its_size():
    Path(spares.FOLDER).mkdir()
    spares.place(Path("a")).write_bytes(gzip.compress(bytes(10**6)))
    spares.place(Path("b")).write_bytes(spares.packed(b""))
    assert spares.content(Path("a")) is None and spares.content(Path("b")) == b""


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
