"""The encoder-decoder against its equations, and its search against enumeration."""

import dataclasses
import functools
import itertools

import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

import lstm_jax as lj
from lstm_jax.models import Bidirectional, EncoderDecoder, Stack

LSTM, GRU = lj.cells.LSTM(5), lj.cells.GRU(4)
MODELS = {
    "plain": EncoderDecoder(GRU, LSTM, 3, 4, None, reverse_source=True),
    "additive": EncoderDecoder(Bidirectional(GRU), LSTM, 3, 4, "additive"),
    "multiplicative": EncoderDecoder(
        GRU, Stack([LSTM], learn_initial_state=True), 3, 4, upper=lj.make_cell("slstm", features=4)
    ),
}
SOURCES = np.random.default_rng(0).normal(size=(3, 5, 2)).astype(np.float32)
LENGTHS, TARGETS = np.array([5, 2, 0]), np.array([[1, 2, 1, 0], [2, 0, 0, 0], [1, 1, 0, 0]])


@functools.cache
def built(name):
    """The model, its parameters with no zeros among them, and its compiled `apply`."""
    model, random = MODELS[name], np.random.default_rng(1)
    params = jax.jit(model.init, static_argnums=1)(jax.random.key(0), (2,))
    params = jax.tree.map(lambda a: np.float32(a + random.uniform(0, 0.6, a.shape)), params)
    return model, params, jax.jit(model.apply)


def log_p_of(name, source_row, targets):
    """Of each token of several targets, by teacher forcing."""
    _, params, apply = built(name)
    rows = np.full(len(targets), source_row)
    logits, _ = apply(params, SOURCES[rows], np.array(targets), LENGTHS[rows])
    return np.take_along_axis(log_softmax(logits, 2), np.array(targets)[..., None], 2)[..., 0]


def run(part, params, xs, **options):
    return np.asarray(Stack([part]).apply({"layer_0": params}, xs, backend="scan", **options)[1])


@pytest.mark.parametrize("name", MODELS)
def test_it_is_its_equations_whatever_the_padding(name):
    model, p, apply = built(name)
    padded = np.where(np.arange(5)[:, None] < LENGTHS[:, None, None], SOURCES, np.nan)
    logits, weights = apply(p, padded, TARGETS, LENGTHS)
    e = run(model.encoder, p["encoder"], SOURCES[1, :2][:: -1 if model.reverse_source else 1])
    summary = np.tile(e.mean(0) if model.attention else e[-1], (4, 1))
    s = run(model.decoder, p["decoder"], np.c_[p["embedding"]["table"][[0, 2, 0, 0]], summary])
    context = np.zeros((4, 0))
    if attention := p.get("attention"):
        keys = e @ attention["key_kernel"]
        scores = s @ keys.T
        if name == "additive":
            scores = np.tanh((s @ attention["query_kernel"])[:, None] + keys) @ attention["vector"]
        context = softmax(scores, 1) @ e
        np.testing.assert_allclose(weights[1], np.c_[softmax(scores, 1), np.zeros((4, 3))], 1e-4)
        assert not weights[2].any()
    u = run(model.upper, p["upper"], np.c_[s, context]) if model.upper else s
    combined = np.tanh(np.c_[u, context] @ p["combine"]["kernel"] + p["combine"]["bias"])
    expected = combined @ p["head"]["kernel"] + p["head"]["bias"]
    np.testing.assert_allclose(logits[1], expected, atol=1e-5)
    assert np.isfinite(logits).all()


@pytest.mark.parametrize(
    ("name", "penalty"), [("plain", 0.0), ("additive", 1.0), ("multiplicative", 0.6)]
)
def test_a_wide_beam_ranks_every_target(name, penalty):
    model, params, _ = built(name)
    search = functools.partial(model.beam_search, max_length=3, width=17, length_penalty=penalty)
    found = jax.device_get(jax.jit(search)(params, SOURCES, LENGTHS))
    every = [t for length in range(4) for t in itertools.product((1, 2), repeat=length)]
    for row in range(3):
        log_p = log_p_of(name, row, [[*target, 0, 0, 0][:3] for target in every])
        counts = [min(len(target) + 1, 3) for target in every]
        scores = [own[:n].sum() / n**penalty for own, n in zip(log_p, counts, strict=True)]
        order = np.argsort(scores)[::-1]
        targets = zip(found.tokens[row], found.lengths[row], strict=True)
        assert [tuple(t[:n]) for t, n in targets][:15] == [every[index] for index in order]
        np.testing.assert_allclose(
            found.scores[row], [*np.take(scores, order), *[-np.inf] * 2], 1e-4
        )


def test_a_beam_of_one_and_a_temperature_of_zero_are_greedy():
    model, params, apply = built("additive")
    params = params | {
        "head": {"kernel": np.diff(params["head"]["kernel"], prepend=1), "bias": np.zeros(3)}
    }
    expected = np.zeros((3, 4), int)
    for time in range(4):
        best = np.argmax(apply(params, SOURCES, expected, LENGTHS)[0][:, time], 1)
        expected[:, time] = best * expected[:, :time].all(1)
    assert expected.any()
    arguments = params, SOURCES, LENGTHS
    beam = jax.jit(lambda: model.beam_search(*arguments, max_length=4, width=1))()
    key = jax.random.key(0)
    cold = jax.jit(lambda: model.sample(*arguments, max_length=4, key=key, temperature=0))()
    assert beam.tokens[:, 0].tolist() == cold.tokens.tolist() == expected.tolist()


def test_samples_come_as_often_as_the_model_says():
    model, params, _ = built("plain")
    sample = jax.jit(functools.partial(model.sample, max_length=2))
    drawn = sample(params, SOURCES[np.zeros(4000, int)], key=jax.random.key(0))
    targets, first, counts = np.unique(drawn.tokens, True, return_counts=True, axis=0)
    log_p = log_p_of("plain", 0, targets)
    log_p = log_p[:, 0] + log_p[:, 1] * (targets[:, 0] > 0)
    np.testing.assert_allclose(counts / 4000, np.exp(log_p), atol=0.025)
    np.testing.assert_allclose(drawn.scores[first], log_p, 1e-4)


def test_dropout_acts_only_in_training():
    model, params, apply = built("plain")
    noisy = functools.partial(
        dataclasses.replace(model, dropout=0.5).apply, params, SOURCES, TARGETS
    )
    calm = apply(params, SOURCES, TARGETS)[0]
    np.testing.assert_allclose(jax.jit(noisy)()[0], calm, atol=1e-6)
    assert not np.allclose(jax.jit(lambda: noisy(training=True, key=jax.random.key(0)))()[0], calm)


def test_a_decoder_that_reads_ahead_is_refused():
    with pytest.raises(ValueError, match="cannot be bidirectional"):
        EncoderDecoder(GRU, Bidirectional(LSTM), 3)
