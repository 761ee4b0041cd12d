"""The checks of the conformance suite. Each raises if the cell fails it."""

import warnings
from collections.abc import Callable
from typing import Any

import chex  # type: ignore[import-untyped]
import flax.linen
import jax
import jax.numpy as jnp
import numpy as np

from lstm_jax import linen
from lstm_jax.core.scan import where_rows
from lstm_jax.models.precision import narrowed
from lstm_jax.testing.gradients import backends, gradients, large_inputs, parallel
from lstm_jax.testing.specimen import ROWS, STEPS, Specimen, require_close, stating
from lstm_jax.unroll import unroll


def types(specimen: Specimen) -> None:
    """The state keeps its structure, shapes and dtypes, for any batch axes and in bfloat16."""
    cell = specimen.cell
    for batch_shape in ((), (ROWS,), (2, ROWS)):
        for dtype in (jnp.float32, jnp.bfloat16):
            state = jax.eval_shape(
                lambda b=batch_shape: cell.initial_state(b, specimen.feature_shape)
            )
            params = narrowed(specimen.params, dtype)
            x = jax.ShapeDtypeStruct((*batch_shape, *specimen.feature_shape), dtype)
            new, y = jax.eval_shape(lambda *arguments: cell.step(*arguments), params, state, x)
            before, after = (jax.tree.map(lambda a: (a.shape, a.dtype), s) for s in (state, new))
            with stating(f"in {x.dtype}, the state {before} becomes {after}"):
                chex.assert_trees_all_equal_shapes_and_dtypes(new, state)
            with stating(f"an array lacks the batch axes {batch_shape}"):
                for leaf in jax.tree.leaves((new, y)):
                    chex.assert_shape(leaf, (*batch_shape, ...))


def streaming(specimen: Specimen) -> None:
    """Whole, split anywhere and step by step are the same."""
    expected = specimen.step_by_step(specimen.xs, specimen.state)
    whole = unroll(specimen.cell, specimen.params, specimen.xs, specimen.state)
    require_close(whole, expected, "a whole sequence differs from its steps")
    # Padding lets one compiled program serve every cut.
    for cut in range(STEPS + 1):
        before = specimen.everywhere & (np.arange(STEPS) < cut)
        state, first = specimen.run(specimen.xs, specimen.state, mask=before)
        rest = np.roll(specimen.xs, -cut, axis=1)
        state, second = specimen.run(rest, state, mask=np.roll(~before, -cut, axis=1))
        ys = jax.tree.map(lambda a, b, cut=cut: a + np.roll(b, cut, axis=1), first, second)
        require_close((state, ys), expected, f"a cut at step {cut} matters")


def rows(specimen: Specimen) -> None:
    """The other rows of a batch never matter, not even to the initial state."""
    alone = specimen.cell.initial_state((1,), specimen.feature_shape)
    together = specimen.cell.initial_state((ROWS,), specimen.feature_shape)
    repeated = jax.tree.map(lambda leaf: np.repeat(leaf, ROWS, axis=0), alone)
    require_close(together, repeated, "the initial state depends on the row")
    others = np.concatenate([specimen.xs[:1], specimen.draw_inputs(size=3)[1:]])
    results = [specimen.run(xs, specimen.state) for xs in (specimen.xs, others)]
    first, second = jax.tree.map(lambda leaf: np.asarray(leaf)[0], results)
    require_close(second, first, "a row depends on the others")


def padding(specimen: Specimen) -> None:
    """A masked step keeps the state, outputs zero, and never reads its input."""
    mask = specimen.draw_flags(0.6)
    poisoned = where_rows(jnp.asarray(mask), specimen.xs, np.full_like(specimen.xs, np.nan))
    _compare(specimen, poisoned, "padding", mask=mask)


def reset(specimen: Specimen) -> None:
    """A reset returns its row, and no other, to the initial state."""
    _compare(specimen, specimen.xs, "resets", reset=specimen.draw_flags(0.3))


def reverse(specimen: Specimen) -> None:
    """Backwards too, among masks and resets."""
    flags = {"mask": specimen.draw_flags(0.8), "reset": specimen.draw_flags(0.2)}
    _compare(specimen, specimen.xs, "reverse", reverse=True, **flags)


def vmap(specimen: Specimen) -> None:
    """Mapping over parameters is the same as running each set."""
    members = [specimen.params, specimen.perturbed(specimen.params)]
    if not jax.tree.leaves(members):
        return

    def run(params: Any) -> Any:
        return unroll(specimen.cell, params, specimen.xs, specimen.state)

    def stacked(trees: list[Any]) -> Any:
        return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)

    mapped = jax.jit(jax.vmap(run))(stacked(members))
    require_close(mapped, stacked([*map(run, members)]), "mapped parameters give other results")


def flax_rnn(specimen: Specimen) -> None:
    """Flax's own loops give the same results, from the initial state."""
    cell, xs = specimen.cell, jnp.asarray(specimen.xs)
    expected = specimen.step_by_step(
        specimen.xs, cell.initial_state((ROWS,), specimen.feature_shape)
    )
    in_linen = flax.linen.RNN(linen.Cell(cell), return_carry=True)
    results = in_linen.apply({"params": {"cell": specimen.params}}, xs)
    require_close(results, expected, "flax.linen.RNN gives other results")

    try:
        from flax import nnx as flax_nnx
    except ImportError as error:  # NNX uses private names of JAX, which a newer JAX may lack.
        warnings.warn(f"NNX is not checked, since flax.nnx does not import: {error}", stacklevel=3)
        return
    from lstm_jax import nnx

    adapted = nnx.Cell(cell, specimen.feature_shape, rngs=flax_nnx.Rngs(0))
    flax_nnx.update(adapted, {"params": jax.tree.map(jnp.asarray, specimen.params)})
    results = flax_nnx.RNN(adapted, return_carry=True)(xs)
    require_close(results, expected, "flax.nnx.RNN gives other results")


def _compare(specimen: Specimen, xs: Any, subject: str, **options: Any) -> None:
    expected = specimen.step_by_step(specimen.xs, specimen.state, **options)
    results = specimen.run(xs, specimen.state, **options)
    require_close(results, expected, f"with {subject}, a sequence differs from single steps")


CHECKS: dict[str, Callable[[Specimen], None]] = {
    check.__name__: check
    for check in (
        *(types, streaming, rows, padding, reset, reverse),
        *(gradients, backends, parallel, large_inputs, vmap, flax_rnn),
    )
}
