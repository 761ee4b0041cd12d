"""Dividing examples among training, validation and test, alike for every seed.

Equal examples share a split. A key says which are equal: those that a model cannot tell apart.
"""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

Splits = dict[str, np.ndarray]
"""The numbers of the items in each split."""
Divide = Callable[[np.ndarray, float, float, str], Splits]
"""From the group of each example, two shares and what to call a group, to the groups' splits."""


def key_of(*arrays: np.ndarray) -> bytes:
    """Equal for arrays of equal shapes and values."""
    digest = hashlib.blake2b(digest_size=16)
    for array in arrays:
        if array.dtype.kind == "f":  # Zero and NaN each have several spellings in bits.
            array = np.where(np.isnan(array), np.nan, array + 0)
        digest.update(repr(array.shape).encode())
        digest.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return digest.digest()


def split_examples(
    keys: Sequence[Hashable],
    divide: Divide,
    validation: float,
    test: float,
    items: str,
    notes: list[str],
    given: Mapping[str, int] | None = None,
) -> Splits:
    """The shares are of the different examples.

    `given` counts the last examples that come as the validation split, and then as the test split.
    Any earlier copy of those is left out. If that empties a split, nothing counts as given.
    """
    groups = pd.factorize(pd.Series(list(keys), dtype=object))[0]
    rows, free = _as_given(groups, given or {})
    if left_out := len(keys) - len(free) - sum(map(len, rows.values())):
        repeats = f"{left_out:,} {items} are also among those given for {' or '.join(rows)}"
        if len(free) and all(map(len, rows.values())):
            notes.append(f"{repeats}, and are used only there")
        else:
            notes.append(f"{repeats}. That leaves too few, so all are pooled and split by shares")
            rows, free = {}, np.arange(len(keys))
    if "validation" in rows:
        rows["training"] = free
    else:
        own = np.full(len(keys), -1)
        own[free] = pd.factorize(groups[free])[0]
        called = f"different {items}" + " besides the test's" * bool(rows)
        parts = divide(own, validation, test * (not rows), called)
        if rows:
            parts["training"] = np.append(parts["training"], parts.pop("test"))
        rows |= {split: np.flatnonzero(np.isin(own, part)) for split, part in parts.items()}
    return {split: rows[split].astype(np.int32) for split in ("training", "validation", "test")}


def in_order(groups: np.ndarray, validation: float, test: float, items: str) -> Splits:
    """Training has the first groups, and the test split the last."""
    return split_in_order(groups.max(initial=-1) + 1, validation, test, items)


def at_random(groups: np.ndarray, validation: float, test: float, items: str) -> Splits:
    """By one fixed draw."""
    parts = in_order(groups, validation, test, items)
    places = fixed_order(groups.max() + 1)
    return {split: np.flatnonzero(np.isin(places, part)) for split, part in parts.items()}


def by_label(labels: Sequence[str]) -> Divide:
    """Each label gives the same shares, and keeps one group to train on."""

    def divide(groups: np.ndarray, validation: float, test: float, items: str) -> Splits:
        table = pd.DataFrame({"group": groups, "label": labels})[groups >= 0].drop_duplicates()
        # A group with several labels counts for the one that has the fewest others.
        table["size"] = table.groupby("label")["label"].transform("size")
        own = table.sort_values("size", kind="stable").groupby("group")["label"].first().to_numpy()
        order = fixed_order(len(own))
        alike = pd.Series(order).groupby(own[order])
        rank, size = alike.cumcount().to_numpy(), alike.transform("size").to_numpy()
        place = (rank + 0.5) / size
        held_out = (place < test + validation) & (rank < size - 1)
        validated, tested = order[held_out & (place >= test)], order[held_out & (place < test)]
        if not len(validated) or (test and not len(tested)):
            raise ValueError(f"{len(own)} {items} of {len(alike)} labels are too few to split")
        return {"training": order[~held_out], "validation": validated, "test": tested}

    return divide


def split_in_order(count: int, validation: float, test: float, items: str) -> Splits:
    """Training has the first items, and the test split the last."""
    tested, validated = (max(round(share * count), 1) for share in (test, validation))
    if count <= tested + validated:
        raise ValueError(f"too few {items} for training, validation and test: there are {count}")
    parts = np.split(np.arange(count, dtype=np.int32), [-tested - validated, -tested])
    return dict(zip(("training", "validation", "test"), parts, strict=True))


def fixed_order(count: int) -> np.ndarray:
    """One permutation for ever, from the only generator of NumPy's that never changes."""
    return np.random.RandomState(0).permutation(count)


def _as_given(groups: np.ndarray, given: Mapping[str, int]) -> tuple[Splits, np.ndarray]:
    """The rows of the given splits and the rows before them, each without a later one's groups."""
    rows, end = {}, len(groups)

    def new(start: int, end: int) -> np.ndarray:
        return start + np.flatnonzero(~np.isin(groups[start:end], groups[end:]))

    for split in ("test", "validation"):
        if count := given.get(split):
            rows[split], end = new(end - count, end), end - count
    return rows, new(0, end)
