import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import lstm_jax as lj
from lstm_jax.core.types import Count, Rate
from lstm_jax.core.validation import checked
from lstm_jax.run.config import schema


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": 0}, "LSTM.features must be greater than 0"),
        ({"features": 2.5}, "LSTM.features must be a whole number"),
        ({"features": True}, "LSTM.features must be a whole number"),
        ({"forget_bias": float("nan")}, "LSTM.forget_bias must be a number"),
        ({"forget_bias": float("inf")}, "LSTM.forget_bias must be a number, and finite"),
        ({"features": 2**31}, "LSTM.features: too large"),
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
    assert [leaf for leaf in jax.tree.leaves(stack) if leaf != 0] == [3.0, 0.25]
    doubled = jax.tree.map(lambda leaf: 2 * leaf, stack)
    assert doubled == lj.models.Stack([lj.cells.LSTM(4, forget_bias=6)], dropout=0.5)


def test_a_cell_must_define_all_three_functions():
    class Unfinished(lj.Cell):
        def init(self, key, feature_shape):
            return {}

    with pytest.raises(TypeError, match=r"initial_state.*step"):
        Unfinished()


@pytest.mark.parametrize(
    ("annotation", "given", "kept"),
    [
        (int | float, 2.0, 2.0),
        (float | int, 2, 2),
        (float | str, "1.5", "1.5"),
        (float | str, 2, 2.0),
        (Count, 1e3, 1000),
        (bool, np.True_, True),
        (str | tuple[str, ...], ["a"], ("a",)),
        (list[float] | None, [1, np.float32(2)], (1.0, 2.0)),
        (Literal[False, True, "sum"], True, True),
    ],
)
@pytest.mark.parametrize("written", [False, True])
def test_a_value_gets_its_canonical_type(annotation, given, kept, written):
    assert repr(checked("x", given, annotation, written=written)) == repr(kept)


def test_arrays_and_tracers_pass_by_but_known_values_keep_their_bounds():
    rates = np.float32([0.1, 0.2])
    assert checked("x", rates, Rate | None) is rates
    assert jax.jit(lambda rate: checked("x", [rate], tuple[Rate, ...]))(5.0) == (5.0,)
    with pytest.raises(ValueError, match="x must be less than 1"):
        checked("x", jnp.array([0.5, 1.0]), Rate | None)
    with pytest.raises(ValueError, match="x must be a whole number"):
        jax.jit(lambda count: checked("x", count, Count))(1)


PROBES = [None, True, -1, 0, 1, 2.0, 2.5, -0.5, np.inf, 2**31, "word", {}]
PROBES += [[], [2.0], [0.5], [-1], [True], ["a"], [[1]]]


@pytest.mark.parametrize("base", schema.REGISTRIES, ids=lambda base: base.__name__)
def test_python_and_a_config_agree_on_every_value(base):
    def outcome(check, *arguments):
        try:
            return repr(check(*arguments))
        except ValueError:
            return "refused"

    registry = schema.REGISTRIES[base]
    keys = [key for name in registry.names() for key in schema.keys_of(registry.get(name))]
    plain = {key.annotation: key for key in keys if "lstm_jax" not in repr(key.annotation)}
    assert len(plain) > 2
    for annotation, key in plain.items():
        for value in PROBES:
            written = outcome(schema._value, annotation, value, key.name)
            given = outcome(checked, key.name, value, annotation)
            # Only a config spells a text as a number.
            assert written == given or ("str" in repr(annotation) and given == "refused"), key
