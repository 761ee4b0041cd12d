"""The small language in which a `graph` cell is written. It is parsed, and never executed."""

import ast
import functools
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

MAX_CHARACTERS = 400
MAX_MAPS = 9
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
}
OPERATORS: dict[type[ast.operator], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}
MAP = re.compile(rf"a[1-{MAX_MAPS}]")
_FORM = re.compile(r"\s*c\s*=(.*?)[;\n]\s*h\s*=(.*)", re.DOTALL)


class Equations(NamedTuple):
    """The next c, and then the next h."""

    c: ast.expr
    h: ast.expr

    def __str__(self) -> str:
        return f"c = {ast.unparse(self.c)}; h = {ast.unparse(self.h)}"

    @property
    def maps(self) -> list[str]:
        """The names of the learned maps, in the order in which they first appear."""
        return list(dict.fromkeys(MAP.findall(str(self))))


@functools.lru_cache(1024)
def parse(text: str) -> Equations:
    """Raises `ValueError` for anything outside the language."""
    if len(text) > MAX_CHARACTERS or not (form := _FORM.fullmatch(text)):
        raise ValueError(f"equations must read 'c = ...; h = ...', in {MAX_CHARACTERS} characters")
    try:
        equations = Equations(
            *(ast.parse(side.strip(), mode="eval").body for side in form.groups())
        )
    except SyntaxError as error:
        raise ValueError(f"cannot read the equations: {error.msg}") from error
    for side in equations:
        _check(side)
    if not equations.maps:
        raise ValueError("the equations must use one of the learned maps, a1 to a9")
    return equations


def evaluate(node: Any, values: Mapping[str, Any]) -> Any:
    """Of one side of parsed equations."""
    if isinstance(node, ast.BinOp):
        return OPERATORS[type(node.op)](evaluate(node.left, values), evaluate(node.right, values))
    if isinstance(node, ast.Call):
        return FUNCTIONS[ast.unparse(node.func)](evaluate(node.args[0], values))
    return values[node.id] if isinstance(node, ast.Name) else float(node.value)


def _check(node: ast.expr) -> None:
    match node:
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            _check(left)
            _check(right)
        case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
            _check(argument)
        case ast.Name(name) if name in ("c", "h") or MAP.fullmatch(name):
            pass
        case ast.Constant(int() | float() as number) if number < 1e30:
            pass
        case _:
            raise ValueError(
                f"the equations cannot use {ast.unparse(node)!r}; they have c, h, a1 to a9, "
                f"positive numbers, x + y, x - y, x * y and {', '.join(FUNCTIONS)}"
            )
