import contextlib

import jax
import pytest

import lstm_jax as lj
from lstm_jax.run.config import widths
from lstm_jax.run.config.saved import with_data
from lstm_jax.run.config.sections import load_config
from lstm_jax.run.errors import RunError

ADDING = {"type": "adding", "length": 4}
RECALL = {"type": "associative-recall", "length": 8, "pairs": 2, "symbols": 12}


class Sevens(lj.cells.RNN):
    def validate(self):
        if self.features % 7:
            raise ValueError("features must be a multiple of 7")


class Doubling(lj.cells.RNN):
    inner: int | None = None

    def validate(self):
        object.__setattr__(self, "inner", self.inner or 2 * self.features)


def sized(model, task=ADDING):
    return with_data(load_config({"task": task, "model": model}))


def count(config):
    model, shape = config.model.build(config.task), config.task.batch_shapes(1).inputs.shape[2:]
    params = jax.eval_shape(lambda: model.init(jax.random.key(0), shape))
    return sum(leaf.size for leaf in jax.tree.leaves(params))


@pytest.mark.parametrize("target", [25, 300, 2600, 10**6, 10**9])
def test_an_lstm_gets_the_width_that_its_equations_give_in_a_few_traces(target, monkeypatch):
    traces, counted = [], widths.count_parameters
    monkeypatch.setattr(widths, "count_parameters", lambda p: traces.append(0) or counted(p))
    nearest = min(range(1, 20_000), key=lambda n: abs(4 * n * (n + 3) + n + 1 - target))
    with pytest.raises(RunError) if target == 25 else contextlib.nullcontext():
        config = sized({"cell": {"type": "lstm"}, "parameters": target})
        assert config.model.cell.features == nearest
    assert len(traces) <= 6


@pytest.mark.parametrize(
    ("cell", "rest", "task", "stride"),
    [
        ({"type": Sevens}, {}, ADDING, 7),
        ({"type": "slstm", "heads": 5}, {}, ADDING, 5),
        ({"type": "lstmp", "projection": 3}, {}, ADDING, 1),
        ({"type": "gru"}, {"layers": 2, "bidirectional": True}, ADDING, 1),
        ({"type": "gru"}, {"embedding": 5}, RECALL, 1),
        ({"type": "xlstm", "pattern": "m", "heads": 2}, {}, RECALL, 2),
    ],
)
def test_neither_neighbouring_width_is_nearer(cell, rest, task, stride):
    config = sized({"cell": cell, "parameters": 3000, **rest}, task)
    width = config.model.cell.features
    for other in (width - stride, width + stride):
        rival = sized({"cell": cell | {"features": other}, **rest}, task)
        assert abs(count(rival) - 3000) >= abs(count(config) - 3000)


def test_an_embedding_follows_the_width_if_it_must():
    rest = {"head": {"tied": True}}
    config = sized({"cell": {"type": "gru"}, "embedding": 4, "parameters": 3000, **rest}, RECALL)
    assert config.model.embedding == config.model.cell.features > 4
    assert count(config) == pytest.approx(3000, rel=0.06)
    assert with_data(config).model == config.model


def test_a_setting_that_a_cell_derives_follows_the_width_and_a_given_one_stays():
    derived = sized({"cell": {"type": Doubling}, "parameters": 500}).model.cell
    given = sized({"cell": {"type": Doubling, "inner": 3}, "parameters": 500}).model.cell
    assert (derived.inner, given.inner) == (2 * derived.features, 3)


def test_mistakes_are_named():
    with pytest.raises(RunError, match="the nearest, 1, gives 18"):
        sized({"cell": {"type": "lstm"}, "parameters": 5})
    with pytest.raises(RunError, match=r"unknown key model\.cell\.head "):
        sized({"cell": {"type": "slstm", "head": 2}, "parameters": 500})
    with pytest.raises(RunError, match=r"^model: "):
        sized({"cell": {"type": "conv_lstm"}, "parameters": 500})
    with pytest.raises(RunError, match=r"model\.parameters=null"):
        load_config("adding", {"model.parameters": 500, "model.cell.features": 3})


def test_a_run_keeps_its_width_and_opens_without_a_search(tmp_path, monkeypatch):
    overrides = {"model.parameters": 100, "task.length": 4, "train.steps": 3}
    run = lj.train("adding", overrides, out=tmp_path / "run", quiet=True)
    assert run.result["parameters"] == 4 * 4 * 7 + 5
    assert 0 < run.result["seconds_per_step"] < run.result["seconds"]
    again = lj.train("adding", overrides, out=run.folder, resume=True, quiet=True)
    assert again.result["seconds_per_step"] == run.result["seconds_per_step"]
    monkeypatch.delattr(widths, "_Search")
    assert lj.load_run(run.folder)[0] == run.model
