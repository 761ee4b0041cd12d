"""Each backend that the default device runs, beside Flax and PyTorch's cuDNN."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import torch

import lstm_jax as lj
from common.output import print_row
from speed import rivals
from speed.rivals import Size
from speed.timing import Work, interleaved

# The shape at which FlashRNN's authors time cuDNN.
_LARGE = Size(1024, 16, 768, 768)
_CELLS_AT, _SWEEP_AT, _MEMBERS = Size(1000, 32, 10, 128), Size(100, 32, 2, 32), 64
# Every shape from half the least of these to twice the most is within a factor of two of one.
_GRID = [
    Size(steps, batch, 16, features)
    for steps, batch, features in itertools.product((64, 256, 1024), (8, 32), (32, 64, 128, 256))
]

Times = dict[str, float]


def tables(sizes: Sequence[Size], quick: bool, record: bool) -> None:
    """With `record`, `auto` then takes the CUDA kernel near the shapes at which it won."""
    seconds, on_gpu = (0.01 if quick else 0.2), jax.default_backend() == "gpu"
    speedups: list[tuple[lj.Cell, int, int, float]] = []

    def race(
        cell: lj.Cell, size: Size, peers: dict[str, Work], members: int | None = None
    ) -> Times:
        # A kernel that is taken, and then fails its check, ends the whole run.
        backends = [
            b for b in ("native", "hoisted", "parallel") if not rivals.obstacle(cell, b, size)
        ]
        works = {name: rivals.ours(cell, size, members, backend=name) for name in backends}
        times = interleaved(works | peers, seconds)
        if record and on_gpu and "native" in times and not members:
            # `auto` puts the kernel before both of the others.
            best = min(times[name] for name in backends if name != "native")
            speedups.append((cell, size.steps, size.batch, best / times["native"]))
        return times

    def lstm(size: Size) -> Times:
        cell = lj.cells.LSTM(size.features)
        peers = {"hoisted, bfloat16": rivals.ours(cell, size, dtype="bfloat16", backend="hoisted")}
        peers["Flax"] = rivals.flax("lstm", size)
        if jax.default_backend() == "cpu" or torch.cuda.is_available():
            peers["PyTorch"] = rivals.pytorch("lstm", size)
        if on_gpu and torch.cuda.is_available():  # Only float16 takes cuDNN's persistent path.
            peers["PyTorch, float16"] = rivals.pytorch("lstm", size, "float16")
        return race(cell, size, peers)

    def against_its_scan(name: str) -> Times:
        size = sizes[0] if quick else _CELLS_AT
        cell = lj.make_cell(name, features=size.features)
        return race(cell, size, {"scan": rivals.ours(cell, size, backend="scan")})

    def sweep(members: int) -> Times:
        size = sizes[0] if quick else _SWEEP_AT
        flax = rivals.flax("lstm", size, members)
        return race(lj.cells.LSTM(size.features), size, {"Flax": flax}, members)

    cells = (
        n for n in lj.list_cells() if not rivals.obstacle(lj.make_cell(n, features=8), "native")
    )
    _table("T, B, D, H", [*sizes, *[_LARGE] * (on_gpu and not quick)], lstm)
    _table("Cell", ["gru"] if quick else list(cells), against_its_scan, "parallel")
    _table("Members", [_MEMBERS], sweep)
    if speedups and not quick:
        _table("T, B, D, H", _GRID, lambda size: race(lj.cells.LSTM(size.features), size, {}))
        lj.diagnostics.record_speedups(speedups)


def _table(title: str, rows: Sequence[Any], race: Callable[[Any], Times], *also: str) -> None:
    """Times in ms, and after each other one how many times as fast `native` is.

    `also` names the columns that the first row may lack.
    """
    names: list[str] = []
    for row in rows:
        times = race(row)
        if not names:
            names = list(dict.fromkeys(["native", *times, *also]))
            print_row([title, *(f"{name}, ms" for name in names)], header=True)
        cells = {name: f"{taken * 1e3:.2f}" for name, taken in times.items()}
        for name in times.keys() - {"native"} if "native" in times else ():
            cells[name] += f" ({times[name] / times['native']:.1f}x)"
        print_row([row, *(cells.get(name, "") for name in names)])
    print()
