"""Complex arithmetic on pairs of real arrays. A part of None is zero, and costs nothing."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lstm_jax.core.pairs import Pair

_ONE = Pair(np.float32(1), None)


def add(z: Pair, w: Pair) -> Pair:
    return Pair(*map(_plus, z, w))


def subtract(z: Pair, w: Pair) -> Pair:
    return Pair(*map(_minus, z, w))


def multiply(z: Pair, w: Pair, product: Callable[..., Any] = lax.mul) -> Pair:
    """`product` may be any that is linear in each of two real arrays."""

    def times(a: Any, b: Any) -> Any:
        return None if a is None or b is None else product(a, b)

    return Pair(
        _minus(times(z.real, w.real), times(z.imag, w.imag)),
        _plus(times(z.real, w.imag), times(z.imag, w.real)),
    )


def conjugate(z: Pair) -> Pair:
    return Pair(z.real, _minus(None, z.imag))


def divide(z: Pair, w: Pair) -> Pair:
    c, d = _filled(w)
    if w.imag is not None:
        # In units of the larger part, whose square might overflow or vanish.
        unit = lax.max(abs(c), abs(d))
        small = Pair(c / unit, d / unit)
        z, c = multiply(z, conjugate(small)), small.real * c + small.imag * d
    return Pair(*(None if part is None else part / c for part in z))


def modulus(z: Pair) -> Any:
    a, b = map(abs, _filled(z))
    larger = lax.max(a, b)
    ratio = lax.min(a, b) / _unless_zero(larger)
    return larger * lax.sqrt(1 + ratio * ratio)


def _exp(z: Pair, **_: Any) -> Pair:
    a, b = _filled(z)
    return multiply(Pair(lax.exp(a), None), Pair(lax.cos(b), lax.sin(b)))


def _expm1(z: Pair, **_: Any) -> Pair:
    a, b = _filled(z)
    half = lax.sin(b / 2)
    return Pair(lax.expm1(a) * lax.cos(b) - 2 * half * half, _exp(z).imag)


def _tanh(z: Pair, **_: Any) -> Pair:
    a, b = _filled(z)
    t, cos, sin = lax.tanh(a), lax.cos(b), lax.sin(b)
    return divide(Pair(t * cos, sin), Pair(cos, t * sin))


def _power(z: Pair, y: int) -> Pair:
    if y < 0:
        return _power(divide(_ONE, z), -y)
    if y < 2:
        return z if y else _ONE
    half = _power(z, y // 2)
    return functools.reduce(multiply, [half, half, *[z] * (y % 2)])


def _equal(z: Pair, w: Pair) -> Any:
    return lax.bitwise_and(*map(lax.eq, _filled(z), _filled(w)))


def _plus(a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else lax.add(a, b)


def _minus(a: Any, b: Any) -> Any:
    return a if b is None else lax.neg(b) if a is None else lax.sub(a, b)


def _filled(z: Pair) -> Pair:
    return Pair(*(jnp.float32(0) if part is None else part for part in z))


def _unless_zero(size: Any) -> Any:
    return jnp.where(size == 0, 1, size)


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": add,
    "add_any": add,
    "sub": subtract,
    "mul": lambda z, w, **_: multiply(z, w),
    "div": divide,
    "abs": modulus,
    "sign": lambda z: divide(z, Pair(_unless_zero(modulus(z)), None)),
    "exp": _exp,
    "expm1": _expm1,
    "tanh": _tanh,
    "integer_pow": _power,
    "square": lambda z: multiply(z, z),
    "one_minus_square": lambda z: multiply(add(_ONE, z), subtract(_ONE, z)),
    "eq": _equal,
    "ne": lambda z, w: ~_equal(z, w),
}
"""By the name of the primitive, whose parameters each takes. The parts are in float32."""
