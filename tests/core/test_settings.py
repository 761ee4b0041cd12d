import dataclasses

import jax
import numpy as np
import pytest

import lstm_jax as lj
from lstm_jax.core.settings import _checked
from lstm_jax.run.config import schema


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": 0}, "LSTM.features must be greater than 0"),
        ({"features": 2.5}, "LSTM.features must be a whole number"),
        ({"features": True}, "LSTM.features must be a whole number"),
        ({"forget_bias": float("nan")}, "LSTM.forget_bias must be a number"),
        ({"forget_bias": "1"}, "LSTM.forget_bias must be a number"),
        ({"forget_bias": True}, "LSTM.forget_bias must be a number"),
        ({"chrono_horizon": 2}, "LSTM.chrono_horizon must be greater than 2"),
        ({"output_activation": "elu"}, "must be one of 'tanh', 'relu'"),
    ],
)
def test_an_impossible_setting_is_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        lj.cells.LSTM(**{"features": 4, **settings})


def test_settings_are_frozen_values():
    cell = lj.cells.LSTM(np.int64(4), forget_bias=1)
    assert {cell} == {lj.cells.LSTM(4)}
    assert cell != lj.cells.LSTM(5)
    with pytest.raises(dataclasses.FrozenInstanceError):
        cell.features = 5


def test_only_floats_are_leaves_even_when_nested():
    stack = lj.models.Stack([lj.cells.LSTM(4, forget_bias=3)], dropout=0.25)
    assert jax.tree.leaves(stack) == [3.0, 0.25]
    doubled = jax.tree.map(lambda leaf: 2 * leaf, stack)
    assert doubled == lj.models.Stack([lj.cells.LSTM(4, forget_bias=6)], dropout=0.5)


def test_a_cell_must_define_all_three_functions():
    class Unfinished(lj.Cell):
        def init(self, key, feature_shape):
            return {}

    with pytest.raises(TypeError, match=r"initial_state.*step"):
        Unfinished()


PROBES = [None, True, -1, 0, 1, 2.5, -0.5, "word", [], [2.0], [0.5], [-1], [True], ["a"], [[1]], {}]


@pytest.mark.parametrize("base", schema.REGISTRIES, ids=lambda base: base.__name__)
def test_python_refuses_every_value_that_a_config_does(base):
    def refuses(check, *arguments):
        try:
            check(*arguments)
        except (ValueError, lj.RunError):
            return True
        return False

    registry = schema.REGISTRIES[base]
    keys = [key for name in registry.names() for key in schema.keys_of(registry.get(name))]
    plain = {key.annotation: key for key in keys if "lstm_jax" not in repr(key.annotation)}
    assert len(plain) > 2
    assert not [
        (key.owner.__name__, key.name, value)
        for annotation, key in plain.items()
        for value in PROBES
        if refuses(schema._value, annotation, value, key.name)
        and not refuses(_checked, key.name, value, annotation)
    ]
