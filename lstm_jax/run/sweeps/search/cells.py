"""Evolving the equations of a `graph` cell, and writing the winner out as Python."""

import ast
import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from lstm_jax.cells.equations import FUNCTIONS, MAP, MAX_MAPS, OPERATORS, Equations, evaluate, parse
from lstm_jax.run.store.documents import Tree
from lstm_jax.run.sweeps.folder import Outcome
from lstm_jax.run.sweeps.ranking import mean_ranks
from lstm_jax.run.sweeps.space import Space, new_trials

_PARENTS = 4
_MOST_NODES = 24

_SOURCE = '''"""A cell that a search found. In a config, its type is `cell:Evolved`."""

import jax
import jax.numpy as jnp
{imports}
import lstm_jax as lj


class Evolved(lj.Cell):
    """Each `a` is a learned map of x and h."""

    features: int

    def init(self, key, feature_shape):
        input_key, recurrent_key = jax.random.split(key)
        square, width = (self.features, self.features), {count} * self.features
        orthogonal = jax.nn.initializers.orthogonal()
        blocks = [orthogonal(key, square) for key in jax.random.split(recurrent_key, {count})]
        return {{
            "input_kernel": jax.nn.initializers.lecun_normal()(input_key, (*feature_shape, width)),
            "recurrent_kernel": jnp.concatenate(blocks, axis=1),
            "bias": jnp.zeros(width),
        }}

    def initial_state(self, batch_shape, feature_shape):
        zeros = jnp.zeros((*batch_shape, self.features))
        return zeros, zeros

    def step(self, params, state, x):
        c, h = state
        a = x @ params["input_kernel"] + h @ params["recurrent_kernel"] + params["bias"]
        {maps}
        c = {c}
        h = {h}
        return (c, h), h
'''


def next_trials(space: Space, outcomes: Sequence[Outcome], count: int) -> list[Tree]:
    """The ancestors first, and then mutations of the best cells so far."""
    ((key, axis),) = space.drawn.items()
    known = [{key: text} for text in _ranked(key, outcomes)]
    random = np.random.default_rng([space.search.seed, len(known)])
    parents = [trial[key] for trial in known[:_PARENTS]] or axis.values
    ancestors = [{key: text} for text in axis.values if {key: text} not in known][:count]

    def child() -> Tree:
        return {key: mutated(parents[random.integers(len(parents))], random)}

    return ancestors + new_trials(child, count - len(ancestors), known + ancestors)


def winner(space: Space, outcomes: Sequence[Outcome]) -> str:
    """The equations that validate best, by their mean rank over the tasks."""
    (key,) = space.drawn
    return _ranked(key, outcomes)[0]


def as_python(text: str) -> str:
    """A module whose cell takes the same weights as the `graph` cell with these equations."""
    equations = copy.deepcopy(parse(text))
    for node in (*_nodes(equations.c), *_nodes(equations.h)):
        if isinstance(node, ast.Constant):
            node.value = evaluate(node, {})  # A float, since JAX has no sigmoid of an integer.
    count, used = len(equations.maps), [name for name in sorted(FUNCTIONS) if name in text]
    split = f"{', '.join(equations.maps)} = jnp.split(a, {count}, axis=-1)"
    c, h = (
        ast.unparse(side) if _names(side) else f"jnp.full_like(h, {ast.unparse(side)})"
        for side in equations
    )
    return _SOURCE.format(
        imports=f"from jax.nn import {', '.join(used)}\n" * bool(used),
        count=count,
        maps=split if count > 1 else f"{equations.maps[0]} = a",
        c=c,
        h=h,
    )


def mutated(text: str, random: np.random.Generator) -> str:
    """Equations after one or two changes, in which the output depends on the input and on c."""
    while True:
        sides = list(copy.deepcopy(parse(text)))
        for _ in range(random.integers(1, 3)):
            nodes = [node for side in sides for node in _nodes(side)]
            target = nodes[random.integers(len(nodes))]
            replacement = _changed(target, nodes, random)
            sides = [_replaced(side, target, replacement) for side in sides]
        child = Equations(*sides)
        small = sum(len(_nodes(side)) for side in child) <= max(_MOST_NODES, len(nodes) - 1)
        if small and child.maps and "c" in _names(child.h) and _names(child.c) - {"c"}:
            numbers = {name: f"a{number}" for number, name in enumerate(child.maps, 1)}
            return MAP.sub(lambda found, new=numbers: new[found[0]], str(child))  # type: ignore[misc]


def _ranked(key: str, outcomes: Sequence[Outcome]) -> list[str]:
    """Of cells that score alike, the shorter comes first."""
    ranks = mean_ranks(outcomes, lambda outcome: outcome["swept"][key])
    return sorted(ranks, key=lambda text: (ranks[text], len(text)))


def _changed(node: ast.expr, nodes: list[ast.expr], random: np.random.Generator) -> ast.expr:
    def pick(choices: Any) -> Any:
        return list(choices)[random.integers(len(choices))]

    def applied(name: str, argument: ast.expr) -> ast.expr:
        return ast.Call(ast.Name(name), [argument], [])

    new = ast.Name(f"a{random.integers(1, MAX_MAPS + 1)}")
    leaves = ast.Name("c"), ast.Name("h"), ast.Constant(1), applied(pick(FUNCTIONS), new)
    other = pick([*leaves, copy.deepcopy(pick(nodes))])
    gated = ast.BinOp(applied("sigmoid", new), ast.Mult(), node)
    combined = ast.BinOp(node, pick(OPERATORS)(), other)
    pruned = pick(_nodes(node)[1:] or [other])
    return pick([other, gated, combined, applied(pick(FUNCTIONS), node), pruned, pruned])


def _nodes(node: ast.expr) -> list[ast.expr]:
    """It and all below it, without the names of functions."""
    if isinstance(node, ast.BinOp):
        return [node, *_nodes(node.left), *_nodes(node.right)]
    return [node, *_nodes(node.args[0])] if isinstance(node, ast.Call) else [node]


def _names(side: ast.expr) -> set[str]:
    return {node.id for node in _nodes(side) if isinstance(node, ast.Name)}


def _replaced(node: ast.expr, old: ast.expr, new: ast.expr) -> ast.expr:
    if node is old:
        return new
    if isinstance(node, ast.BinOp):
        return ast.BinOp(_replaced(node.left, old, new), node.op, _replaced(node.right, old, new))
    if isinstance(node, ast.Call):
        return ast.Call(node.func, [_replaced(node.args[0], old, new)], [])
    return node
