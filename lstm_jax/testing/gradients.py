"""The checks that differentiate."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lstm_jax.core.types import Backend
from lstm_jax.kernels import has_parallel_form
from lstm_jax.testing.trial import LONG, ROWS, STEPS, Trial, require, require_close
from lstm_jax.unroll import unroll

# The short step suits kinks, and the long one a cell that rounds to float32 inside.
_DIFFERENCE_STEPS = (1e-6, 1e-3)


def gradients(trial: Trial) -> None:
    """The gradient of each parameter, of the inputs and of the state matches finite differences."""
    arguments, flags = _arguments(trial, trial.xs), _flags(trial)
    # A stabilised state may have a scale that has no gradient.
    differentiate = functools.partial(trial.differentiate, "scan", outputs_only=True)
    with jax.enable_x64(True):
        wide = jax.tree.map(lambda a: np.asarray(a, float) if _is_float(a) else a, arguments)
        _, found = differentiate(wide, flags)
        for (path, leaf), gradient in zip(
            jax.tree.leaves_with_path(wide), jax.tree.leaves(found), strict=True
        ):
            if not _is_float(leaf):
                continue
            direction = trial.noise_like(leaf)

            def loss(distance: float, leaf: Any = leaf, direction: Any = direction) -> float:
                moved = jax.tree.map(lambda a: a + distance * direction if a is leaf else a, wide)
                return float(differentiate(moved, flags)[0][0])

            slope = np.vdot(gradient, direction)
            measured = [(loss(step) - loss(-step)) / (2 * step) for step in _DIFFERENCE_STEPS]
            name = jax.tree_util.keystr(path, simple=True, separator=".")
            require(
                np.isclose(slope, measured, rtol=2e-3, atol=1e-5).any(),
                f"a slope along {name} is {slope:.5g}; finite differences give {measured[0]:.5g}",
            )


def backends(trial: Trial) -> None:
    """The native kernel and the hoisted scan give the scan's gradients, with NaN as padding."""
    arguments, flags = _arguments(trial, trial.xs), _flags(trial)
    for backend in (_native_if_it_fits(trial), "hoisted"):
        _compare_with_scan(trial, backend, arguments, flags)


def parallel(trial: Trial) -> None:
    """A parallel form gives the scan's results and gradients, whichever of its flags are None."""
    if has_parallel_form(trial.cell):
        arguments, flags = _arguments(trial, trial.draw_inputs(steps=LONG)), _flags(trial, LONG)
        for names in (("mask", "reset"), ("mask",), ("reset",), ()):
            _compare_with_scan(trial, "parallel", arguments, {name: flags[name] for name in names})
        _require_finite_form(trial, arguments, flags)


def large_inputs(trial: Trial) -> None:
    """Inputs of ±10,000 give finite states, outputs and gradients."""
    lengths: dict[Backend, int] = {_native_if_it_fits(trial): STEPS}
    if has_parallel_form(trial.cell):
        lengths["parallel"] = LONG
    for backend, steps in lengths.items():
        arguments = _arguments(trial, trial.draw_inputs(1e4, steps))
        (_, results), found = trial.differentiate(backend, arguments, _flags(trial, steps))
        for name, tree in (("a state or an output", results), ("a gradient", found)):
            finite = [np.isfinite(leaf).all() for leaf in _floats(tree)]
            require(all(finite), f"{name} on {backend} is not finite for inputs of ±1e4")
        if backend == "parallel":
            _require_finite_form(trial, arguments, _flags(trial, steps))


def _require_finite_form(trial: Trial, arguments: dict[str, Any], flags: dict[str, Any]) -> None:
    """`unroll` would hide the fault, at the price of running the scan as well at every call."""
    mask, reset = flags["mask"], flags["reset"] & flags["mask"]
    state, ys = trial.bare_form(arguments, mask, reset)
    results = state, jax.tree.map(lambda leaf: np.asarray(leaf)[mask], ys)
    finite = all(np.isfinite(leaf).all() for leaf in _floats(results))
    require(finite, "the parallel form's own results are not finite")


def _native_if_it_fits(trial: Trial) -> Backend:
    """Left to itself, "auto" would run a few steps on the scan, and avoid an unmeasured GPU."""
    try:
        jax.eval_shape(lambda: unroll(trial.cell, trial.params, trial.xs, backend="native"))
    except ValueError:
        return "auto"
    return "native"


def _compare_with_scan(
    trial: Trial, backend: Backend, arguments: dict[str, Any], flags: dict[str, np.ndarray]
) -> None:
    xs = arguments["xs"].copy()
    # Filled in, so that the scan compiles once.
    everywhere = np.ones((ROWS, xs.shape[1]), bool)
    filled = {"mask": everywhere, "reset": ~everywhere} | flags
    xs[~filled["mask"]] = np.nan
    (_, expected), wanted = trial.differentiate("scan", arguments | {"xs": xs}, filled)
    (_, results), found = trial.differentiate(backend, arguments | {"xs": xs}, flags)
    where = f"on {backend}, with {' and '.join(flags) or 'no flags'},"
    problem = f"{where} are not finite, or differ from the scan's"
    require_close(results, expected, f"results {problem}")
    require_close(_floats(found), _floats(wanted), f"gradients {problem}", tolerance=1e-3)


def _arguments(trial: Trial, xs: np.ndarray) -> dict[str, Any]:
    # Resets go to a state like any other, as they do when it is learned.
    initial = trial.draw_state()
    return {"params": trial.params, "xs": xs, "state": trial.state, "initial_state": initial}


def _flags(trial: Trial, steps: int = STEPS) -> dict[str, np.ndarray]:
    return {"mask": trial.draw_flags(0.8, steps), "reset": trial.draw_flags(0.1, steps)}


def _floats(tree: Any) -> list[Any]:
    return list(filter(_is_float, jax.tree.leaves(tree)))


def _is_float(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jnp.floating)
