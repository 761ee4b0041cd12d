"""Making strings of recordings, from single ones."""

import numpy as np

# How often each recording is used, in other company each time.
_USES = {"training": 50, "validation": 4, "test": 4}
_MOST_USES_IN_ALL = 1_000_000


def joined(
    rows: dict[str, np.ndarray], speakers: np.ndarray, most: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """All examples, and the numbers of each split's. They are alike for every seed.

    An example is 1 to `most` of the `rows` of one split and one speaker, padded with −1.
    """
    random = np.random.RandomState(0)  # This generator never changes.
    examples: list[np.ndarray] = []
    numbers = {}
    for split, own in rows.items():
        first = len(examples)
        for _ in range(np.clip(_MOST_USES_IN_ALL // len(own), 1, _USES[split] if most > 1 else 1)):
            order = random.permutation(own) if most > 1 else own
            order = order[np.argsort(speakers[order], kind="stable")] if most > 1 else order
            ends = np.cumsum(random.randint(1, most + 1, len(order)))
            changes = np.flatnonzero(np.diff(speakers[order])) + 1
            examples += np.split(order, np.union1d(ends[ends < len(order)], changes))
        numbers[split] = np.arange(first, len(examples))
    padded = np.full((len(examples), most), -1, np.int32)
    padded[np.arange(most) < np.c_[list(map(len, examples))]] = np.concatenate(examples)
    return padded, numbers
