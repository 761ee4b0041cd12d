"""The one check of a setting against its annotation, for Python and for configs."""

import functools
import numbers
import os
import reprlib
import types
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Union

import jax
import numpy as np
import pydantic
from pydantic_core import PydanticCustomError, PydanticKnownError

MAX_INTEGER = 2**31 - 1

_RULES = pydantic.ConfigDict(
    allow_inf_nan=False, arbitrary_types_allowed=True, coerce_numbers_to_str=True
)
# By pydantic's code for the error. For any other, its own message serves.
_DEMANDS = {
    "greater_than": "greater than {gt:.10g}",
    "greater_than_equal": "at least {ge:.10g}",
    "less_than": "less than {lt:.10g}",
    "less_than_equal": "at most {le:.10g}",
    "literal_error": "one of {expected}",
    "finite_number": "a number, and finite",
    "string_type": "a string",
    "tuple_type": "a list",
    "missing": "given",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
}
_Check = Callable[[Any], Any]


def is_array(value: object) -> bool:
    """Whether `value` is an array or a tracer, as opposed to a plain Python value."""
    return isinstance(value, jax.Array | np.ndarray)


def checked(name: str, value: Any, annotation: Any, *, written: bool = False) -> Any:
    """Returns `value` in its canonical type, or raises `ValueError` naming the setting.

    What was `written` in a config is first read as its type: a path may look like a number there.
    """
    try:
        value = _validator(annotation)(value, context=written)
    except pydantic.ValidationError as failure:
        # Of a union's complaints, the best is from the alternative that is of the value's type.
        error = min(failure.errors(), key=lambda own: _is_of_type(own["type"], own["loc"]))
        place = "".join(f"[{index}]" for index in error["loc"] if isinstance(index, int))
        if demand := _DEMANDS.get(error["type"]):
            problem = f" must be {demand.format(**error.get('ctx', {}))}"
        else:
            problem = f": {error['msg']}"
        raise ValueError(f"{name}{place}{problem}; got {reprlib.repr(error['input'])}") from None
    return tuple(value) if isinstance(value, list) else value


def _is_of_type(code: str, place: tuple[Any, ...]) -> bool:
    return code.endswith("_type") and not any(isinstance(index, int) for index in place)


def _validator(annotation: Any) -> Callable[..., Any]:
    build = _cached if _is_hashable(annotation) else _cached.__wrapped__
    return build(annotation)


def _is_hashable(annotation: Any) -> bool:
    try:
        hash(annotation)
    except TypeError:
        return False
    return True


@functools.cache
def _cached(annotation: Any) -> Callable[..., Any]:
    return pydantic.TypeAdapter(_guarded(annotation), config=_RULES).validator.validate_python


def _guarded(kind: Any, *bounds: Any) -> Any:
    """The annotation with a guard around each part, where pydantic is too lax or too strict."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return _guarded(parts[0], *parts[1:], *bounds)
    if origin in (Union, types.UnionType):
        own = (part if part is types.NoneType else _guarded(part, *bounds) for part in parts)
        return Union[*own]
    if origin in (tuple, list, Sequence) and parts:
        items = parts if origin is tuple else (parts[0], ...)
        guard, kind = _sequence, tuple[*(i if i is ... else _guarded(i) for i in items)]  # type: ignore[misc]
    elif origin is Literal:
        guard = functools.partial(_choice, parts)
    elif kind in (float, int, bool, str):
        guard = {float: _float, int: _int, bool: _bool, str: _str}[kind]
    else:
        # Its schema is built only if a config needs it.
        return Annotated[Any, pydantic.AfterValidator(functools.partial(_object, kind))]
    return Annotated[kind, *bounds, pydantic.WrapValidator(guard)]


def _float(value: Any, check: _Check, info: pydantic.ValidationInfo) -> Any:
    if not is_array(value):
        return check(_number(value, "float_type", info))
    if not isinstance(value, jax.core.Tracer) and value.size:
        for extreme in (np.min, np.max):
            check(float(extreme(np.asarray(value))))
    return value


def _int(value: Any, check: _Check, info: pydantic.ValidationInfo) -> Any:
    if abs(whole := check(_number(value, "int_type", info))) > MAX_INTEGER:
        raise PydanticCustomError("too_large", f"too large; the limit is {MAX_INTEGER:,}")
    return whole


def _number(value: Any, code: Any, info: pydantic.ValidationInfo) -> Any:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str) and info.context:
        return value
    raise PydanticKnownError(code)


def _bool(value: Any, check: _Check, info: pydantic.ValidationInfo) -> Any:
    if is_array(value) or (isinstance(value, str) and not info.context):
        raise PydanticKnownError("bool_type")
    return check(bool(value) if isinstance(value, np.bool) else value)


def _str(value: Any, check: _Check, info: pydantic.ValidationInfo) -> Any:
    if not (isinstance(value, str | os.PathLike) or info.context):
        raise PydanticKnownError("string_type")
    return check(os.fspath(value) if isinstance(value, os.PathLike) else value)


def _choice(choices: tuple[Any, ...], value: Any, check: _Check, info: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    # Python takes True for 1.
    alike = (own for own in choices if isinstance(own, bool) == isinstance(value, bool))
    if is_array(value) or value not in alike:
        raise PydanticKnownError("literal_error", {"expected": ", ".join(map(repr, choices))})
    return check(value)


def _sequence(value: Any, check: _Check, info: Any) -> Any:
    if is_array(value):
        return value
    if not isinstance(value, Sequence) or isinstance(value, str):
        raise PydanticKnownError("tuple_type")
    return check(tuple(value))


def _object(kind: Any, value: Any, info: pydantic.ValidationInfo) -> Any:
    """Python may give anything that behaves like a `kind`. From a config, one has to be made."""
    return _maker(kind).validate_python([value])[0] if info.context else value


@functools.cache
def _maker(kind: Any) -> "pydantic.TypeAdapter[Any]":
    return pydantic.TypeAdapter(tuple[kind], config=_RULES)
