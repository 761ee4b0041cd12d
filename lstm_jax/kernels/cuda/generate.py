"""Writing a recurrence as one persistent CUDA kernel, in the terms of csrc/recurrence.h.

A block, or a cluster of blocks, owns a few rows for the whole loop, so no step waits for the grid.
A step is a series of phases with a barrier after each. Only what crosses between threads is stored,
in shared memory. No size of the call is compiled in.
"""

import collections
import itertools
import textwrap
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lstm_jax.kernels.cuda import layout as layouts
from lstm_jax.kernels.cuda.expressions import FORMS, statements
from lstm_jax.kernels.cuda.gpu import Gpu
from lstm_jax.kernels.cuda.layout import AMPLE_QUADS, MOST_QUADS, QUAD, Layout
from lstm_jax.kernels.cuda.recurrence import Recurrence
from lstm_jax.kernels.graph.nodes import Node, Unfit, View
from lstm_jax.kernels.graph.operations import MATMULS, REDUCTIONS, RUNNING_SUMS

MAX_LINES = 5_000
_MAX_BUFFERS = 500  # A kernel's arguments may take 4 KiB.
# The steps whose inputs are on their way: a load from global memory takes longer than a step.
_DEPTH = 4


class Source(NamedTuple):
    """A kernel, and the shared memory that a block needs for itself and for each of its rows.

    Its arguments are the first carry, the streams in, the constants side by side and the matrices;
    then the last carry and the streams out; then the numbers of rows, steps and rows to a block.
    """

    text: str
    layout: Layout
    block_floats: int
    row_floats: int


def generate(recurrence: Recurrence, gpu: Gpu) -> Source:
    """Raises `Unfit` if the recurrence does not fit on the chip."""
    return _Writer(recurrence, gpu).source()


class _Writer:
    def __init__(self, recurrence: Recurrence, gpu: Gpu) -> None:
        self._recurrence, self._gpu = recurrence, gpu
        self._layout = layouts.choose(recurrence, gpu.clusters)
        self._row_floats = self._lines = 0
        # Where a node or a view starts in a row, and the phase after which any thread can read it.
        self._places: dict[Node | View, str] = {}
        self._ready: dict[Node | View, int] = collections.defaultdict(int)
        self._loads: dict[Node, str] = {}
        self._tables: list[str] = []
        # By phase: whole statements, and by width the stores of elements.
        self._calls: dict[int, list[str]] = collections.defaultdict(list)
        self._stores: dict[int, dict[int, list[tuple[str, View]]]] = collections.defaultdict(dict)

        # Each carry has two copies, so that a step writes one while it reads the other.
        self._carries = [self._allocate(node, 2, "now") for node in recurrence.carry]
        self._streams = [self._allocate(node, _DEPTH, "slot") for node in recurrence.streams_in]
        widths = (node.width for node in recurrence.constants)
        *starts, self._constant_floats = itertools.accumulate(widths, initial=0)
        for node, start in zip(recurrence.constants, starts, strict=True):
            self._loads[node] = f"block.shared[{start} + {{}}]"
        for node in recurrence.body:
            self._write(node)
        for at, view in zip(self._carries, recurrence.next_carry, strict=True):
            self._store(f"row[{at('(now ^ 1)')} + j]", view)
        for i, node in enumerate(recurrence.streams_out):
            place = f"out{i}[(index * steps + t) * {node.width} + j]"
            self._store(f"if (mine) {place}", node.view())

    def source(self) -> Source:
        recurrence, layout = self._recurrence, self._layout
        tiles, block_floats = self._tiles()
        widths = [node.width for node in recurrence.carry]
        carries = list(enumerate(zip(widths, self._carries, strict=True)))
        load = [
            _each(width, [f"row[{at('0')} + j] = first{i}[index * {width} + j];"])
            for i, (width, at) in carries
        ]
        save = [
            _each(width, [f"if (mine) last{i}[index * {width} + j] = row[{at('now')} + j];"])
            for i, (width, at) in carries
        ]
        fetch = [
            f"block.fetch<{i}, {node.width}>(in{i}, t, steps, {at('slot')});"
            for i, (node, at) in enumerate(zip(recurrence.streams_in, self._streams, strict=True))
        ]
        text = _KERNEL.format(
            layout=layout,
            depth=_DEPTH,
            block_floats=block_floats,
            row_floats=self._row_floats,
            tables=_indented(self._tables, 0),
            arguments=_indented(self._arguments(), 2),
            constant_floats=self._constant_floats,
            set_up=_indented([*tiles, *load], 1),
            time="steps - 1 - step" if recurrence.reverse else "step",
            fetch=_indented(fetch, 3),
            phases=_indented(self._phases(), 2),
            save=_indented(save, 1),
        )
        return Source(text, layout, block_floats, self._row_floats)

    def _write(self, node: Node) -> None:
        name, (first, *_) = node.operation, node.operands
        if name in FORMS:
            self._ready[node] = max(self._ready[view.node] for view in node.operands)
        elif name == "assemble":
            self._allocate(node)
            starts = itertools.accumulate(node.detail, initial=0)
            self._ready[node] = max(
                self._store(f"row[{self._places[node]} + {start} + j]", view, width)
                for view, width, start in zip(node.operands, node.detail, starts, strict=False)
            )
        elif name == "gather":
            source, table = self._in_memory(first), f"table{len(self._tables)}"
            self._tables.append(f"TABLE {table}[] = {{{', '.join(map(str, node.detail))}}};")
            self._loads[node] = f"row[{source} + {table}[{{}}]]"
            self._ready[node] = self._ready[first]
        elif name in MATMULS:
            # Another block may be a step ahead when it writes here, hence the second copy.
            self._allocate(node, min(self._layout.cluster, 2), "now")
            self._call(node, f"tile{self._recurrence.matmuls.index(node)}.multiply", "block, ")
        elif name in (*REDUCTIONS, *RUNNING_SUMS):
            self._allocate(node)
            sizes = f"{first.width // node.detail}, {node.detail}"
            if name in REDUCTIONS:
                self._call(node, f"block.reduce<{name.removeprefix('reduce_').title()}, {sizes}>")
            else:
                self._call(node, f"block.running_sum<{int(name == 'reverse_cumsum')}, {sizes}>")
        else:
            raise Unfit(f"the CUDA kernel has no operation `{name}`")

    def _call(self, node: Node, function: str, leading: str = "") -> None:
        """Computes `node` by a routine that takes its operand's place in a row, and its own."""
        (operand,) = node.operands
        places = self._in_memory(operand), self._places[node]
        self._ready[node] = phase = self._ready[operand] + 1
        self._calls[phase].append(f"{function}({leading}{', '.join(places)});")

    def _in_memory(self, view: View) -> str:
        """The place of `view` in a row, on a quad's boundary and with zeros up to the next."""
        node, stop = view.node, view.offset + view.width
        if view in self._places:
            return self._places[view]
        aligned = view.offset % QUAD == 0 and (stop % QUAD == 0 or stop == node.width)
        if node in self._places and aligned:
            self._ready[view] = self._ready[node]
            return f"{self._places[node]} + {view.offset}"
        self._allocate(view)
        self._ready[view] = self._store(f"row[{self._places[view]} + j]", view)
        return self._places[view]

    def _allocate(self, key: Node | View, copies: int = 1, copy: str = "0") -> Callable[[str], str]:
        """Makes room in each row, and returns the place of any copy. A step uses `copy`."""
        start, stride = self._row_floats, _whole_quads(key.width)
        self._row_floats += copies * stride

        def at(which: str) -> str:
            return f"{start} + {which} * {stride}" if copies > 1 else str(start)

        self._places[key] = at(copy)
        if isinstance(key, Node):
            self._loads[key] = f"row[{at(copy)} + {{}}]"
        return at

    def _store(self, destination: str, view: View, width: int | None = None) -> int:
        """Stores each element `j` of `view` as early as can be, and returns that phase."""
        phase = self._ready[view.node] + 1
        self._stores[phase].setdefault(width or view.width, []).append((destination, view))
        return phase

    def _phases(self) -> list[str]:
        lines, phases = [], sorted({*self._calls, *self._stores})
        crossing = {self._ready[node] for node in self._recurrence.matmuls}
        for phase in phases:
            lines += self._calls[phase]
            for width, stores in self._stores[phase].items():
                body, names = statements([view for _, view in stores], self._loads)
                body += [f"{to} = {name};" for (to, _), name in zip(stores, names, strict=True)]
                lines.append(_each(width, body))
                self._lines += len(body)
                if self._lines > MAX_LINES:
                    raise Unfit(f"its loop takes more than {MAX_LINES:,} lines of CUDA")
            lines += ["wait_for_copies<DEPTH - 2>();"] * (phase == phases[-1])
            lines.append("sync_cluster();" if phase in crossing else "sync_block();")
        return lines

    def _tiles(self) -> tuple[list[str], int]:
        """Declares the weights, and counts the block's shared memory. What overflows lies there."""
        layout, floats = self._layout, _whole_quads(self._constant_floats)
        room = self._gpu.shared_floats - floats - self._row_floats
        if room < 0:
            raise Unfit(
                f"one row's values take {(floats + self._row_floats) / 256:,.0f} KiB, and a block "
                f"has {self._gpu.shared_floats // 256} KiB of shared memory"
            )
        held = max(AMPLE_QUADS, layout.quads - room // (QUAD * layout.threads))
        if held > MOST_QUADS:
            raise Unfit(
                f"its {self._recurrence.weight_floats:,} recurrent weights do not fit in the "
                f"registers and shared memory of {'a cluster' if layout.cluster > 1 else 'a block'}"
            )
        lines = []
        for i, (node, tile) in enumerate(zip(self._recurrence.matmuls, layout.tiles, strict=True)):
            own = min(held, tile.size)
            sizes = ", ".join(map(str, (node.operands[0].width, node.width, *tile, own)))
            lines.append(f"const Tile<{sizes}> tile{i}(block, matrix{i}, {floats});")
            held, floats = held - own, floats + (tile.size - own) * QUAD * layout.threads
        return lines, floats

    def _arguments(self) -> list[str]:
        recurrence = self._recurrence

        def names(prefix: str, nodes: Iterable[Node]) -> list[str]:
            return [f"{prefix}{i}" for i, _ in enumerate(nodes)]

        read = names("first", recurrence.carry) + names("in", recurrence.streams_in)
        read += ["constants", *names("matrix", recurrence.matmuls)]
        written = names("last", recurrence.carry) + names("out", recurrence.streams_out)
        if len(read) + len(written) > _MAX_BUFFERS:
            raise Unfit(f"its loop reads and writes more than {_MAX_BUFFERS} arrays")
        return [
            *(f"const float* __restrict__ {name}," for name in read),
            *(f"float* __restrict__ {name}," for name in written),
        ]


def _each(width: int, body: list[str]) -> str:
    head = f"block.each<{width}>([&](float* row, Index index, int j, bool mine) {{"
    return "\n".join([head, _indented(body, 1), "});"])


def _indented(lines: list[str], levels: int) -> str:
    return textwrap.indent("\n".join(lines), "  " * levels)


def _whole_quads(floats: int) -> int:
    return -(-floats // QUAD) * QUAD


_KERNEL = """\
#define THREADS {layout.threads}
#define CLUSTER {layout.cluster}
#define DEPTH {depth}
#define BLOCK_FLOATS {block_floats}
#define ROW_FLOATS {row_floats}
#include "recurrence.h"
{tables}
KERNEL recurrence(
{arguments}
    int rows, int steps, int rows_per_block) {{
  const Block block(rows, rows_per_block, constants, {constant_floats});
{set_up}
  const auto fetch = [&](int step) {{
    if (step < steps) {{
      const int t = {time}, slot = step % DEPTH;
{fetch}
    }}
    commit_copies();
  }};
  for (int step = 0; step < DEPTH - 1; ++step) fetch(step);
  wait_for_copies<DEPTH - 2>();
  sync_cluster();

  for (int step = 0; step < steps; ++step) {{
    const int t = {time}, slot = step % DEPTH, now = step % 2;
    fetch(step + DEPTH - 1);
{phases}
  }}

  const int now = steps % 2;
{save}
}}
"""
