"""The pole against Gymnasium, and the adapter against gymnax itself."""

import gymnasium
import gymnax
import jax
import numpy as np
import pytest

import lstm_jax as lj
from lstm_jax.tasks.control.gymnax import Gymnax
from lstm_jax.tasks.control.poles import Pole

KEY = jax.random.key(0)


@pytest.mark.parametrize("seed", range(3))
def test_the_pole_moves_and_falls_as_gymnasiums(seed):
    peer, step, ended = gymnasium.make("CartPole-v1").unwrapped, jax.jit(Pole().step), False
    state, random = peer.reset(seed=seed)[0].reshape(2, 2).T, np.random.default_rng(seed)
    while not ended:
        push = random.uniform(-1, 1, 1)
        peer.force_mag = 10 * push[0]
        expected, pay, fell, _, _ = peer.step(1)
        state, reward, ended = step(KEY, state, push)
        np.testing.assert_allclose(state.T.ravel(), expected, atol=1e-4)
        assert (reward, ended) == (pay, fell)


def test_a_continuous_action_is_rescaled_and_a_time_limit_is_no_end():
    ours, (peer, params) = Gymnax("Pendulum-v1").load(), gymnax.make("Pendulum-v1")
    state = ours.reset(KEY)
    state = state[0], state[1].replace(time=199)
    following, reward, ended = ours.step(KEY, state, np.array([0.5]))
    _, _, pay, _, cut, info = peer.step(KEY, state[1], np.array([1.0]), params)
    np.testing.assert_allclose(ours.observe(following), info["final_observation"], 1e-5)
    assert reward == pytest.approx(pay) and cut and not ended and ours.time_limit == 200


def test_the_shipped_config_learns(tmp_path):
    result = lj.train("gymnax", {"train.steps": 25}, out=tmp_path / "run", quiet=True).result
    assert result["metrics"]["return"] > 3 * result["baseline"]["return"]
