"""The dotted names of a pytree's leaves, as configs and files of weights have them."""

from typing import Any

import jax


def by_name(tree: Any) -> dict[str, Any]:
    """The leaves in order. Where two names would be equal, dots inside keys are spelt `%2E`."""
    leaves = [
        ([jax.tree_util.keystr((key,), simple=True) for key in path], leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]
    named = {".".join(keys): leaf for keys, leaf in leaves}
    if len(named) == len(leaves):
        return named
    return {".".join(map(_escaped, keys)): leaf for keys, leaf in leaves}


def _escaped(key: str) -> str:
    return key.replace("%", "%25").replace(".", "%2E")
