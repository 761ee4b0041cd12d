"""`Arrays` reads what users have, scores it as NumPy would, and refuses their mistakes."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from scipy.special import log_softmax

import lstm_jax as lj
from lstm_jax.run.engine.memory import size_in_bytes
from lstm_jax.tasks.arrays.parts import drawn
from lstm_jax.tasks.scoring import guess_scores

RNG = np.random.default_rng(0)
XS, YS = RNG.normal(size=(40, 6, 2)), RNG.normal(size=40)
LABELS = np.arange(40) % 3
TOKENS = RNG.integers(0, 7, (40, 6))
RAGGED = [RNG.normal(size=(length, 2)) for length in RNG.integers(1, 9, 40)]
CLASSES = {"loss": "cross_entropy"}
focal = optax.softmax_cross_entropy_with_integer_labels


def changed(array, index, value):
    array = np.array(array, np.result_type(array, value))
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("xs", "ys", "options", "inputs", "predictions"),
    [
        (XS, YS, {}, (6, 2), ()),
        (jnp.asarray(XS, jnp.bfloat16), YS[:, None], {}, (6, 2), (1,)),
        (pd.DataFrame(XS[..., 0]), pd.Series(YS), {}, (6, 1), ()),
        (XS.tolist(), XS[:, :3], {"per_step": False}, (6, 2), (3, 2)),
        (XS, XS, {}, (6, 2), (6, 2)),
        (XS, XS[..., 0], {"per_step": True}, (6, 2), (6,)),
        (XS, XS[..., 0], {"per_step": False}, (6, 2), (6,)),
        (TOKENS, TOKENS, CLASSES, (6,), (6, 7)),
        (XS, LABELS[:, None] * 1.0, CLASSES, (6, 2), (3,)),
        (XS, YS > 0, CLASSES, (6, 2), (2,)),
        (XS, pd.Series(["up", "down"] * 20), CLASSES, (6, 2), (2,)),
        (pd.Series(RAGGED), LABELS, CLASSES, (8, 2), (3,)),
        (RAGGED, [np.where(x[:, 0] > 0, "a", "bb") for x in RAGGED], CLASSES, (8, 2), (8, 2)),
        (XS, YS, {"loss": optax.huber_loss}, (6, 2), ()),
        (XS, YS, {"loss": lambda p, t: (p[..., 0] - t) ** 2}, (6, 2), (1,)),
        (XS, YS, {"loss": lambda p, t: (p[:, 0] - t) ** 2 + p[:, 1] ** 2}, (6, 2), (2,)),
        (XS, YS, {"loss": lambda p, t: (p - t[:, None]) ** 2, "width": 3}, (6, 2), (3,)),
        (XS, LABELS, {"loss": focal}, (6, 2), (3,)),
        (XS, LABELS, {"loss": lambda p, t: jnp.exp(p[:, 0]) - t * p[:, 0]}, (6, 2), (1,)),
        (XS, YS > 0, {"loss": optax.sigmoid_binary_cross_entropy}, (6, 2), ()),
    ],
)
def test_shapes(xs, ys, options, inputs, predictions):
    task = lj.Arrays(xs, ys, **options)
    batch = task.batch_shapes(4)
    outputs = np.zeros((*batch.scored.shape, task.output_size), np.float32)
    assert batch.inputs.shape == (4, *inputs)
    assert task.as_predictions(outputs).shape == (4, *predictions)
    assert jax.eval_shape(task.score, outputs, batch)[task.objective].shape == ()


@pytest.mark.parametrize(
    ("xs", "ys", "options", "message"),
    [
        (XS, YS[:39], {}, "40 sequences, but ys has 39"),
        (XS, XS[:, 1:], {}, "has 5 steps"),
        (TOKENS, TOKENS[:, 1:], CLASSES, "lengths of xs"),
        (YS, YS, {}, r"shape \(sequences, time"),
        (XS, None, {}, "xs needs ys"),
        ([], [], {}, "xs is empty"),
        ([*RAGGED[:39], np.zeros((0, 2))], YS, {}, "sequence 39 of xs is empty"),
        ([*RAGGED[:39], np.zeros((3, 5))], YS, {}, "item 39 is float64.3, 5"),
        (RAGGED, [*RAGGED[:39], np.zeros((99, 2))], {}, "sequence 39 of xs.* ys has 99"),
        (changed(XS, (7, 1, 1), np.nan), YS, {}, "xs has nan in sequence 7"),
        ([*RAGGED[:39], np.full((2, 2), 1e300)], YS, {}, "1e.300 in sequence 39"),
        (XS, changed(YS, 3, np.inf), {}, "ys has inf in sequence 3"),
        (XS, [None, *YS[1:]], {}, "item 0 of ys"),
        (XS, pd.Series([None, *["a"] * 39]), CLASSES, "item 0 "),
        (XS * 1j, YS, {}, "real numbers"),
        (TOKENS - 1, YS, {}, "-1 in sequence.*as floats"),
        (TOKENS * 10**6, YS, {}, "as floats"),
        (TOKENS, YS, {"vocabulary_size": 5}, "below 5"),
        (XS, LABELS - 1, CLASSES, "-1 in sequence 0"),
        (XS, -np.ones(40, int), CLASSES, "-1 in sequence 0"),
        (XS, LABELS / 2, CLASSES, "0.5, but labels are whole"),
        (XS, LABELS, CLASSES | {"classes": 2}, "below 2"),
        (XS, LABELS * 0, CLASSES, "two classes"),
        (XS, np.eye(3)[LABELS], CLASSES, "argmax"),
        (XS, LABELS, CLASSES | {"test": (XS[:1] + 1, [5])}, "label 5, which ys lacks"),
        (XS, ["a", "b"] * 20, CLASSES | {"test": (XS[:1] + 1, ["c"])}, "label 'c'"),
        (XS, ["a", "b"] * 20, {}, "cross_entropy"),
        (XS, YS, {"test": (XS[..., :1], YS)}, r"xs of test must have the shape \(2,\)"),
        (XS, YS, {"test": (XS + 1, YS[:, None])}, r"ys of test must have the shape \(\)"),
        (XS, YS, {"test": (XS, YS)}, "every sequence"),
        (XS, YS, {"test": (XS[:0], YS[:0])}, "xs of test"),
        (XS, YS, {"test": 0}, "between 0 and 1"),
        (XS, YS, {"test": 0.5, "validation": 0.5}, "nothing to train on"),
        (XS[:2], YS[:2], {}, "too few"),
        (iter([(XS, YS)]), None, {}, "cannot be split by shares"),
        (XS, YS, {"loss": "mae"}, "loss must be"),
        (XS, YS, {"loss": lambda p, t: jnp.mean((p - t) ** 2)}, r"gives the shape \(\)"),
        (XS, YS[:, None], {"loss": lambda p, t: (p - t[:, 0]).mean(1)}, "broadcasts"),
        (XS, YS, {"loss": lambda p, t: np.abs(p - t)}, "written in JAX"),
        (XS, YS, {"metrics": [len]}, "dict of functions"),
        (XS, YS, {"select": lj.Goal("auc")}, "one of mse"),
    ],
)
def test_mistakes(xs, ys, options, message):
    with pytest.raises(ValueError, match=message):
        lj.Arrays(xs, ys, **options)


def test_an_ambiguous_shape_is_not_guessed_in_silence():
    with pytest.warns(UserWarning, match="per_step") as caught:
        assert lj.Arrays(XS, XS[..., 0]).outputs == "all"
    assert caught[0].filename == __file__


@pytest.mark.parametrize(("count", "batch_size"), [(1, 4), (23, 4), (24, 8), (5, 32)])
def test_an_epoch_has_each_example_once(count, batch_size):
    order, steps = RNG.permutation(count), -(-count // batch_size)
    places, counts = jax.jit(jax.vmap(lambda step: drawn(jnp, jnp.array(order), batch_size, step)))(
        jnp.arange(4 * steps)
    )
    epochs = np.asarray(places)[np.asarray(counts)].reshape(4, count)
    np.testing.assert_array_equal(np.sort(epochs), np.tile(np.arange(count), (4, 1)))
    assert len(np.unique(epochs, axis=0)) == 4 or count < 20
    on_host = [drawn(np, order, batch_size, step)[0] for step in range(4 * steps)]
    np.testing.assert_array_equal(places, on_host)


def test_equal_sequences_share_a_split():
    xs = [*RAGGED, *(x.astype(np.float32) for x in RAGGED)]
    parts = lj.Arrays(xs, np.tile(YS, 2)).source.parts
    assert sorted(len(set(part.items % 40)) for part in parts.values()) == [6, 6, 28]
    task = lj.Arrays(xs, np.tile(YS, 2), test=(RAGGED[0][None], YS[:1]))
    kept = np.concatenate([task.source.parts[own].items for own in ("training", "validation")])
    assert sorted(kept) == [number for number in range(80) if number % 40]
    assert "2 sequences" in task.notes[0]


def test_one_long_sequence_costs_only_its_own_memory():
    xs = [RNG.normal(size=length) for length in [*[5] * 2000, 50_000]]
    assert size_in_bytes(lj.Arrays(xs, xs).data) < 2**20


def test_scores_and_baseline_are_those_of_the_real_steps():
    ys = [(x[:, 0] > 0.5).astype(int) for x in RAGGED]
    held_out = {"validation": (RAGGED[:5], ys[:5]), "test": (RAGGED[5:15], ys[5:15])}
    task = lj.Arrays(RAGGED[15:], ys[15:], "cross_entropy", **held_out)
    logits, labels = np.concatenate(RAGGED[5:15]), np.concatenate(ys[5:15])

    def expected(logits):
        chosen = log_softmax(logits, 1)[np.arange(len(labels)), labels]
        return {"cross_entropy": -chosen.mean(), "accuracy": np.mean(logits.argmax(1) == labels)}

    scores = guess_scores(task, task.held_outs("test"), lambda batch: batch.inputs)
    assert scores == pytest.approx(expected(logits), rel=1e-5)
    frequencies = np.log(np.bincount(np.concatenate(ys[15:]))) + 0 * logits
    assert task.baseline() == pytest.approx(expected(frequencies), rel=1e-5)


def test_a_loss_sees_no_padding_and_its_baseline_is_its_best_constant():
    ys = [np.exp(x[:, 0]) for x in RAGGED]
    task = lj.Arrays(RAGGED, ys, lambda p, t: (jnp.log(p) - jnp.log(t)) ** 2)
    batch = jax.jit(lambda: task.sample(jax.random.key(0), 8, jnp.int32(0)))()
    outputs = jnp.where(batch.scored, 1.0, 0.0)[..., None]
    gradient = jax.jit(jax.grad(lambda outputs: task.score(outputs, batch)["loss"]))(outputs)
    assert np.isfinite(gradient).all()
    assert not np.asarray(gradient)[~np.asarray(batch.scored)].any()
    training, test = (np.log(task.source.targets(split)) for split in ("training", "test"))
    assert task.baseline()["loss"] == pytest.approx(np.mean((test - training.mean()) ** 2), 1e-3)


def test_it_is_built_in_a_trace_with_a_traced_loss():
    def loss_at(power):
        task = lj.Arrays(XS, np.full(40, 3.0), lambda p, t: jnp.abs(p - t) ** power)
        return task.score(jnp.ones((4, 1)), task.sample(jax.random.key(0), 4, jnp.int32(0)))["loss"]

    np.testing.assert_allclose(jax.jit(jax.vmap(loss_at))(jnp.array([1.0, 3.0])), [2, 8], 1e-6)
