"""The parallel form of a step that `linearity` has proved linear, from the step's own equations."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lstm_jax.core.parallel import Matrix, Vector, coupled_scan
from lstm_jax.core.scan import where_rows
from lstm_jax.core.traced import TracedStep, Values, apply, read, run, variables
from lstm_jax.core.types import Flags, State
from lstm_jax.kernels.linearity import inlined, linear_groups, upstream


def solve(
    step: TracedStep, weights: Sequence[Array], state: State, xs: Any, flags: Flags
) -> tuple[State, Any]:
    """As `Cell.parallel`, but with the step's batch axes after time."""
    groups = linear_groups(step)
    assert not isinstance(groups, str)
    step = inlined(step).at(weights, state, jax.tree.map(lambda leaf: leaf[0], xs))
    every = _EveryStep(step, weights, xs)
    leaves, structure = jax.tree.flatten(state)
    for group in groups:
        olds, news, h = (
            [own[i] for i in group] for own in (step.state, step.jaxpr.outvars, leaves)
        )
        initial = (
            None if flags.reset is None else [jax.tree.leaves(flags.initial)[i] for i in group]
        )
        hs = coupled_scan(*every.coefficients(olds, news, h), h, flags._replace(initial=initial))
        before = [jnp.concatenate([a[None], own[:-1]]) for a, own in zip(h, hs, strict=True)]
        if flags.reset is not None and initial is not None:
            before = where_rows(flags.reset, [own[None] for own in initial], before)
        every.learn(olds, before)
        every.learn(news, hs)
        for place, own in zip(group, hs, strict=True):
            leaves[place] = own[-1]
    ys = every.stacked(step.jaxpr.outvars[len(leaves) :])
    outputs = jax.tree.unflatten(jax.tree.structure(step.results[1]), ys)
    return jax.tree.unflatten(structure, leaves), outputs


class _EveryStep:
    """The step's values at all times. Each is computed once, as soon as its operands are known."""

    def __init__(self, step: TracedStep, weights: Sequence[Array], xs: Any) -> None:
        self._steps, self._waiting = len(jax.tree.leaves(xs)[0]), step.jaxpr.eqns
        self._fixed: Values = step.constants | dict(zip(step.weights, weights, strict=True))
        self._changing: Values = dict(zip(step.x, jax.tree.leaves(xs), strict=True))

    def learn(self, atoms: Sequence[Any], values: Vector) -> None:
        """Takes the values, with time first, of those `atoms` that are not yet known."""
        for atom, value in zip(atoms, values, strict=True):
            if not self._knows([atom]):
                cast = value.dtype != atom.aval.dtype
                self._changing[atom] = value.astype(atom.aval.dtype) if cast else value

    def stacked(self, atoms: Sequence[Any]) -> Vector:
        """The values of `atoms`, with time first."""
        self._catch_up()
        return self._mapped(lambda values: read(values, atoms), atoms)

    def coefficients(self, olds: list[Any], news: list[Any], like: Vector) -> tuple[Matrix, Vector]:
        """The `keep` and `add` by which `news` follow from `olds`."""
        self._catch_up()
        equations = upstream(self._waiting, news)
        zeros = list(map(jnp.zeros_like, like))

        def at_one_step(values: Values) -> tuple[Matrix, Vector]:
            def new(*state: Array) -> Vector:
                results = read(run(equations, values | dict(zip(olds, state, strict=True))), news)
                return [jnp.asarray(a, b.dtype) for a, b in zip(results, like, strict=True)]

            def slopes(place: int) -> Vector:
                unit = [jnp.full_like(own, i == place) for i, own in enumerate(like)]
                if jnp.issubdtype(like[0].dtype, jnp.inexact):
                    return jax.jvp(new, zeros, unit)[1]
                # A difference is exact for whole numbers alone.
                pairs = zip(new(*unit), add, strict=True)
                return [a ^ b if a.dtype == bool else a - b for a, b in pairs]

            add = new(*zeros)
            return list(map(list, zip(*map(slopes, range(len(olds))), strict=True))), add

        return self._mapped(at_one_step, [*news, *(a for e in equations for a in e.invars)])

    def _catch_up(self) -> None:
        equations, self._waiting = self._waiting, []
        for equation in equations:
            if self._knows(equation.outvars):
                continue
            if not self._knows(equation.invars):
                self._waiting.append(equation)
            elif all(variable in self._fixed for variable in variables(equation.invars)):
                run([equation], self._fixed)
            else:
                results = self._mapped(
                    lambda values, e=equation: apply(e, read(values, e.invars)), equation.invars
                )
                self.learn(equation.outvars, results)

    def _mapped(self, function: Any, atoms: Sequence[Any]) -> Any:
        """`function(values)` at every step. Of the changing values, it may read only `atoms`."""
        changing = [variable for variable in variables(atoms) if variable in self._changing]

        def at_one_step(own: Vector) -> Any:
            return function(self._fixed | dict(zip(changing, own, strict=True)))

        return jax.vmap(at_one_step, axis_size=self._steps)(read(self._changing, changing))

    def _knows(self, atoms: Sequence[Any]) -> bool:
        return all(own in self._fixed or own in self._changing for own in variables(atoms))
