"""Rates and decay by group, against a stock optimiser for each weight."""

import jax
import numpy as np
import optax
import pytest
from support import assert_close

import lstm_jax as lj
from lstm_jax.core.naming import by_name
from lstm_jax.run.config.schema import from_tree, to_tree
from lstm_jax.training.optimizer import Optimizer

GROUPS = {
    "low": {"weights": "layer_1", "rate_factor": 0.5, "weight_decay": 0.7},
    "bare": {"weights": ["layer_1.bias", "head"], "rate_factor": 3.0, "weight_decay": 0.0},
}
FACTORS_AND_DECAYS = {
    "head": (3, 0),
    "layer_1.bias": (1.5, 0),
    "layer_1.dynamics.phase": (0.125, 0),
    "layer_1.kernel": (0.5, 0.7),
    "layer_10.dynamics.phase": (0.25, 0),
    "layer_10.kernel": (1, 0.2),
}
ADDING = {
    "task": {"type": "adding", "length": 4},
    "model": {"cell": {"type": "rnn", "features": 2}},
    "train": {"steps": 2, "batch_size": 2},
    "backend": "scan",
}


def drawn(seed):
    rows = iter(np.float32(np.random.default_rng(seed).normal(size=(6, 3))))
    layers = [{"dynamics": {"phase": next(rows)}, "kernel": next(rows)} for _ in range(2)]
    return {"head": next(rows), "layer_1": {**layers[0], "bias": next(rows)}, "layer_10": layers[1]}


def after(rule, params, gradients):
    state = rule.init(params)
    for gradient in gradients:
        changes, state = rule.update(gradient, state, params)
        params = optax.apply_updates(params, changes)
    return params


@pytest.mark.parametrize("name", ["adamw", "lion"])
def test_each_weight_moves_as_under_its_own_optimiser_after_one_clip_of_all(name):
    tree = {"type": name, "learning_rate": 0.1, "weight_decay": 0.2, "clip_norm": 1.0}
    optimizer = from_tree(Optimizer, {**tree, "groups": GROUPS})
    assert from_tree(Optimizer, to_tree(optimizer)) == optimizer
    params, gradients = drawn(0), [drawn(1), drawn(2)]
    found = by_name(jax.jit(lambda own: after(own.build(2), params, gradients))(optimizer))

    def alone(weight, factor, decay):
        clipped = [by_name(own)[weight] / optax.tree.norm(own) for own in gradients]
        stock = getattr(optax, name)(0.1 * factor, weight_decay=decay)
        return after(stock, by_name(params)[weight], clipped)

    each = FACTORS_AND_DECAYS.items()
    assert_close(found, jax.jit(lambda: {key: alone(key, *own) for key, own in each})(), 1e-5)


@pytest.mark.parametrize("name", ["polyak_sgd", "momo", "momo_adam"])
def test_a_step_that_the_loss_sizes_is_not_taken_once_for_each_group(name):
    def changes(rule):
        params = drawn(0)
        return jax.jit(lambda: rule.update(drawn(1), rule.init(params), params, value=1.0)[0])()

    stock = getattr(optax, name, None) or getattr(optax.contrib, name)
    assert_close(changes(Optimizer(name, 10.0).build(1)), changes(stock(10.0)))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"optimizer.groups.a.weights": "layer_1"}, "groups.a.weights: no weight is named"),
        ({"optimizer.groups.a.weights": []}, "at least one"),
        ({"optimizer.groups.a.rate_factor": -1}, "groups.a.rate_factor must be at least 0"),
        ({"optimizer.groups": ["head"]}, "expected a mapping by name"),
        ({"optimizer.groups.b": {"weights": "head", "weight_decay": 1}}, "a and b both set"),
        ({"optimizer.type": "lbfgs"}, "takes no groups"),
        ({"method.type": "evolution"}, "remove optimizer.groups"),
    ],
)
def test_groups_that_cannot_act_as_written_are_refused(overrides, message, tmp_path):
    config = {**ADDING, "optimizer": {"groups": {"a": {"weights": "head", "weight_decay": 0}}}}
    with pytest.raises(lj.RunError, match=message):
        lj.train(config, overrides, out=tmp_path / "run", quiet=True)
