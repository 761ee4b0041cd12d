"""Two trained models from other libraries, imported. Their files are under $LSTM_JAX_DATA/models.

python experiments pretrained

DTLN is by Westhausen and Meyer (2020), and textgenrnn by Max Woolf. Both have the MIT licence.
"""

import json
import os
from pathlib import Path

import h5py
import jax
import numpy as np
import onnxruntime

import lstm_jax as lj

MODELS = Path(os.environ.get("LSTM_JAX_DATA", "."), "models").expanduser()
SENTENCE = "What is the best way to learn something new about the world?"


def denoiser(frames: int = 1000) -> float:
    """The largest difference from onnxruntime in the mask of any frame, streamed one at a time."""
    path = MODELS / "dtln_model_1.onnx"
    stream = lj.models.Stream(*lj.interop.from_onnx(path))
    session, state = onnxruntime.InferenceSession(path), np.zeros((1, 2, 128, 2), np.float32)
    noise = np.random.default_rng(0).normal(0, 0.05, (frames, 512))
    tone = 0.3 * np.sin(np.outer(np.linspace(0.05, 0.5, frames), np.arange(512)))
    worst = 0.0
    for spectrum in abs(np.fft.rfft(noise + tone)).astype(np.float32):
        mask, state = session.run(None, {"input_2": spectrum[None, None], "input_3": state})
        worst = max(worst, abs(stream.step(spectrum) - mask).max())
    return float(worst)


def text_generator() -> float:
    """Nats per character. Its attention reads the embedding and both layers, so they come apart."""
    path = MODELS / "textgenrnn_weights.hdf5"
    codes = json.loads((MODELS / "textgenrnn_vocab.json").read_text("utf-8"))
    with h5py.File(path) as file:
        names = "embedding/embeddings", "attention/attention_W", "output/kernel", "output/bias"
        table, query, kernel, bias = (file[f"{name.split('/')[0]}/{name}:0"][()] for name in names)
    tokens = np.array([0] * 39 + [codes[token] for token in ("<s>", *SENTENCE)])
    windows = np.lib.stride_tricks.sliding_window_view(tokens[:-1], 40)
    parts = [table[windows]]
    for layer in ("rnn_1", "rnn_2"):
        model, params = lj.interop.from_keras(path, layer)
        parts.append(model.apply(params, parts[-1])[1])
    steps = np.concatenate(parts, axis=-1)
    logits = (jax.nn.softmax(steps @ query, axis=1) * steps).sum(1) @ kernel + bias
    return float(-jax.nn.log_softmax(logits)[np.arange(len(windows)), tokens[40:]].mean())


if __name__ == "__main__":
    print(f"DTLN: differs from onnxruntime by at most {denoiser():.1e}")
    print(f"textgenrnn: {text_generator():.3f} nats per character")
