"""The kernel as three JAX primitives, so that every transformation applies to it.

A `custom_vjp` would lose forward mode. Instead the derivative of `forward` is `tangent`, whose
transpose is `backward`. Only the first and the last run natively: `tangent` itself, all higher
derivatives and exported programs come from the scan, which on other platforms is the hoisted one.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.interpreters import partial_eval as pe
from jaxtyping import Array

from lstm_jax.core.scan import scan
from lstm_jax.kernels import hoisted
from lstm_jax.kernels.call import Call
from lstm_jax.kernels.per_device import lower_per_device

Flags = tuple[bool, ...]

# forward(*leaves) -> results, and a tape if `taping`
forward = Primitive("lstm_jax_forward")
# tangent(*leaves, tape, *tangents of the `wanted` leaves) -> tangents of the results
tangent = Primitive("lstm_jax_tangent")
# backward(*leaves, tape, *cotangents of the `present` results) -> gradients of the `wanted` leaves
backward = Primitive("lstm_jax_backward")


def _split(arguments: Sequence[Any], call: Call) -> tuple[Sequence[Any], Any, Sequence[Any]]:
    count = call.structure.num_leaves
    return arguments[:count], arguments[count], arguments[count + 1 :]


def _spread(flags: Flags, values: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """`others`, with `values` in the flagged places."""
    remaining = iter(values)
    return [next(remaining) if flag else other for flag, other in zip(flags, others, strict=True)]


def _restricted(
    function: Callable[..., Any], arguments: Sequence[Any], flags: Flags
) -> tuple[Callable[..., Any], list[Any]]:
    """`function` of only its flagged arguments, and those arguments."""
    chosen = list(itertools.compress(arguments, flags))
    return lambda *values: function(*_spread(flags, values, arguments)), chosen


def _nonzero(values: Sequence[Any]) -> tuple[Flags, list[Any]]:
    flags = tuple(not isinstance(value, ad.Zero) for value in values)
    return flags, list(itertools.compress(values, flags))


def _forward_by_scan(*leaves: Array, call: Call, taping: bool, run: Any = scan) -> list[Array]:
    unread_tape = [jnp.zeros(call.result_shapes(leaves, True)[-1], jnp.float32)] if taping else []
    return [*call.reference(*leaves, run=run), *unread_tape]


def _tangent_by_scan(*arguments: Array, call: Call, wanted: Flags, run: Any = scan) -> list[Array]:
    leaves, _, tangents = _split(arguments, call)
    reference = functools.partial(call.reference, run=run)
    return jax.jvp(*_restricted(reference, leaves, wanted), list(tangents))[1]


def _backward_by_scan(
    *arguments: Array, call: Call, wanted: Flags, present: Flags, run: Any = scan
) -> list[Array]:
    leaves, _, cotangents = _split(arguments, call)
    function, chosen = _restricted(functools.partial(call.reference, run=run), leaves, wanted)
    results, pull_back = jax.vjp(function, *chosen)
    return list(pull_back(_spread(present, cotangents, [*map(jnp.zeros_like, results)])))


def _forward_natively(*leaves: Array, call: Call, taping: bool) -> list[Array]:
    return call.target.forward(call, leaves, taping)


def _backward_natively(*arguments: Array, call: Call, wanted: Flags, present: Flags) -> list[Array]:
    leaves, tape, cotangents = _split(arguments, call)
    cotangents = _spread(present, cotangents, [None] * len(present))
    return call.target.backward(call, leaves, tape, cotangents, wanted)


def _result_types(*arguments: Any, call: Call, taping: bool = False, **_: Any) -> list[Any]:
    shapes = call.result_shapes(arguments[: call.structure.num_leaves], taping)
    return [_like(arguments[0], shape, jnp.float32) for shape in shapes]


def _gradient_types(*arguments: Any, wanted: Flags, **_: Any) -> list[Any]:
    return [_like(a, a.shape, a.dtype) for a in itertools.compress(arguments, wanted)]


def _like(argument: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """A type on the argument's mesh, which varies between devices where the argument does."""
    sharding = argument.sharding.update(spec=jax.P(*[None] * len(shape)))
    return argument.update(shape=shape, dtype=jnp.dtype(dtype), weak_type=False, sharding=sharding)


def _forward_jvp(leaves: Any, tangents: Any, *, call: Call, taping: bool) -> Any:
    *results, tape = forward.bind(*leaves, call=call, taping=True)
    wanted, tangents = _nonzero(tangents)
    changes = tangent.bind(*leaves, tape, *tangents, call=call, wanted=wanted)
    if not taping:
        return results, changes
    # Whatever differentiates a reader of the tape goes back to the leaves, through the scan.
    return [*results, tape], [*changes, ad.Zero(jax.typeof(tape))]


def _jvp_by_scan(by_scan: Callable[..., Any], arguments: Any, tangents: Any, **params: Any) -> Any:
    flags, tangents = _nonzero(tangents)
    return jax.jvp(*_restricted(functools.partial(by_scan, **params), arguments, flags), tangents)


def _transpose_tangent(cotangents: Any, *arguments: Any, call: Call, wanted: Flags) -> list[Any]:
    leaves, tape, tangents = _split(arguments, call)
    present, cotangents = _nonzero(cotangents)
    gradients = backward.bind(*leaves, tape, *cotangents, call=call, wanted=wanted, present=present)
    pairs = zip(gradients, tangents, strict=True)
    return [
        *[None] * (len(leaves) + 1),
        *(g if ad.is_undefined_primal(t) else None for g, t in pairs),
    ]


def _batch(primitive: Primitive, arguments: Any, axes: Any, *, call: Call, **params: Any) -> Any:
    """Merges the mapped axis into the members, or into the rows if they can share the weights."""
    size = next(a.shape[axis] for a, axis in zip(arguments, axes, strict=True) if axis is not None)
    weights = call.weight_count
    shared = primitive is forward and all(axis is None for axis in axes[:weights])
    kept, into = (weights, 1) if shared else (0, 0)
    stacked = [
        jnp.moveaxis(batching.bdim_at_front(argument, axis, size), 0, into)
        for argument, axis in zip(arguments[kept:], axes[kept:], strict=True)
    ]
    inner = stacked[0].shape[into + 1]
    merged = [a.reshape(*a.shape[:into], size * inner, *a.shape[into + 2 :]) for a in stacked]
    results = primitive.bind(*arguments[:kept], *merged, call=call, **params)
    split = [r.reshape(*r.shape[:into], size, inner, *r.shape[into + 1 :]) for r in results]
    return split, [into] * len(split)


def _drop_unread_tape(used: list[bool], *arguments: Any) -> tuple[list[bool], Any]:
    """Spares the first pass under `jax.checkpoint` a tape that the second will write again."""
    equation = arguments[-1]  # From JAX 0.12, a list of the live inputs comes before it.
    if not any(used):
        return [False] * len(equation.invars), None
    if equation.params["taping"] and not used[-1]:
        params = {**equation.params, "taping": False}
        equation = equation.replace(outvars=equation.outvars[:-1], params=params)
    return [True] * len(equation.invars), equation


def _define(
    primitive: Primitive,
    types: Callable[..., Any],
    by_scan: Callable[..., Any],
    natively: Callable[..., Any] | None,
) -> None:
    @functools.partial(jax.jit, static_argnums=0)
    def compiled(params: Any, *arguments: Array) -> Any:
        return primitive.bind(*arguments, **dict(params))

    def run_eagerly(*arguments: Array, **params: Any) -> Any:
        with jax.disable_jit(False):
            return compiled(tuple(params.items()), *arguments)

    def lower(platform: str | None, context: Any, *arguments: Any, **params: Any) -> Any:
        call = params["call"]
        others = {name: value for name, value in params.items() if name != "call"}
        if (
            natively is not None
            and platform == call.target.platform
            # An exported program must run where this library is not installed.
            and not context.module_context.lowering_parameters.for_export
            and call.target.can_run(call, context.avals_in[: call.structure.num_leaves], **others)
        ):
            gradients = sum(params.get("wanted", ())[: call.weight_count])
            function = functools.partial(natively, **params)
            return lower_per_device(function, call.weight_count, gradients, context, *arguments)
        run = scan if platform == "cpu" else hoisted.run
        return mlir.lower_fun(functools.partial(by_scan, run=run))(context, *arguments, **params)

    primitive.multiple_results = True
    primitive.def_impl(run_eagerly)
    primitive.def_abstract_eval(types)
    for platform in (None, "cpu", "cuda"):
        mlir.register_lowering(primitive, functools.partial(lower, platform), platform=platform)
    batching.primitive_batchers[primitive] = functools.partial(_batch, primitive)
    ad.primitive_jvps[primitive] = functools.partial(_jvp_by_scan, by_scan)


_define(forward, _result_types, _forward_by_scan, _forward_natively)
_define(tangent, _result_types, _tangent_by_scan, None)
_define(backward, _gradient_types, _backward_by_scan, _backward_natively)
ad.primitive_jvps[forward] = _forward_jvp
ad.primitive_transposes[tangent] = _transpose_tangent
pe.dce_rules[forward] = _drop_unread_tape
