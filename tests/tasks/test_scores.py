import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lstm_jax.tasks.scores import accuracy, cross_entropy, mean_squared_error

error_and_gradient = jax.jit(jax.value_and_grad(mean_squared_error))


@pytest.mark.parametrize(
    ("scored", "error", "gradient"), [([True, False], 1, [2, 0]), ([False, False], 0, [0, 0])]
)
def test_an_unscored_nan_target_is_harmless(scored, error, gradient):
    value, slope = error_and_gradient(np.array([1.0, 2]), np.array([0, np.nan]), np.array(scored))
    assert (value, slope.tolist()) == (error, gradient)


def test_a_scored_nan_target_is_not_hidden():
    value, _ = error_and_gradient(np.array([1.0, 2]), np.array([0, np.nan]), np.ones(2, bool))
    assert np.isnan(value)


def test_a_flag_covers_every_feature_of_its_step():
    predictions = jnp.array([[1.0, 3.0], [9.0, 9.0]])
    assert mean_squared_error(predictions, jnp.zeros((2, 2)), jnp.array([True, False])) == 5


def test_labels_are_scored_only_where_asked():
    logits = np.log([[0.5, 0.25, 0.25], [0.1, 0.2, 0.7], [np.nan] * 3])
    arguments = logits, np.array([0, 1, 99]), np.array([True, True, False])
    loss, slope = jax.jit(jax.value_and_grad(cross_entropy))(*arguments)
    assert loss == pytest.approx(-(math.log(0.5) + math.log(0.2)) / 2)
    assert slope[2].tolist() == [0, 0, 0]
    assert jax.jit(accuracy)(*arguments) == 0.5


def test_targets_are_never_broadcast():
    with pytest.raises(ValueError, match=r"expected targets of shape \(4, 1\); got \(4,\)"):
        mean_squared_error(np.zeros((4, 1)), np.zeros(4))


def test_a_perfect_accuracy_is_exactly_one():
    # In float32, 41 times its reciprocal is not.
    assert jax.jit(accuracy)(np.eye(41), np.arange(41)) == 1
