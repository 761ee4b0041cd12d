"""The embedded Reber grammar, as one table of transitions."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

SYMBOLS = "BTPSXVE"
START = 0
"""The state before a string's first B, and after its last E."""

_INNER = {
    0: {"B": 1},
    1: {"T": 2, "P": 3},
    2: {"S": 2, "X": 4},
    3: {"T": 3, "V": 5},
    4: {"X": 3, "S": 6},
    5: {"P": 4, "V": 6},
    6: {"E": 7},
}


def _edges() -> np.ndarray:
    """For each state and each of two branches, the symbol and the next state."""
    graph: dict[object, dict[str, object]] = {
        "start": {"B": "fork"},
        "fork": {"T": ("T", 0), "P": ("P", 0)},
        "end": {"E": "start"},
    }
    # The inner grammar is there twice, which is what remembering the second symbol means.
    for kept in "TP":
        for state, edges in _INNER.items():
            graph[kept, state] = {symbol: (kept, after) for symbol, after in edges.items()}
        graph[kept, 7] = {kept: "end"}
    states = list(graph)
    branches = [
        [(SYMBOLS.index(s), states.index(to)) for s, to in e.items()] for e in graph.values()
    ]
    return np.array([[edges[0], edges[-1]] for edges in branches], np.int32)


_EDGES = _edges()
_LEGAL = np.eye(len(SYMBOLS), dtype=np.float32)[_EDGES[..., 0]].max(axis=1)


def follow(state: Array, draw: Array) -> tuple[Array, Array]:
    """The next state and the symbol on the way there, for a `draw` that is uniform in [0, 1)."""
    edge = jnp.asarray(_EDGES)[state, (draw < 0.5).astype(int)]
    return edge[..., 1], edge[..., 0]


def legal(state: Array) -> Array:
    """A 1 for each symbol that may come next."""
    return jnp.asarray(_LEGAL)[state]
