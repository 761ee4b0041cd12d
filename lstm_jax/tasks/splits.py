"""Dividing numbered items among training, validation and test, alike for every seed."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

Splits = dict[str, np.ndarray]
"""The numbers of the items in each split."""


def fixed_order(count: int) -> np.ndarray:
    """One permutation for ever, from the only generator of NumPy's that never changes."""
    return np.random.RandomState(0).permutation(count)


def split_in_order(count: int, validation: float, test: float, items: str) -> Splits:
    """Training has the first items, and the test split the last."""
    tested, validated = (max(round(share * count), 1) for share in (test, validation))
    if count <= tested + validated:
        raise ValueError(f"too few {items} for training, validation and test: there are {count}")
    parts = np.split(np.arange(count, dtype=np.int32), [-tested - validated, -tested])
    return dict(zip(("training", "validation", "test"), parts, strict=True))


def split_at_random(
    keys: Sequence[Hashable], validation: float, test: float, count: int, items: str
) -> Splits:
    """Items with equal keys stay together.

    If `count` is more than there are keys, the further items are the test split.
    """
    groups, distinct = pd.factorize(np.array(keys, object))
    order = fixed_order(len(distinct))
    parts = split_in_order(len(order), validation, test * (count == len(keys)), items)
    rows = {split: np.flatnonzero(np.isin(order[groups], part)) for split, part in parts.items()}
    if count > len(keys):
        rows["training"] = np.union1d(rows["training"], rows["test"])
        rows["test"] = np.arange(len(keys), count)
    return rows


def split_by_label(labels: Sequence[str], validation: float, test: float, count: int) -> Splits:
    """Each label gives the same shares, and keeps one item to train on. A split may be empty.

    If `count` is more than there are labels, the further items are the test split.
    """
    order, test = fixed_order(len(labels)), test * (count == len(labels))
    groups = pd.Series(order).groupby([labels[row] for row in order])
    rank, size = groups.cumcount().to_numpy(), groups.transform("size").to_numpy()
    place = (rank + 0.5) / size
    held_out = (place < test + validation) & (rank < size - 1)
    rows = {
        "training": order[~held_out],
        "validation": order[held_out & (place >= test)],
        "test": np.append(order[held_out & (place < test)], np.arange(len(labels), count)),
    }
    return {split: np.sort(numbers).astype(np.int32) for split, numbers in rows.items()}
