"""The attributes that a `Settings` sets on itself, and how each outlives a rebuilt pytree.

A value that follows from a float must follow it under `vmap` and `grad` too, so it is derived
again where that is possible. Trial runs of the derivation show which values those are.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

Attributes = dict[str, Any]
Derive = Callable[[list[Any]], Attributes]
"""From the children of a `Settings` to the attributes that it sets."""


class Plan(NamedTuple):
    """The names of the attributes, by where a rebuilt pytree finds them.

    Attributes:
        static: In its structure.
        carried: Among its children: floats that follow from its own, by code that cannot be traced.
        computed: Nowhere: they can be derived from any floats, traced ones included.
        renewed: Those of the first two kinds that are derived again if the floats allow it.
        stuck: Those of the renewed that follow a float, and are wrong if it changes without them.
        ranks: The axes of each leaf of the children if any is stuck. More make a stack of members.
    """

    static: tuple[str, ...] = ()
    carried: tuple[str, ...] = ()
    computed: tuple[str, ...] = ()
    renewed: tuple[str, ...] = ()
    stuck: tuple[str, ...] = ()
    ranks: tuple[int, ...] = ()

    def fits(self, own: Attributes) -> bool:
        """Whether it places each attribute, and no tracer in the structure."""
        names = {*self.static, *self.carried, *self.computed}
        return names == own.keys() and not any(_is_traced(own[name]) for name in self.static)


@dataclasses.dataclass(frozen=True, eq=False)
class Static:
    """Attributes in a pytree's structure, which compare by value even if they are unhashable."""

    plan: Plan
    values: Attributes

    def __hash__(self) -> int:
        return hash(self.plan)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Static) or self.plan != other.plan:
            return False
        return all(_same(value, other.values[name]) for name, value in self.values.items())


def make_plan(own: Attributes, children: list[Any], derive: Derive, rebuilt: Derive) -> Plan:
    """Sorts the attributes. `rebuilt` is `derive` without the fields that a pytree leaves out."""
    moving: set[str] = set()
    traceable = True
    if jax.tree.leaves(children):
        moving, traceable = _following(own, children, derive)
    moving |= {name for name in own if _is_traced(own[name])}
    repeatable: set[str] = set()
    if (moving or not traceable) and isinstance(again := _tried(rebuilt, children), dict):
        # A random draw, for one, must stay the draw that it was.
        repeatable = {n for n in own if n in again and _same(own[n], again[n], strictly=False)}
    computed = moving & repeatable if traceable else set()
    # An array stays static, since the members of one structure in a sweep share their arrays.
    carried = {n for n in moving - computed if _is_traced(own[n]) or _is_floats(own[n])}
    renewed = set() if traceable else repeatable
    kinds = own.keys() - computed - carried, carried, computed, renewed, renewed & moving
    plan = Plan._make([*(tuple(sorted(names)) for names in kinds), ()])
    return plan._replace(ranks=tuple(map(len, _shapes(children)))) if plan.stuck else plan


def restored(static: Static, carried: list[Any], children: list[Any], derive: Derive) -> Attributes:
    """The attributes that go with `children`, which may be placeholders of any type."""
    plan = static.plan
    own = static.values | dict(zip(plan.carried, carried, strict=True))
    if not (plan.computed or (plan.renewed and all(map(_is_number, _leaves(children))))):
        return own
    if plan.stuck and (stack := _stack_shape(plan, children)):
        return own | _of_members(plan, own, stack, children, derive)
    again = _tried(derive, children)
    if plan.stuck and isinstance(again, jax.errors.JAXTypeError) and _is_differentiated(children):
        raise _cannot_follow(plan.stuck[0], "a gradient with respect to it") from again
    if isinstance(again, Exception):
        # Left unset, these would read as the class's defaults.
        return own | dict.fromkeys(plan.computed, again)
    # Other shapes mean that the children are a stack of many members.
    renewed = [n for n in plan.renewed if n in again and _shapes(again[n]) == _shapes(own[n])]
    return own | {name: again[name] for name in (*plan.computed, *renewed) if name in again}


def _stack_shape(plan: Plan, children: list[Any]) -> tuple[int, ...]:
    """The axes by which concrete children are a stack of members, if they are one."""
    if _is_traced(children) or len(shapes := _shapes(children)) != len(plan.ranks):
        return ()
    leading = {own[: max(len(own) - rank, 0)] for own, rank in zip(shapes, plan.ranks, strict=True)}
    stacks = leading - {()}
    return stacks.pop() if len(stacks) == 1 else ()


def _of_members(
    plan: Plan, own: Attributes, stack: tuple[int, ...], children: list[Any], derive: Derive
) -> Attributes:
    """The stuck attributes that are out of date, derived for one member at a time."""
    leaves, structure = jax.tree.flatten(children)

    def member(index: tuple[int, ...]) -> list[Any]:
        pairs = zip(leaves, plan.ranks, strict=True)
        parts = (np.asarray(a)[index] if np.ndim(a) > rank else a for a, rank in pairs)
        return jax.tree.unflatten(structure, parts)

    members = _tried(lambda _: [*map(member, np.ndindex(stack))], children)
    found = _tried(lambda all_: [[a[n] for n in plan.stuck] for a in map(derive, all_)], members)
    if isinstance(found, Exception) or not found:  # They are no settings, but zeros or the like.
        return {}
    varied = not all(_same(members[0], other) for other in members)
    changed: Attributes = {}
    for name, values in zip(plan.stuck, zip(*found, strict=True), strict=True):
        if name in plan.carried:
            stacked = jax.tree.map(lambda *a: np.reshape(a, stack + np.shape(a[0])), *values)
            changed |= {} if _near(stacked, own[name], varied) else {name: stacked}
        elif not all(_near(value, own[name], varied) for value in values):
            raise _cannot_follow(name, "an array of its values")
    return changed


def _cannot_follow(name: str, what: str) -> ValueError:
    return ValueError(
        f"the attribute {name!r} is derived from a setting by code that cannot be traced, so it "
        f"cannot follow {what}. Make it a property, or use jax.numpy and no `if` on a float"
    )


def _following(own: Attributes, children: list[Any], derive: Derive) -> tuple[set[str], bool]:
    """The attributes that change with the children, and whether those may be traced."""
    found: set[str] = set()

    def changed(again: Attributes) -> set[str]:
        return {name for name in own if name in again and not _same(own[name], again[name])}

    def trace(children: list[Any]) -> None:
        jax.eval_shape(lambda children: found.update(changed(derive(children))), children)

    if not isinstance(_tried(trace, children), Exception):
        return found, True
    for change in (-0.01, 0.01):
        nudged = _tried(derive, _nudged(children, change))
        if isinstance(nudged, dict):
            return changed(nudged), False
    return set(own), False


def _nudged(children: list[Any], by: float) -> list[Any]:
    def nudge(leaf: Any) -> Any:
        is_float = _is_number(leaf) and jax.dtypes.issubdtype(jax.typeof(leaf).dtype, np.floating)
        return leaf + by * (abs(leaf) + (leaf == 0)) if is_float else leaf

    return jax.tree.map(nudge, children)


def _tried(function: Callable[..., Any], children: list[Any]) -> Any:
    try:
        return function(children)
    except Exception as error:  # A user's code may raise anything at values it never expected.
        return error.with_traceback(None)


def _same(first: Any, second: Any, strictly: bool = True) -> bool:
    """By value. Unless `strictly`, what cannot be compared passes: tracers, functions, objects."""

    def same(a: Any, b: Any) -> bool:
        if a is b:
            return True
        if _is_traced([a, b]) or type(a).__eq__ is object.__eq__ or callable(a):
            return not strictly or (not _is_traced([a, b]) and a == b)
        if type(a) is not type(b):
            return False
        if isinstance(a, jax.Array) and jax.dtypes.issubdtype(a.dtype, jax.dtypes.prng_key):
            return a.dtype == b.dtype and same(jax.random.key_data(a), jax.random.key_data(b))
        if _is_number(a):
            a, b = np.asarray(a), np.asarray(b)
            return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()
        return bool(a == b)

    if first is second:
        return True
    shape: Any
    try:
        (these, shape), (those, other) = jax.tree.flatten(first), jax.tree.flatten(second)
        return shape == other and all(map(same, these, those))
    except (TypeError, ValueError):  # A table has no one truth value, and some keys no order.
        return False


def _near(first: Any, second: Any, strictly: bool) -> bool:
    """As `_same`, but for the rounding of a setting to float32."""

    def near(a: Any, b: Any) -> bool:
        if _is_number(a) and _is_number(b):
            return _tried(lambda _: np.allclose(a, b, 1e-5, 0, equal_nan=True), []) is True
        return _same(a, b, strictly)

    these, those = _leaves(first), _leaves(second)
    return len(these) == len(those) and all(map(near, these, those))


def _leaves(value: Any) -> list[Any]:
    try:
        return jax.tree.leaves(value)
    except (TypeError, ValueError):  # A dict whose keys have no order.
        return [value]


def _is_number(leaf: Any) -> bool:
    return isinstance(leaf, float | np.floating | np.ndarray | jax.Array)


def _is_floats(value: Any) -> bool:
    return all(isinstance(leaf, float | np.floating) for leaf in _leaves(value))


def _is_traced(value: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in _leaves(value))


def _is_differentiated(value: Any) -> bool:
    return any(_is_traced(leaf) and hasattr(leaf, "tangent") for leaf in _leaves(value))


def _shapes(value: Any) -> list[Any]:
    return [getattr(leaf, "shape", ()) for leaf in _leaves(value)]
