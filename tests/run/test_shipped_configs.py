import dataclasses
import json
from pathlib import Path

import jax
import pytest
from stand_ins import write_stand_ins

import lstm_jax as lj
from lstm_jax.run.config.sections import load_config
from lstm_jax.run.config.shipped import shipped_configs
from lstm_jax.tasks import TASKS

# Sizes that would take far longer than two steps of training.
LIMITS = {"length": 100, "test_length": 42, "test_count": 12, "delay": 100, "buckets": 1}


# The peers' tests train on gymnax, which is optional.
@pytest.mark.parametrize("name", [name for name in shipped_configs() if name != "gymnax"])
def test_it_trains(cli, text_config, mnist, monkeypatch, name):
    write_stand_ins(name, mnist.parent)
    monkeypatch.setattr("lstm_jax.run.show.plots.png", lambda *arguments: b"")
    task = dataclasses.asdict(load_config(name).task)
    overrides = [f"task.{key}={most}" for key, most in LIMITS.items() if task.get(key, 0) > most]
    overrides.append(f"train.batch_size={min(load_config(name).train.batch_size, 4)}")
    if "alphabet" in task:
        overrides.append(f"task.path={text_config.with_suffix('.txt')}")
    cli("train", name, "train.steps=2", *overrides, "--out", "run")
    result, task = json.loads(Path("run/result.json").read_text()), load_config(name).task
    assert result["steps"] == 2 and task.goal.metric in result["baseline"]
    # Some baselines are a rate of success, which implies no loss.
    main = {name for name in result["baseline"] if "." not in name}
    losses = set() if isinstance(task, lj.Environment) else {task.objective}
    assert main | losses == result["metrics"].keys()
    assert all(Path("run", file).stat().st_size for file in result.get("files", []))


def test_every_task_has_one():
    used = {type(load_config(name).task) for name in shipped_configs()}
    assert used == set(map(TASKS.get, TASKS.names()))


@pytest.mark.parametrize(
    ("name", "overrides", "weights"),
    [
        ("reber", {}, 276),
        ("long-lag", {}, 10_504),
        ("distractors", {}, 364),
        ("two-sequences", {}, 102),
        ("adding-1997", {}, 93),
        ("multiplication", {}, 93),
        ("temporal-order", {}, 156),
        ("continual-reber", {}, 424),
        ("anbn", {}, 38),
        ("anbncn", {}, 90),
        ("measure-spikes", {}, 17),
        ("measure-spikes", {"model.cell.peepholes": False}, 14),
    ],
)
def test_the_papers_nets_have_the_papers_weight_counts(name, overrides, weights):
    config = load_config(name, overrides)
    model, shape = config.model.build(config.task), config.task.load().batch_shapes(1).inputs.shape
    params = jax.eval_shape(lambda: model.init(jax.random.key(0), shape[2:]))
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == weights
