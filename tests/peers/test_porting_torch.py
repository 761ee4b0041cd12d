import jax
import numpy as np
import pytest
import safetensors.torch
import torch
from porting import LENGTHS, TOKENS, XS, applied, close, drawn, language_model, start_of
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import lstm_jax as lj
from lstm_jax.interop import from_onnx, from_torch, to_torch

CASES = [
    ("LSTM", {"num_layers": 2, "bidirectional": True}),
    ("LSTM", {"num_layers": 2, "proj_size": 2, "bidirectional": True}),
    ("LSTM", {"bias": False, "proj_size": 1}),
    ("GRU", {"num_layers": 2, "bidirectional": True}),
    ("GRU", {"bias": False}),
    ("RNN", {"num_layers": 11, "nonlinearity": "relu"}),
    ("RNN", {"bidirectional": True}),
]


def in_torch(layer, start):
    """The leaves of the final state in our order, and the outputs."""
    parts = 2 if isinstance(layer, torch.nn.LSTM) else 1
    leaves = jax.tree.leaves(start)
    state = [torch.tensor(np.stack(leaves[part::parts])) for part in reversed(range(parts))]
    packed = pack_padded_sequence(torch.tensor(XS), LENGTHS, True, enforce_sorted=False)
    with torch.no_grad():
        ys, state = layer(packed, tuple(state) if parts == 2 else state[0])
    finals = zip(*(part.numpy() for part in (state[::-1] if parts == 2 else [state])), strict=True)
    return list(finals), pad_packed_sequence(ys, True)[0].numpy()


@pytest.mark.parametrize(("kind", "options"), CASES)
def test_a_layer_comes_in_and_goes_out(kind, options, tmp_path):
    torch.manual_seed(0)
    layer = getattr(torch.nn, kind)(3, 4, batch_first=True, **options)
    model, params = from_torch(layer)
    start = start_of(model)
    ours = applied(model, params, lengths=LENGTHS, initial_state=start)
    close(ours, in_torch(layer, start))
    close(ours, in_torch(to_torch(model, params), start))
    safetensors.torch.save_file(layer.state_dict(), tmp_path / "w.safetensors")
    again = from_torch(tmp_path / "w.safetensors", activation=getattr(layer, "nonlinearity", None))
    assert again[0] == model
    close(again[1], params)


def test_a_whole_model_goes_out_and_its_layers_come_back_by_prefix():
    model = language_model(lj.cells.GRU(5), lj.cells.Odyssey(4, "NP"), tied=True)
    params = drawn(model, ())
    network = to_torch(model, params)
    close(applied(model, params, TOKENS)[1], network(torch.tensor(TOKENS)).detach().numpy())
    close(applied(*from_torch(network), TOKENS)[1], applied(model, params, TOKENS)[1])
    listed = from_torch(network.state_dict(), ["embedding", "layer_0", "layer_1", "head"])
    close(listed[1], from_torch(network)[1])
    close(from_torch(network, "layer_")[1], [params["layer_0"], params["layer_1"]])


def test_a_cell_in_bfloat16_is_read_from_a_file(tmp_path):
    cell = torch.nn.LSTMCell(3, 4).bfloat16()
    safetensors.torch.save_file(cell.state_dict(), tmp_path / "w.safetensors")
    model, params = from_torch(tmp_path / "w.safetensors")
    close(params, from_torch(cell)[1])
    h, c = cell.float()(torch.tensor(XS[:, 0]))
    close(applied(model, params, XS[:, :1])[0], [c.detach().numpy(), h.detach().numpy()])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_torchs_own_onnx_file_gives_the_same_weights(kind, tmp_path):
    layer = getattr(torch.nn, kind)(3, 4, 2, bidirectional=True, batch_first=True)
    torch.onnx.export(layer, (torch.tensor(XS),), tmp_path / "m.onnx", dynamo=False)
    close(from_onnx(tmp_path / "m.onnx")[1], from_torch(layer)[1])


def test_the_line_that_converts_a_pickle_works(tmp_path):
    network = torch.nn.ModuleDict(
        {"rnn": torch.nn.GRU(3, 4, batch_first=True), "act": torch.nn.ReLU()}
    )
    with pytest.raises(ValueError, match="'act', which is a ReLU"):
        from_torch(network)
    torch.save({"epoch": 1, "state_dict": network.state_dict()}, tmp_path / "m.ckpt")
    with pytest.raises(ValueError, match="pickle") as refusal:
        from_torch(tmp_path / "m.ckpt")
    exec(str(refusal.value).partition("convert it: ")[2], dict(globals()))
    close(from_torch(tmp_path / "m.safetensors")[1], from_torch(network, "rnn")[1])
