"""Pytrees as flat mappings of NumPy arrays: stored without code, types or devices."""

import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np


def to_arrays(tree: Any) -> dict[str, np.ndarray]:
    """The leaves of `tree` by their paths. Empty ones are left out, since orbax refuses them."""
    leaves = jax.tree.leaves_with_path(tree)
    return {_name(path): np.asarray(leaf) for path, leaf in leaves if np.size(leaf)}


def from_arrays(arrays: Mapping[str, Any], template: Any) -> Any:
    """The inverse of `to_arrays`. Every shape and dtype must be that of `template`."""

    def restore(path: Any, like: Any) -> np.ndarray:
        name = _name(path)
        if 0 in like.shape:
            return np.zeros(like.shape, like.dtype)
        if name not in arrays:
            raise ValueError(f"the array {name} is missing")
        array = np.asarray(arrays[name])
        if (array.shape, array.dtype) != (like.shape, like.dtype):
            raise ValueError(
                f"expected {name} as {like.dtype}{like.shape}; got {array.dtype}{array.shape}"
            )
        return array

    return jax.tree.map_with_path(restore, template)


def fingerprint(tree: Any) -> np.ndarray:
    """The 32 bytes of a hash of the arrays in `tree`, whose names a later version may change."""
    each = (hashlib.sha256(array.tobytes()).digest() for array in to_arrays(tree).values())
    return np.frombuffer(hashlib.sha256(b"".join(sorted(each))).digest(), np.uint8)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
