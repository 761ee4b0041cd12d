import numpy as np
import pytest
import safetensors.numpy
from porting import applied

import lstm_jax as lj
from lstm_jax.interop import from_haiku, from_torch
from lstm_jax.interop.starting import imported_for

GRU = {
    "weight_ih_l0": np.zeros((3, 3), "f4"),
    "weight_hh_l0": np.zeros((3, 1), "f4"),
    "bias_ih_l0": np.zeros(3, "f4"),
    "bias_hh_l0": np.array([0, 0, 1], "f4"),
}


def test_the_hidden_biases_are_where_they_act():
    assert applied(*from_torch(GRU))[1][0, 0, 0] == pytest.approx(0.231059, abs=1e-6)
    zeros = {"lstm/linear": {"w": np.zeros((4, 4), "f4"), "b": np.zeros(4, "f4")}}
    assert from_haiku(zeros)[1]["layer_0"]["bias"].tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bias_hh_l0": None}, "bias_hh_l0 is missing"),
        ({"weight_ih_l0": None}, "weight_ih_l0 is missing"),
        ({"bias_ih_l2": np.zeros(3)}, "weight_hh_l1 is missing"),
        ({"scale": np.ones(1)}, "has the weights 'scale'"),
        ({"bias_ih_l0": np.zeros(4)}, r"bias_ih_l0 of shape \(3,\); got \(4,\)"),
        ({"weight_hh_l0": np.zeros((3, 2))}, "weight_hh_l0 is misshapen"),
        ({"weight_hh_l0": np.zeros((3, 3))}, "pass activation="),
        ({"bias_ih_l0": np.zeros(3, "i1")}, "bias_ih_l0 to hold floats"),
        ({"bias_ih_l0": np.full(3, np.nan)}, "bias_ih_l0 is not finite"),
        (
            {n.replace("l0", "l1"): a for n, a in GRU.items()},
            "reads 3 features, where it would get 1",
        ),
    ],
)
def test_a_wrong_weight_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        from_torch({name: array for name, array in (GRU | changes).items() if array is not None})


@pytest.mark.parametrize("name", ["w.safetensors", "W.NPZ"])
def test_a_file_is_read_by_prefix_and_refused_when_cut_short(name, tmp_path):
    path, arrays = tmp_path / name, {f"encoder.rnn.{n}": a for n, a in GRU.items()}
    arrays["steps"] = np.arange(3)
    with path.open("wb") as file:
        file.write(safetensors.numpy.save(arrays)) if "safe" in name else np.savez(file, **arrays)
    assert from_torch(path, "encoder")[1]["layer_0"]["recurrent_bias"] == 1
    with pytest.raises(ValueError, match="no weight's name starts with 'rnn'; there are"):
        from_torch(path, "rnn")
    content = path.read_bytes()
    for size in range(0, len(content), 37):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match=f"cannot read .*{name}"):
            from_torch(path, "encoder")


def test_pickles_are_refused(tmp_path):
    (tmp_path / "model.pt").touch()
    with pytest.raises(ValueError, match=r"weights_only=True\); safetensors\.torch\.save_file"):
        from_torch(tmp_path / "model.pt")
    np.savez(tmp_path / "w.npz", state=np.array(GRU))
    with pytest.raises(ValueError, match="allow_pickle=False"):
        from_torch(tmp_path / "w.npz")


def test_fine_tuning_takes_the_layers_to_read_one_another_as_the_models_do(tmp_path):
    upper = GRU | {"weight_ih_l0": np.zeros((3, 1), "f4")}
    arrays = {f"gru{i}.{n}": a for i, own in enumerate((GRU, upper)) for n, a in own.items()}
    np.savez(path := tmp_path / "w.npz", **arrays)
    with pytest.raises(ValueError, match="do not show what lies between"):
        from_torch(path)
    model = lj.models.Stack([lj.cells.GRU(1)] * 2)
    assert imported_for(model, path, "torch", None)[0] == model
