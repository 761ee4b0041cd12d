"""An LSTM on each backend that the default device runs, beside Flax and PyTorch."""

from collections.abc import Sequence

import jax
import rivals
import torch
from rivals import Size
from timing import interleaved, print_row

import lstm_jax as lj
from lstm_jax.kernels.cudnn import has_cuda

# The shape at which FlashRNN's authors time cuDNN.
_LARGE = Size(1024, 16, 768, 768)
_OURS = {
    "scan": {"backend": "scan"},
    "hoisted": {"backend": "hoisted"},
    "hoisted, bfloat16": {"backend": "hoisted", "dtype": "bfloat16"},
}


def table(sizes: Sequence[Size], quick: bool, seconds: float) -> None:
    """PyTorch runs on a GPU, through cuDNN, where JAX does. It is left out if it cannot."""
    ours = _OURS | ({"cudnn": {"backend": "cudnn"}} if has_cuda() else {})
    peers = {"Flax": rivals.flax}
    if jax.default_backend() == "cpu" or torch.cuda.is_available():
        peers["PyTorch"] = rivals.pytorch
    times, ratios = (f"{n}, ms" for n in (*ours, *peers)), (f"hoisted vs {n}" for n in peers)
    print_row(["T, B, D, H", *times, *ratios], header=True)
    for size in sizes if quick or jax.default_backend() == "cpu" else (*sizes, _LARGE):
        cell = lj.cells.LSTM(size.features)
        works = {name: rivals.ours(cell, size, **options) for name, options in ours.items()}
        works |= {name: build("lstm", size) for name, build in peers.items()}
        taken = interleaved(works, seconds)
        figures = [
            *(t * 1e3 for t in taken.values()),
            *(taken[n] / taken["hoisted"] for n in peers),
        ]
        print_row([size, *(f"{figure:.2f}" for figure in figures)])
