"""A damaged file of weights is read, or is refused by one message that names it."""

import functools
import io
import itertools
import json

import h5py
import numpy as np
import pytest
import safetensors.numpy
from data.mutations import mutants, refusal, replaced, zipped
from onnx import helper, numpy_helper

from lstm_jax.interop import files, from_flax, from_haiku, from_keras, from_onnx, from_torch

W, R, B = (np.full(shape, 0.5, "f4") for shape in ((2, 4), (1, 4), (4,)))
TORCH = {"weight_ih_l0": W.T.copy(), "weight_hh_l0": R.T.copy(), "bias_ih_l0": B, "bias_hh_l0": B}
FLAX = {"cell/dense_i/kernel": W, "cell/dense_h/kernel": R, "cell/dense_h/bias": B}
HAIKU = {"lstm/linear/w": np.vstack([W, R]), "lstm/linear/b": B}
SETTINGS = {"name": "lstm", "activation": "tanh", "recurrent_activation": "sigmoid"}
LAYER = {"class_name": "LSTM", "config": SETTINGS | {"use_bias": True, "go_backwards": False}}
CONFIG = json.dumps({"class_name": "Sequential", "config": {"name": "all", "layers": [LAYER]}})


def npz(arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def hdf5(arrays, attributes=()):
    with h5py.File(content := io.BytesIO(), "w") as file:
        file.update(arrays)
        for place, name, value in attributes:
            file[place].attrs[name] = value
    return content.getvalue()


def keras_3():
    weights = hdf5({f"layers/lstm/cell/vars/{i}": a for i, a in enumerate((W, R, B))})
    metadata = '{"keras_version": "3.0.0"}'
    return zipped({"config.json": CONFIG, "metadata.json": metadata, "model.weights.h5": weights})


def keras_2():
    arrays = {"kernel:0": W, "recurrent_kernel:0": R, "bias:0": B}
    attributes = [("/", "layer_names", ["lstm"]), ("lstm", "weight_names", list(arrays))]
    attributes += [("/", "model_config", CONFIG), ("/", "keras_version", "2.4.0")]
    return hdf5({f"lstm/{name}": array for name, array in arrays.items()}, attributes)


def onnx_graph():
    stored = {"w": W.T, "R": R.T[None], "B": np.append(B, B)[None], "axes": np.array([0])}
    settings = {"direction": "forward", "activations": ["Sigmoid", "Tanh", "Tanh"]}
    nodes = [
        helper.make_node("Unsqueeze", ["w", "axes"], ["W"]),
        helper.make_node("LSTM", ["X", "W", "R", "B"], ["Y"], "core", hidden_size=1, **settings),
    ]
    ends = ([helper.make_tensor_value_info(name, 1, None)] for name in "XY")
    tensors = [numpy_helper.from_array(array, name) for name, array in stored.items()]
    graph = helper.make_graph(nodes, "one", *ends, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


SAMPLES = {
    "torch.safetensors": (from_torch, safetensors.numpy.save(TORCH)),
    "torch.npz": (from_torch, npz(TORCH)),
    "flax.safetensors": (
        functools.partial(from_flax, activation="tanh"),
        safetensors.numpy.save(FLAX),
    ),
    "haiku.npz": (from_haiku, npz(HAIKU)),
    "model.keras": (from_keras, keras_3()),
    "model.h5": (from_keras, keras_2()),
    "model.onnx": (from_onnx, onnx_graph().SerializeToString()),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_any_damage_is_read_or_named(tmp_path, name):
    read, content = SAMPLES[name]
    assert refusal(read, tmp_path / name, content) is None
    messages = [refusal(read, tmp_path / name, mutant) for mutant in mutants(content, 15)]
    assert messages[0], "an empty file was read"


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("torch.safetensors", B.tobytes(), np.full(4, 3e38, "f4").tobytes(), "beyond 1e+30"),
        ("model.keras", b'"class_name"', b'"x"', "malformed (KeyError('class_name'))"),
        ("model.onnx", b"Sigmoid", b"Sinmoid", "cannot import the activations"),
    ],
    ids=["huge", "config", "activation"],
)
def test_what_parses_but_makes_no_sense_names_the_file(tmp_path, name, old, new, message):
    read, content = SAMPLES[name]
    assert message in refusal(read, tmp_path / name, replaced(content, old, new))


@pytest.mark.parametrize("name", ["torch.npz", "model.keras", "model.h5"])
def test_a_lowered_limit_is_named(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_BYTES", 9)
    assert "the limit is 9" in refusal(SAMPLES[name][0], tmp_path / name, SAMPLES[name][1])


def test_weights_that_a_graph_doubles_again_and_again(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 9999)
    model, names = onnx_graph(), ["w", *(f"w{i}" for i in range(12))]
    model.graph.node[0].input[0] = names[-1]
    for index, (old, new) in enumerate(itertools.pairwise(names)):
        model.graph.node.insert(index, helper.make_node("Concat", [old, old], [new], axis=1))
    assert "the limit is" in refusal(from_onnx, tmp_path / "m.onnx", model.SerializeToString())
