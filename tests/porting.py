"""What the tests of porting share. Every weight is random, biases included."""

import jax
import numpy as np

import lstm_jax as lj

LENGTHS = np.array([2, 5, 3], np.int32)
VALID = np.arange(5) < LENGTHS[:, None]
XS = np.random.default_rng(0).normal(size=(3, 5, 3)).astype("f4")
TOKENS = np.random.default_rng(0).integers(0, 7, (3, 5), "i4")


def randomised(tree, seed=1):
    random = np.random.default_rng(seed)
    return jax.tree.map(lambda leaf: random.normal(0, 0.6, leaf.shape).astype("f4"), tree)


def drawn(model, feature_shape=(3,)):
    return randomised(jax.eval_shape(lambda: model.init(jax.random.key(0), feature_shape)))


def applied(model, params, xs=XS, **options):
    """The leaves of the final state, and the outputs."""
    run = jax.jit(lambda params, xs, options: model.apply(params, xs, backend="scan", **options))
    state, ys = run(params, xs, options)
    return jax.tree.leaves(state), ys


def start_of(model):
    return randomised(model.initial_state((3,), (3,)), seed=2)


def language_model(*layers, **settings):
    return lj.models.Stack(layers, lj.models.Embedding(7, 4), lj.models.Dense(7), **settings)


def close(ours, theirs):
    for first, second in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(first, second, 1e-5, 1e-5)
