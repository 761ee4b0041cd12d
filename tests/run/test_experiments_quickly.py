"""Quick mode checks the config of every row of a table, and trains the first for two steps."""

import ast
import inspect
import runpy
import sys
from pathlib import Path

import pytest
from stand_ins import write_stand_ins

import lstm_jax as lj

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


@pytest.mark.parametrize(
    ("script", "tables", "figures"),
    [
        ("hochreiter", 1, 0),
        ("gers", 3, 0),
        ("chomsky", 1, 1),
        ("xlstm_tasks", 2, 0),
        ("modern_cells", 1, 0),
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
    # A sweep's own plots, and not the script's.
    monkeypatch.setattr("lstm_jax.run.sweeps.results.png", lambda *arguments: b"")
    monkeypatch.syspath_prepend(EXPERIMENTS)
    monkeypatch.setattr(sys, "argv", ["experiments", script, "--quick"])
    runpy.run_path(str(EXPERIMENTS), run_name="__main__")
    printed = [table.splitlines() for table in capfd.readouterr().out.strip().split("\n\n")]
    assert len(printed) == tables and len(list(Path("runs/quick").glob("*.png"))) == figures
    for header, _, first, *_ in printed:
        assert first.count("|") == header.count("|") and "nan" not in first


def test_the_experiments_use_public_names_only():
    def used(node):
        if isinstance(node, ast.ImportFrom):
            return [f"{node.module}.{own.name}" for own in node.names]
        if isinstance(node, ast.Import):
            return [own.name for own in node.names]
        return [ast.unparse(node)] if isinstance(node, ast.Attribute) else []

    def is_public(names, module=lj):
        if not names or not inspect.ismodule(module):
            return True
        return names[0] in module.__all__ and is_public(names[1:], getattr(module, names[0]))

    trees = [ast.parse(path.read_text("utf-8")) for path in EXPERIMENTS.rglob("*.py")]
    names = {name for tree in trees for node in ast.walk(tree) for name in used(node)}
    ours = {name for name in names if name.startswith(("lj.", "lstm_jax.")) and "(" not in name}
    assert "lj.sweep" in ours
    assert not {name for name in ours if not is_public(name.split(".")[1:])}
