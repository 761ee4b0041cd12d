"""Whole models, as PyTorch's exporter writes them."""

import numpy as np
import onnxruntime
import pytest
import torch
from porting import TOKENS, XS, applied, close
from torch import nn
from torch.nn import functional

from lstm_jax.interop import from_onnx

pytestmark = pytest.mark.filterwarnings("ignore")


class Network(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.embedding, self.head = function, nn.Embedding(7, 3), nn.Linear(4, 2)
        self.both = nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True)
        self.gru, self.square = nn.GRU(3, 4, batch_first=True), nn.GRU(4, 4, batch_first=True)
        self.norm, self.batch_norm = nn.LayerNorm(4), nn.BatchNorm1d(4)
        self.start = nn.Parameter(torch.empty(1, 1, 4))
        torch.manual_seed(0)
        for weight in (*self.parameters(), self.batch_norm.running_mean):
            nn.init.normal_(weight, std=0.6)
        nn.init.uniform_(self.batch_norm.running_var, 0.5, 2)

    def forward(self, xs):
        return self.function(self, xs)


def exported(function, path, xs=XS, free=True, opset=17):
    axes = {"xs": {0: "batch", 1: "time"}} if free else None
    options = {"input_names": ["xs"], "dynamic_axes": axes, "opset_version": opset}
    torch.onnx.export(Network(function).eval(), (torch.tensor(xs),), path, dynamo=False, **options)
    return path


def tagger(own, tokens):
    ys = functional.gelu(own.norm(own.both(own.embedding(tokens))[0]))
    ys = own.batch_norm(ys.transpose(1, 2)).transpose(1, 2)
    return own.head(functional.silu(own.square(ys)[0])).log_softmax(-1)


CHAINS = {
    "final state": lambda own, xs: own.head(own.gru(xs)[1].squeeze(0)).softmax(-1),
    "last step": lambda own, xs: own.head(own.batch_norm(own.gru(xs * 2 - 1)[0][:, -1])),
    "final states": lambda own, xs: own.head(
        torch.cat([(h := own.both(xs)[1][0])[-2], h[-1]], 1).relu()
    ),
    "flattened": lambda own, xs: own.head(own.gru(xs)[0].reshape(-1, 4)).view(xs.size(0), -1, 2),
    "residual": lambda own, xs: (ys := own.gru(xs)[0]) + own.square(ys)[0],
    "learned state": lambda own, xs: own.gru(xs, own.start.expand(1, xs.size(0), 4))[0],
    "functions": lambda own, xs: functional.mish(
        functional.gelu(functional.relu6(9 * own.gru(xs)[0]) - 2, approximate="tanh")
    ),
}


@pytest.mark.parametrize(("free", "opset"), [(True, 11), (False, 20)])
@pytest.mark.parametrize("name", ["tagger", *CHAINS])
def test_a_chain_comes_in_whole(name, free, opset, tmp_path):
    xs = TOKENS if name == "tagger" else XS
    path = exported(CHAINS.get(name, tagger), tmp_path / "m.onnx", xs, free, opset)
    (theirs,) = onnxruntime.InferenceSession(path).run(None, {"xs": xs})
    model, params = from_onnx(path)
    outputs = "all" if theirs.ndim == 3 else "last"
    close(model.apply(params, xs, outputs=outputs, backend="scan")[1], theirs)


def test_a_call_that_differs_is_given(tmp_path):
    path = exported(lambda own, xs: own.head(own.both(xs)[0][:, -1]), tmp_path / "m.onnx")
    with pytest.warns(UserWarning, match=r"\[1\]\[:, -1\]"):
        ys = applied(*from_onnx(path))[1]
    close(ys[:, -1], onnxruntime.InferenceSession(path).run(None, {"xs": XS}))
    exported(lambda own, xs: own.gru(xs.transpose(0, 1))[0].transpose(0, 1), path)
    with pytest.warns(UserWarning, match="time_major=True"):
        ys = from_onnx(path)[0].apply(from_onnx(path)[1], XS, time_major=True)[1]
    close(np.asarray(ys), onnxruntime.InferenceSession(path).run(None, {"xs": XS}))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda own, xs: own.gru(xs.flip(1))[0], "in reverse"),
        (lambda own, xs: own.gru(xs)[0].flip(1), "in reverse"),
        (lambda own, xs: own.gru(xs)[0].mean(1), "pools steps"),
        (lambda own, xs: own.gru(xs)[0][:, 4], "neither every step nor the last"),
        (lambda own, xs: own.gru(xs)[0][:, 6], "neither every step nor the last"),
        (lambda own, xs: own.gru(xs[:, -100:])[0], "cuts long sequences"),
        (lambda own, xs: own.gru(xs)[0][..., :2], "only some of the features"),
        (lambda own, xs: own.gru(xs)[0].softmax(1), "mixes steps"),
        (lambda own, xs: own.gru(xs)[0] / xs.size(1), "its layers do not show"),
        (lambda own, xs: own.gru(xs.clamp(max=5000))[0], "the Clip node"),
        (lambda own, xs: own.gru(xs.sin())[0], "the Sin node"),
        (lambda own, xs: own.square(own.gru(xs)[0].transpose(0, 1))[0], "import them apart"),
        (lambda own, xs: own.square(*own.gru(xs))[0], "initial_h"),
        (lambda own, xs: own.both(xs)[1][1][-1], "cell state"),
        (lambda own, xs: (ys := own.gru(xs)[0], own.head(ys)), "several outputs"),
    ],
)
def test_a_graph_that_is_no_chain_is_refused(function, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        from_onnx(exported(function, tmp_path / "m.onnx", np.tile(XS, (1, 2, 1))))


def test_a_prefix_takes_a_part_of_any_graph(tmp_path):
    def function(own, xs):
        ys, state = own.gru(xs.sin())
        return own.square(own.norm(ys))[0].mean(1) + own.square(ys, state)[1]

    path = exported(function, tmp_path / "m.onnx")
    network, xs = Network(function), torch.tensor(XS)
    theirs = network.square(network.norm(network.gru(xs)[0]))[0].detach().numpy()
    close(applied(*from_onnx(path, ["/gru/", "/square/"]))[1], theirs)
    assert len(from_onnx(path, "/square_1/")[0].layers) == 1
    with pytest.raises(ValueError, match="initial_h"):
        from_onnx(path, "")
