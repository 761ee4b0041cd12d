"""The base of cells, models and tasks: a frozen, checked dataclass that is also a pytree."""

import copy
import dataclasses
import functools
import typing
from collections.abc import Iterable
from typing import Any, Self, dataclass_transform

import jax

from lstm_jax.core import derived
from lstm_jax.core.validation import checked, is_array

_Static = tuple[tuple[str, ...], tuple[tuple[str, Any], ...], derived.Static | None]
# Marks a copy that exists only to derive its attributes, from fields that need no checking.
_ON_TRIAL = "_on_trial"


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Settings:
    """Subclassing makes a frozen dataclass whose fields are checked against their annotations.

    Floats, arrays and nested `Settings` are the pytree's children, so `jax.vmap` can sweep them.
    Every other field is static, unless its metadata has `pytree` false, which leaves it out.
    Override `validate` for a rule that spans fields. An attribute that it sets outlives the
    pytree's rebuilding, for which it may run again.
    """

    _children: tuple[str, ...]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _adopt_defaults(cls)
        dataclasses.dataclass(frozen=True)(cls)
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def __post_init__(self) -> None:
        if _ON_TRIAL in vars(self):
            self.validate()
            return
        for name, annotation in _annotations(self).items():
            value = getattr(self, name)
            try:
                value = checked(f"{type(self).__name__}.{name}", value, annotation)
            except ValueError:
                # A class's own default stands, even one that no config can hold, such as infinity.
                if value is not getattr(type(self), name, dataclasses.MISSING):
                    raise
            object.__setattr__(self, name, value)
        self.validate()
        # It may have filled in a field that was None, after the children were decided.
        vars(self).pop("_children", None)
        self._child_names()

    def validate(self) -> None:
        """Raises `ValueError`, naming the setting, if the fields do not fit together."""

    def _child_names(self) -> tuple[str, ...]:
        # Decided once, since JAX rebuilds pytrees around placeholders of arbitrary type.
        if "_children" not in vars(self):
            names = tuple(n for n in _annotations(self) if _is_child(getattr(self, n)))
            object.__setattr__(self, "_children", names)
        return self._children

    def _flatten(self) -> tuple[list[Any], _Static]:
        names = self._child_names()
        static = tuple((n, getattr(self, n)) for n in _annotations(self) if n not in names)
        children = [getattr(self, name) for name in names]
        if not (own := self._attributes()) or _ON_TRIAL in vars(self):
            return children, (names, static, None)
        plan = vars(self).get("_plan")
        if plan is None or not plan.fits(own):
            rebuilt = self._unflatten((names, static, None), children)
            plan = derived.make_plan(own, children, self._derive, rebuilt._derive)
            object.__setattr__(self, "_plan", plan)
        kept = derived.Static(plan, {name: own[name] for name in plan.static})
        return children + [own[name] for name in plan.carried], (names, static, kept)

    @classmethod
    def _unflatten(cls, structure: _Static, children: Iterable[Any]) -> Self:
        (names, static, kept), children = structure, list(children)
        fields, carried = children[: len(names)], children[len(names) :]
        settings = object.__new__(cls)
        vars(settings).update(static, _children=names, **dict(zip(names, fields, strict=True)))
        if kept is not None:
            own = derived.restored(kept, carried, fields, settings._derive)
            vars(settings).update(own, _plan=kept.plan)
        return settings

    def _attributes(self) -> derived.Attributes:
        """What it has set on itself. A cached property needs no keeping: it computes again."""
        others = _not_attributes(typing.cast(Any, type(self)))
        return {name: value for name, value in vars(self).items() if name not in others}

    def _derive(self, children: list[Any]) -> derived.Attributes:
        """The attributes that it would set if these were its children."""
        cls: Any = type(self)
        trial = object.__new__(cls)
        given = (name for name in _given_fields(cls) if name in vars(self))
        vars(trial).update({name: vars(self)[name] for name in given}, _children=self._children)
        vars(trial).update(zip(self._children, children, strict=True), **{_ON_TRIAL: True})
        for field in dataclasses.fields(cls):
            if field.name not in vars(trial) and field.default_factory is not dataclasses.MISSING:
                vars(trial)[field.name] = field.default_factory()
        with jax.ensure_compile_time_eval():
            trial.__post_init__()
        return trial._attributes()


def _adopt_defaults(cls: Any) -> None:
    """A dataclass would ignore `size = 3` for an inherited field, since it has no annotation."""
    for name, field in getattr(cls, "__dataclass_fields__", {}).items():
        plain = name in vars(cls) and not hasattr(vars(cls)[name], "__get__")
        if plain and name not in cls.__annotations__ and field in dataclasses.fields(cls):
            changed = copy.copy(field)
            changed.default, changed.default_factory = vars(cls)[name], dataclasses.MISSING
            cls.__annotations__[name] = field.type
            setattr(cls, name, changed)


def _is_child(value: object) -> bool:
    if isinstance(value, dict):
        return True
    if isinstance(value, tuple):
        return any(_is_child(item) for item in value)
    return isinstance(value, float | Settings) or is_array(value)


def _annotations(settings: Any) -> dict[str, Any]:
    return _class_annotations(settings.__class__)


@functools.cache
def _class_annotations(cls: Any) -> dict[str, Any]:
    try:
        hints = typing.get_type_hints(cls, include_extras=True)
    except NameError:  # A postponed annotation that names a local: such a field goes unchecked.
        hints = {}
    fields = (field for field in dataclasses.fields(cls) if field.metadata.get("pytree", True))
    return {field.name: hints.get(field.name, Any) for field in fields if field.init}


@functools.cache
def _given_fields(cls: Any) -> tuple[str, ...]:
    """The fields, but for those that only `validate` can set, which count as attributes."""
    fields = dataclasses.fields(cls)
    return tuple(f.name for f in fields if f.init or not f.metadata.get("pytree", True))


@functools.cache
def _not_attributes(cls: Any) -> frozenset[str]:
    members = (member for base in cls.__mro__ for member in vars(base).items())
    cached = (name for name, value in members if isinstance(value, functools.cached_property))
    return frozenset({*_given_fields(cls), *cached, "_children", "_plan", _ON_TRIAL})
