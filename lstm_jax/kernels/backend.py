"""Choosing the backend of one call to `unroll`."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import jaxprs_in_params

from lstm_jax.core.cell import Cell
from lstm_jax.core.scan import Loop, Operands, scan
from lstm_jax.core.sharding import varying_alike, with_inferred_shardings
from lstm_jax.core.step import Step
from lstm_jax.core.types import Backend, State
from lstm_jax.kernels import cudnn, hoisted, native, parallel, projected
from lstm_jax.kernels.cpu import library
from lstm_jax.kernels.cpu.call import Cpu
from lstm_jax.kernels.graph.kernel import Kernel

# In fewer steps there is too little to lift out of the loop.
_STEPS_TO_HOIST = 8


class _Choice(NamedTuple):
    """A backend, and what its `run` takes between the loop and the operands."""

    name: str
    arguments: tuple[Any, ...] = ()

    def run(self, loop: Loop, operands: Operands) -> tuple[State, Any]:
        runners: dict[str, Callable[..., tuple[State, Any]]] = {
            "scan": scan,
            "native": native.run,
            "parallel": parallel.run,
            "hoisted": hoisted.run,
            "cudnn": cudnn.run,
        }
        with jax.named_scope(f"unroll_on_{self.name}"):
            return runners[self.name](loop, *self.arguments, operands)


def run(loop: Loop, operands: Operands, backend: Backend) -> tuple[State, Any]:
    """Runs the loop on `backend`, and returns the final state and the outputs."""
    if backend != "auto":
        cpu = other = _demanded(loop, operands, backend)
    else:
        cpu, other = _best_on_cpu(loop, operands), _best_elsewhere(loop, operands)
        # The kernel's primitives are hoisted when compiled for anything else, though they then
        # repeat the forward pass. Where a CPU is the rule, that spares tracing both.
        if cpu.name == "native" and _platform() == "cpu":
            lighter = projected.project(loop, operands)
            if lighter is not None and (choice := _native_if_it_pays(*lighter)) is not None:
                (loop, operands), cpu = lighter, choice
            other = cpu
    return _run(loop, cpu, other, operands)


@functools.partial(jax.jit, static_argnums=(0, 1, 2), inline=True)
def _run(loop: Loop, cpu: _Choice, other: _Choice, operands: Operands) -> tuple[State, Any]:
    def by_platform(operands: Operands) -> tuple[State, Any]:
        on_cpu, elsewhere = (functools.partial(choice.run, loop) for choice in (cpu, other))
        if cpu == other:
            return on_cpu(operands)
        return jax.lax.platform_dependent(operands, cpu=on_cpu, default=elsewhere)

    return with_inferred_shardings(by_platform, varying_alike(operands), loop.batch_axes)


def _demanded(loop: Loop, operands: Operands, backend: Backend) -> _Choice:
    reason = None
    if backend == "native":
        kernel = native.find_kernel(loop, operands)
        if (platform := _platform()) != "cpu":
            kernel = f"the kernel runs on the CPU, and the default device is a {platform}"
        if isinstance(kernel, Kernel):
            return _Choice(backend, (kernel, Cpu(library.instruction_set())))
        reason = kernel
    elif backend in ("parallel", "cudnn"):
        reason = (parallel if backend == "parallel" else cudnn).obstacle(loop, operands)
    if reason is not None:
        raise ValueError(f"backend={backend!r} cannot run this cell: {reason}")
    return _Choice(backend)


def _native_if_it_pays(loop: Loop, operands: Operands) -> _Choice | None:
    kernel = native.find_kernel(loop, operands)
    if isinstance(kernel, Kernel) and native.pays(loop, operands, kernel):
        return _Choice("native", (kernel, Cpu(library.instruction_set())))
    return None


def _best_on_cpu(loop: Loop, operands: Operands) -> _Choice:
    if (choice := _native_if_it_pays(loop, operands)) is not None:
        return choice
    return _Choice("parallel" if parallel.pays(loop, operands, on_cpu=True) else "scan")


def _best_elsewhere(loop: Loop, operands: Operands) -> _Choice:
    if parallel.pays(loop, operands, on_cpu=False):
        return _Choice("parallel")
    steps = jax.tree.leaves(operands.xs)[0].shape[loop.batch_axes]
    return _Choice("scan" if isinstance(steps, int) and steps < _STEPS_TO_HOIST else "hoisted")


def _platform() -> str:
    device = jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device)


def obstacle(cell: Cell) -> str | None:
    """Why `cell` cannot run natively on a CPU, or None if it can, judged on a small input."""
    feature_shape = (8,) * cell.num_feature_axes
    found = []

    def probe() -> None:
        step, weights = Step.of(cell, cell.init(jax.random.key(0), feature_shape))
        state, xs = (
            cell.initial_state((1,), feature_shape),
            jnp.ones((1, 1, *feature_shape), "float32"),
        )
        loop = Loop(step, batch_axes=1, reverse=False, chunk=None, outputs="all")
        found.append(native.find_kernel(loop, Operands(weights, state, None, xs, None, None)))

    jax.eval_shape(probe)
    return found[0] if isinstance(found[0], str) else None


def backends_used(function: Callable[..., Any], *args: Any) -> set[str]:
    """The backends that `unroll` takes in `function(*args)` on the default device. Nothing runs."""
    equations = reachable_equations(jax.make_jaxpr(function)(*args).jaxpr)
    names = " ".join({str(equation.source_info.name_stack) for equation in equations})
    return set(re.findall(r"unroll_on_(\w+)", names))


def reachable_equations(jaxpr: Any) -> Iterator[Any]:
    """Those at every depth, without the branches for platforms other than the default."""
    for equation in jaxpr.eqns:
        yield equation
        inner = list(jaxprs_in_params(equation.params))
        if platforms := equation.params.get("branches_platforms"):
            own = (None, ("cpu",))[_platform() == "cpu"]
            inner = [inner[platforms.index(own)]] if own in platforms else inner
        for nested in inner:
            yield from reachable_equations(nested)
