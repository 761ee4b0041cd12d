"""Whether weights will mean what they did: every setting must be the same, unless it is `Free`."""

from collections.abc import Iterator
from typing import Any

from lstm_jax.core.settings import Settings
from lstm_jax.models import Model
from lstm_jax.run.config.schema import bound_settings
from lstm_jax.run.errors import RunError
from lstm_jax.tasks import Task


def require_same_layers(theirs: Any, ours: Any, fresh: tuple[str, ...]) -> None:
    """Raises `RunError` for a part that computes something else, and is not `fresh`."""
    before = dict(_parts(theirs.sections()))
    for name, now in _parts(ours.sections()):
        drawn = any(f"{name}.".startswith(f"{start}.") for start in fresh)
        if before.get(name, now) != now and not drawn:
            raise RunError(f"for {name}, start.path has {before[name]}, where the model has {now}")


def require_same_encoding(earlier: Task, task: Task, remedy: str, loaded: bool = True) -> None:
    """Likewise for a task's inputs and outputs. Until it is `loaded`, None may yet be filled in."""
    before = bound_settings(earlier)
    for name, now in bound_settings(task).items():
        if _listed(before.get(name, now)) != _listed(now) and (loaded or now is not None):
            raise RunError(f"task.{name} was {before[name]!r}, and is now {now!r}. {remedy}")


def _listed(value: Any) -> tuple[Any, ...]:
    """One column may be given with or without a list."""
    return value if isinstance(value, tuple) else (value,)


def _parts(sections: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """The form of each part, by the name under which `start.fresh` knows its weights."""
    for name, part in sections.items():
        if isinstance(part, Model) and (inner := part.sections()):
            yield from _parts(inner, f"{prefix}{name}.")
        else:
            yield prefix + name, _form(part)


def _form(part: Any) -> str:
    """What decides its function, apart from its weights."""
    if isinstance(part, tuple):
        return f"[{', '.join(map(_form, part))}]"
    if not isinstance(part, Settings):
        return str(part)
    part = part.plain() if isinstance(part, Model) else part
    settings = bound_settings(part)
    settings.pop("features", None)  # The weights' shapes show it, and their check names the weight.
    spelt = (f"{name}={_form(settings[name])}" for name in sorted(settings))
    return f"{type(part).__name__}({', '.join(spelt)})"
