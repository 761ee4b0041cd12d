"""Whole Keras models compute here what they do there, or are refused."""

import io
import zipfile

import h5py
import jax
import keras
import numpy as np
import pytest
from keras import layers
from porting import TOKENS, XS, close, drawn, randomised

import lstm_jax as lj
from lstm_jax.interop import from_keras, to_keras
from lstm_jax.interop.keras_plain import FUNCTIONS
from lstm_jax.models import Activation, Bidirectional, Dense, LayerNorm, Scale, Stack
from lstm_jax.run.config.fine_tuning import prepared
from lstm_jax.run.config.sections import load_config

pytestmark = pytest.mark.filterwarnings("ignore:the dropout", "ignore::DeprecationWarning")
EVERY_STEP = {"return_sequences": True}


def trained(network):
    for weight, value in zip(network.weights, randomised(network.get_weights()), strict=True):
        weight.assign(abs(value) + 0.1 if "variance" in weight.name else value)
    for layer in network.layers:
        getattr(layer, "finalize_state", bool)()
    return network


def sequential(*parts, shape=(5, 3), **options):
    return trained(keras.Sequential([keras.Input(shape, **options), *parts]))


def functional(body):
    xs = keras.Input((None, 3))
    return trained(keras.Model(xs, body(xs)))


def sources(network, folder):
    yield {"source": network}
    for name in ("m.keras", "m.h5"):
        network.save(folder / name)
        yield {"source": folder / name}
    network.save_weights(folder / "m.weights.h5")
    yield {"source": folder / "m.weights.h5", "config": network.to_json()}


def agree(imported, network, xs=XS, **options):
    (model, params), theirs = imported, np.asarray(network(xs))
    options |= {"outputs": "all" if theirs.ndim == 3 else "last", "backend": "scan"}
    close(jax.jit(lambda params: model.apply(params, xs, **options)[1])(params), theirs)


def classifier():
    top = [layers.Dense(4, "relu"), layers.Dropout(0.5), layers.Dense(2, "softmax")]
    both = layers.Bidirectional(layers.LSTM(3), backward_layer=layers.GRU(2, go_backwards=True))
    return sequential(layers.Embedding(7, 4), both, *top, shape=(5,), dtype="int32")


def forecaster():
    return sequential(
        layers.Normalization(),
        layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6], invert=True),
        layers.Rescaling(0.1, -0.2),
        layers.LSTM(4, "relu", **EVERY_STEP),
        layers.BatchNormalization(center=False),
        keras.Sequential([layers.TimeDistributed(layers.Dense(3, "gelu")), layers.LeakyReLU(0.1)]),
        layers.LayerNormalization(scale=False),
        layers.GRU(3),
        layers.RMSNormalization(),
        layers.ReLU(6),
        layers.Dense(1, use_bias=False),
    )


def chain():
    dropout, inner = layers.Dropout(0.1), functional(layers.GRU(4, **EVERY_STEP))

    def body(xs):
        ys, *_ = layers.LSTM(2, return_state=True, **EVERY_STEP)(dropout(inner(dropout(xs))))
        return layers.ELU(0.5)(layers.Dense(2)(ys))

    return functional(body)


@pytest.mark.parametrize("build", [classifier, forecaster, chain])
def test_a_model_comes_in_whole(build, tmp_path):
    network = build()
    for source in sources(network, tmp_path):
        agree(from_keras(**source), network, TOKENS if build is classifier else XS)


def test_every_activation_that_has_a_name_here_agrees():
    for name in FUNCTIONS.keys() - {"swish"}:
        from_keras(sequential(layers.Activation(name), layers.SimpleRNN(2, **EVERY_STEP)))


def test_what_goes_out_comes_in_again(tmp_path):
    parts = [Scale(), Bidirectional(lj.cells.GRU(3, activation="relu"), merge="sum"), LayerNorm()]
    parts += [Activation("leaky_relu"), Activation("steep_hard_sigmoid"), LayerNorm(center=False)]
    model = Stack([*parts, lj.cells.LSTM(2), Activation("silu")], Dense(4), Dense(2))
    params = drawn(model)
    network = to_keras(model, params)
    agree((model, params), network)
    network.save(tmp_path / "m.keras")
    agree(from_keras(tmp_path / "m.keras"), network)
    cell = lj.cells.LSTM(2, activation="relu")
    with pytest.raises(ValueError, match="output_activation=tanh beside activation=relu"):
        to_keras(cell, drawn(cell))


def cell_state(xs):
    return layers.Dense(2)(layers.LSTM(3, return_state=True)(xs)[2])


def two_outputs(xs):
    ys = layers.GRU(3, **EVERY_STEP)(xs)
    return [ys, layers.Dense(2)(ys)]


def always_dropping(xs):
    return layers.GRU(3)(layers.Dropout(0.5)(xs, training=True))


def inner_model_twice(xs):
    inner = keras.Sequential([layers.GRU(3, **EVERY_STEP)])
    return inner(inner(xs))


def own_class(xs):
    class Dense(layers.Dense):
        def call(self, xs):
            return -super().call(xs)

    return Dense(2)(layers.GRU(3)(xs))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (cell_state, r"reads \['lstm\w*/2'\]"),
        (two_outputs, "the model returns"),
        (always_dropping, "called with training"),
        (inner_model_twice, "more than once"),
        (own_class, "a custom Dense"),
    ],
)
def test_a_file_of_what_only_looks_like_a_chain_is_refused(body, message, tmp_path):
    functional(body).save(tmp_path / "m.keras")
    with pytest.raises(ValueError, match=message):
        from_keras(tmp_path / "m.keras")


class Block(keras.Model):
    def __init__(self, skip, **options):
        super().__init__(**options)
        self.skip, self.core, self.top = skip, layers.GRU(3, **EVERY_STEP), layers.Dense(3)

    def call(self, xs):
        return self.top(self.core(xs)) + self.skip * xs


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_subclass_is_held_against_its_layers():
    network = sequential(Block(0, name="block"))
    agree(from_keras(network.layers[0]), network)
    network = sequential(Block(1, name="block"))
    for source, prefix in ((network, None), (network, "block"), (network.layers[0], None)):
        with pytest.raises(ValueError, match="does something that its layers do not show"):
            from_keras(source, prefix)


def test_a_prefix_may_name_a_layer_without_weights():
    parts = layers.GRU(3, **EVERY_STEP, name="gru"), layers.ReLU(name="bend"), layers.Conv1D(1, 1)
    network = sequential(*parts)
    agree(from_keras(network, ["gru", "bend"]), lambda xs: parts[1](parts[0](xs)))


def test_weights_alone_do_not_hide_a_layer_between(tmp_path):
    network = sequential(layers.GRU(3, **EVERY_STEP), layers.ReLU(), layers.GRU(3))
    network.save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(ValueError, match=r"'re_lu/'.*pass the model"):
        from_keras(tmp_path / "m.weights.h5", activation="tanh")


def test_a_stateful_model_names_the_call_and_keeps_its_state(tmp_path):
    network = sequential(layers.LSTM(4, stateful=True, **EVERY_STEP), batch_size=3)
    first = network(XS)
    for source in sources(network, tmp_path):
        with pytest.warns(UserWarning, match=r"model.apply\(params, xs, state=state\)"):
            model, params = from_keras(**source)
    state, ours = model.apply(params, XS, backend="scan")
    close((ours, model.apply(params, XS, state, backend="scan")[1]), (first, network(XS)))


def test_a_masking_embedding_masks_here_too(tmp_path):
    tokens = keras.Input((None,), dtype="int32")
    xs = layers.Embedding(7, 3, mask_zero=True)(tokens)
    network = trained(keras.Model(tokens, layers.Dense(2)(layers.GRU(4)(xs))))
    network.save(tmp_path / "m.keras")
    padded = np.array([[0, 0, 3, 1], [2, 0, 5, 0]], np.int32)
    imported = from_keras(tmp_path / "m.keras")
    agree(imported, network, padded)
    with pytest.warns(UserWarning, match="are zeros here"):
        assert from_keras(to_keras(*imported))[0] == imported[0]
    with pytest.raises(ValueError, match="ONNX cannot express mask_value"):
        lj.interop.to_onnx(*imported)


def test_a_masking_layer_masks_here_too():
    both = layers.Bidirectional(layers.GRU(2))
    network = sequential(layers.Masking(-1.5), layers.Dense(3), both, layers.Dense(1))
    xs = np.array(XS)
    xs[0, 3:], xs[1, 0], xs[1, 1, 0] = -1.5, -1.5, -1.5
    imported = from_keras(network)
    agree(imported, network, xs)
    with pytest.warns(UserWarning, match="are zeros here"):
        assert from_keras(to_keras(*imported))[0] == imported[0]


def test_rounding_is_not_taken_for_a_difference():
    from_keras(sequential(layers.LSTM(8, "relu"), layers.Dense(1), shape=(500, 3)))
    from_keras(sequential(layers.GRU(8, dtype="mixed_float16"), layers.Dense(1)))


def test_the_archive_of_keras_2_13_numbers_layers_with_gaps(tmp_path):
    network = sequential(layers.LSTM(3, **EVERY_STEP), layers.LSTM(3, **EVERY_STEP))
    network.save(tmp_path / "new.keras")
    with zipfile.ZipFile(tmp_path / "new.keras") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with h5py.File(weights := io.BytesIO(members["model.weights.h5"]), "r+") as file:
        file.move("layers/lstm_1", "layers/lstm_2")
        file.move("layers", "_layer_checkpoint_dependencies")
    with zipfile.ZipFile(tmp_path / "old.keras", "w") as archive:
        for name, content in (members | {"model.weights.h5": weights.getvalue()}).items():
            archive.writestr(name, content)
    agree(from_keras(tmp_path / "old.keras"), network)


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5"])
def test_a_run_starts_from_a_file(name, tmp_path):
    network = sequential(layers.LSTM(4, name="lstm"), layers.Dense(1), shape=(None, 2))
    (network.save_weights if "weights" in name else network.save)(tmp_path / name)
    settings = {"start.path": str(tmp_path / name), "model.cell": {"type": "lstm", "features": 4}}
    config = prepared(load_config("adding", settings | {"start.prefix": "lstm"}))
    close(config.start.weights["layer_0.bias"], network.get_weights()[2])
