"""Dividing a recurrence's weights among threads and blocks, where they stay for the whole loop."""

import math
from typing import NamedTuple

from lstm_jax.kernels.cuda.recurrence import Recurrence

QUAD = 4
"""The floats of one load from shared memory."""

# A thread has 255 registers. Quads of weights: how many leave it ample room, and how many enough.
AMPLE_QUADS, MOST_QUADS = 32, 45
_FEW_WEIGHTS = 1 << 12


class Tile(NamedTuple):
    """A thread's part of a matrix: of `columns` columns, every `split`-th quad of the depth."""

    split: int
    columns: int
    quads: int

    @property
    def size(self) -> int:
        return self.columns * self.quads


class Layout(NamedTuple):
    """Each block of a cluster holds a slice of every matrix's columns."""

    threads: int
    cluster: int
    tiles: tuple[Tile, ...]

    @property
    def quads(self) -> int:
        """Of weights, in each thread."""
        return sum(tile.size for tile in self.tiles)


def choose(recurrence: Recurrence, clusters: tuple[int, ...]) -> Layout:
    """The smallest cluster whose registers amply hold the weights, or else the largest."""
    widest = max(node.width for node in recurrence.carry)
    threads = 128 if recurrence.weight_floats <= _FEW_WEIGHTS and widest <= 128 else 256
    for cluster in clusters:
        sizes = ((node.operands[0].width, -(-node.width // cluster)) for node in recurrence.matmuls)
        layout = Layout(threads, cluster, tuple(_tile(*size, threads) for size in sizes))
        if layout.quads <= AMPLE_QUADS:
            break
    return layout


def _tile(depth: int, width: int, threads: int) -> Tile:
    def cost(tile: Tile) -> tuple[int, float]:
        # A load takes as long as two columns' arithmetic, and each halving of the split a shuffle.
        work = max(tile.columns, 2) * tile.quads + tile.columns * math.log2(tile.split)
        return tile.size, work

    splits = (1, 2, 4, 8, 16, 32)  # Within a warp.
    return min(
        (Tile(s, -(-width * s // threads), -(-depth // (QUAD * s))) for s in splits), key=cost
    )
