"""The average of the weights, against NumPy, on a method whose weights are given in advance."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lstm_jax.tasks import Goal
from lstm_jax.training.averaging import Average
from lstm_jax.training.method import Learner, Method, Update
from lstm_jax.training.trainer import Trainer

PATH = np.random.default_rng(0).normal(size=(12, 3)).astype(np.float32)


class Walk(Method):
    """Its buffer counts the steps, and so indexes the scores."""

    scores: np.ndarray
    maximize: bool = False

    @property
    def goal(self):
        return Goal("score", self.maximize)

    def init(self, key):
        return Learner({"w": jnp.full(3, 99.0), "buffers": jnp.int32(0)}, None)

    def update(self, learner, key, step):
        params = {"w": jnp.asarray(PATH)[step], "buffers": step + 1}
        return Update(Learner(params, None), jnp.float32(1), jnp.bool(False))

    def evaluate(self, params, split):
        return {"score": self.scores[params["buffers"] - 1], "w": params["w"]}


@jax.jit
def validated(trainer):
    def one_step(state, _):
        return trainer.review(trainer.advance(state, 1))

    state, scores = jax.lax.scan(one_step, trainer.init(0), length=len(PATH))
    return scores["w"], state.best.params["w"]


def means(start, decay=1.0):
    return [
        np.average(PATH[start : t + 1], 0, decay ** np.arange(t - start, -1, -1.0))
        if t >= start
        else PATH[t]
        for t in range(len(PATH))
    ]


@pytest.mark.parametrize("decay", [None, 0.0, 0.8, 0.999999])
def test_the_average_is_validated_and_selected(decay):
    scores = np.abs(np.arange(12.0) - 8)
    seen, best = validated(Trainer(Walk(scores), average=Average(decay, start=3)))
    expected = means(3, 1.0 if decay is None else decay)
    np.testing.assert_allclose(seen, expected, atol=1e-6)
    np.testing.assert_allclose(best, expected[8], atol=1e-6)


@pytest.mark.parametrize("maximize", [False, True])
def test_the_trigger_is_a_score_worse_than_the_best_before_the_last_few(maximize):
    starts = set()
    for seed in range(20):
        losses = np.random.default_rng(seed).integers(0, 6, 12) - np.arange(12.0)
        worse = (t + 1 for t in range(3, 12) if losses[t] > losses[:t][:-2].min())
        starts.add(start := next(worse, 12))
        method = Walk(-losses if maximize else losses, maximize)
        seen, _ = validated(Trainer(method, average=Average(patience=2)))
        np.testing.assert_allclose(seen, means(start), atol=1e-6)
    assert len(starts) > 3 and 12 in starts
