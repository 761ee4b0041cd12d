"""Whole PyTorch models, whose own `forward` decides what is imported."""

import copy
from typing import get_args

import jax
import numpy as np
import pytest
import torch
from porting import TOKENS, XS, close, drawn
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import lstm_jax as lj
from lstm_jax.interop import from_torch, to_torch
from lstm_jax.models.activations import Function


class Network(nn.Module):
    """The layers are declared in another order than they run in."""

    def __init__(self, function, **options):
        super().__init__()
        torch.manual_seed(0)
        self.function, options = function, {"batch_first": True} | options
        self.fc, self.act, self.drop = nn.Linear(4, 2), nn.ReLU(), nn.Dropout(0.25)
        self.lstm2, self.lstm1 = nn.GRU(4, 4, **options), nn.LSTM(3, 4, **options)
        self.both = nn.LSTM(3, 2, 2, bidirectional=True, **options)
        self.embedding, self.norm = nn.Embedding(7, 3, max_norm=1.0), nn.BatchNorm1d(4)
        for array in (self.norm.running_mean, self.norm.running_var, self.norm.bias.data):
            array.uniform_(0.5, 2)

    def forward(self, xs):
        return self.function(self, xs)


def theirs(module, xs=XS):
    with torch.no_grad():
        ys = module.eval()(torch.tensor(xs))
    return (ys[0] if isinstance(ys, tuple) else ys).numpy()


def ours(imported, xs=XS, **options):
    return jax.jit(lambda: imported[0].apply(imported[1], xs, backend="scan", **options)[1])()


def packed(m, xs):
    inputs = pack_padded_sequence(xs, [xs.size(1)] * len(xs), True, enforce_sorted=False)
    return m.fc(pad_packed_sequence(m.lstm1(inputs)[0], True)[0])


@pytest.mark.parametrize(
    ("function", "xs", "outputs"),
    [
        (lambda m, x: m.fc(m.lstm2(m.act(m.lstm1(m.embedding(x))[0]))[0]), TOKENS, "all"),
        (lambda m, x: m.fc(m.lstm1(x)[0][:, -1]).sigmoid() * 4 + 1, XS, "last"),
        (lambda m, x: F.log_softmax(m.fc(m.norm(m.lstm1(x)[1][0].squeeze(0))), 1), XS, "last"),
        (lambda m, x: m.fc(torch.cat([*m.both(x)[1][0][-2:]], 1)), XS, "last"),
        (lambda m, x: m.norm(m.lstm1((x - 2) / 3)[0].transpose(1, 2)).transpose(1, 2), XS, "all"),
        (lambda m, x: m.lstm1(x, (torch.zeros(1, len(x), 4),) * 2), XS, "all"),
        (packed, XS, "all"),
    ],
)
def test_a_forward_is_followed(function, xs, outputs):
    network = Network(function)
    before, random = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    imported = from_torch(network)
    assert all(part.training for part in network.modules())
    assert torch.equal(random, torch.get_rng_state())
    assert all(torch.equal(own, network.state_dict()[name]) for name, own in before.items())
    close(ours(imported, xs, outputs=outputs), theirs(network, xs))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda m, x: m.fc(m.lstm1(x)[0].mean(1)), "between 'lstm1' and 'fc'"),
        (lambda m, x: m.fc(m.lstm1(x)[1][1][-1]), "between 'lstm1' and 'fc'"),
        (lambda m, x: m.lstm1(x.flip(1)), "between the inputs and 'lstm1'"),
        (lambda m, x: m.lstm1(x.reshape(x.size(1), -1, 3)), "between the inputs and 'lstm1'"),
        (lambda m, x: m.lstm2(y := m.lstm1(x)[0])[0] + 1e-4 * y, "and the outputs"),
        (lambda m, x: m.lstm1(x)[0].clamp(0, 20), "and the outputs"),
        (lambda m, x: m.lstm1(x)[0].softmax(1), "and the outputs"),
        (lambda m, x: m.lstm1(m.embedding(x) * (x != 0)[..., None]), "between 'embedding'"),
        (lambda m, x: m.lstm2(m.lstm1(x)[0].transpose(0, 1)), "runs along the batch"),
        (lambda m, x: m.lstm1(x, (torch.ones(1, len(x), 4),) * 2), "other than zeros"),
    ],
)
def test_what_is_no_stack_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        from_torch(Network(function))


def test_a_prefix_keeps_what_lies_between_and_weights_alone_ask():
    network = Network(lambda m, x: m.lstm2(m.act(m.lstm1(x)[0])))
    close(ours(from_torch(network, "lstm")), theirs(network))
    with pytest.raises(ValueError, match="do not show what lies between"):
        from_torch(network.state_dict(), "lstm")
    close(from_torch(network.state_dict(), "lstm", between="relu")[1], from_torch(network)[1])
    with pytest.raises(ValueError, match="'norm' runs between"):
        from_torch(Network(lambda m, x: m.lstm2(m.norm(m.lstm1(x)[0].mT).mT)), "lstm")


def test_a_call_that_differs_is_given():
    network = Network(lambda m, x: m.fc(m.lstm1(x)[0][-1]), batch_first=False)
    with pytest.warns(UserWarning, match="time_major=True"):
        close(ours(from_torch(network), time_major=True, outputs="last"), theirs(network))
    with pytest.warns(UserWarning, match="time_major=True"):
        from_torch(network, "lstm1")
    network = Network(lambda m, x: m.lstm1(x.transpose(0, 1))[0].transpose(0, 1), batch_first=False)
    close(ours(from_torch(network)), theirs(network))
    network = Network(lambda m, x: m.fc(m.both(x)[0][:, -1]))
    with pytest.warns(UserWarning, match=r"take ys\[:, -1\]"):
        close(ours(from_torch(network))[:, -1], theirs(network))


def test_dropout_carries_over_where_a_stack_has_it():
    assert from_torch(nn.GRU(3, 4, 3, dropout=0.5, batch_first=True))[0].dropout == 0.5
    assert from_torch(Network(lambda m, x: m.fc(m.drop(m.lstm1(x)[0]))))[0].dropout == 0.25
    with pytest.warns(UserWarning, match="dropout does not carry"):
        assert from_torch(Network(lambda m, x: m.fc(m.lstm1(m.drop(x))[0])))[0].dropout == 0


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "change",
    [
        lambda layer: nn.utils.weight_norm(layer, "weight_hh_l0"),
        lambda layer: parametrizations.weight_norm(layer, "weight_hh_l0", dim=None),
        lambda layer: prune.l1_unstructured(layer, "weight_hh_l0", 0.5),
    ],
)
def test_weights_that_are_kept_in_pieces_are_put_together(change):
    layer = change(nn.LSTM(3, 4, batch_first=True))
    for weight in layer.parameters():  # As a step of training does, it leaves the product stale.
        weight.data.normal_()
    imported = from_torch(layer)
    close(from_torch(layer.state_dict())[1], imported[1])
    close(ours(imported), theirs(layer))


@pytest.mark.filterwarnings("ignore")
def test_a_quantised_layer_is_refused_by_name():
    network = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.LSTM(3, 4)), {nn.LSTM})
    for source in (network, network.state_dict()):
        with pytest.raises(ValueError, match="is quantised"):
            from_torch(source)


def test_a_loop_over_a_cell_is_compared():
    class Loop(nn.Module):
        def __init__(self, gain):
            super().__init__()
            self.cell, self.gain = nn.GRUCell(3, 4), gain

        def forward(self, xs):
            h = None
            return torch.stack([h := self.gain * self.cell(x, h) for x in xs.unbind(1)], 1)

    network = Loop(1)
    close(ours(from_torch(network)), theirs(network))
    with pytest.raises(ValueError, match="calls a cell step by step"):
        from_torch(Loop(2))


def test_every_layer_goes_out_and_comes_back():
    models = lj.models
    functions = [models.Activation(name) for name in get_args(Function)]
    functions += [models.Activation("leaky_relu", 0.3), models.Activation("elu", 0.5)]
    norms = models.LayerNorm(1e-3), models.Scale()
    model = models.Stack([lj.cells.GRU(4), *functions, *norms], models.Dense(4), models.Dense(1))
    params = drawn(model)
    again = from_torch(to_torch(model, params))
    for before, after in zip(model.layers, again[0].layers, strict=True):
        assert type(before) is type(after)
        for name in ("function", "effective_alpha", "epsilon"):
            assert getattr(before, name, None) == getattr(after, name, None)
    close(again[1], params)
    model = models.Stack([lj.cells.GRU(4), models.LayerNorm(center=False)])
    network = to_torch(model, params := drawn(model))
    close(ours((model, params)), theirs(network))
    np.testing.assert_allclose(ours(from_torch(network)), theirs(network), atol=1e-5)


def test_a_state_that_is_kept_between_calls_is_pointed_out():
    def remembering(m, xs):
        ys, m.state = m.lstm1(xs, getattr(m, "state", None))
        return ys

    network = Network(remembering)
    with pytest.warns(UserWarning, match="keeps its state"):
        from_torch(network)
    assert not hasattr(network, "state")


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_scripted_layer_is_read_by_name():
    layer = nn.LSTM(3, 4, batch_first=True)
    close(ours(from_torch(torch.jit.script(layer))), theirs(layer))


def test_a_module_that_finds_its_lengths_from_zeros_is_refused():
    class Unpadded(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = torch.nn.GRU(3, 4, batch_first=True)

        def forward(self, xs):
            return self.gru(xs)[0][torch.arange(len(xs)), (xs != 0).any(-1).sum(1) - 1]

    with pytest.raises(ValueError, match="does something that its layers do not show"):
        from_torch(Unpadded())
