"""Pytrees as flat mappings of NumPy arrays: stored without code, types or devices."""

import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from lstm_jax.core.naming import by_name


def to_arrays(tree: Any) -> dict[str, np.ndarray]:
    """The leaves of `tree` by their paths. Empty ones are left out, since orbax refuses them."""
    return {name: np.asarray(leaf) for name, leaf in by_name(tree).items() if np.size(leaf)}


def from_arrays(arrays: Mapping[str, Any], template: Any) -> Any:
    """The inverse of `to_arrays`. Every shape and dtype must be that of `template`."""

    def restore(name: str, like: Any) -> np.ndarray:
        if 0 in like.shape:
            return np.zeros(like.shape, like.dtype)
        if name not in arrays:
            raise ValueError(f"the array {name} is missing")
        array = np.asarray(arrays[name])
        if array.dtype == f"V{like.dtype.itemsize}":  # As an `.npz` file keeps bfloat16.
            array = array.view(like.dtype)
        if (array.shape, array.dtype) != (like.shape, like.dtype):
            raise ValueError(
                f"expected {name} as {like.dtype}{like.shape}; got {array.dtype}{array.shape}"
            )
        return array

    leaves = [restore(name, like) for name, like in by_name(template).items()]
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


def fingerprint(tree: Any) -> np.ndarray:
    """The 32 bytes of a hash of the arrays in `tree`, whose names a later version may change."""
    each = (hashlib.sha256(array.tobytes()).digest() for array in to_arrays(tree).values())
    return np.frombuffer(hashlib.sha256(b"".join(sorted(each))).digest(), np.uint8)
