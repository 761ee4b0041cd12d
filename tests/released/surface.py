"""All that programs may rely on. Running this file adds what is new to `surface.yaml`."""

import dataclasses
import inspect
import json
import typing
from pathlib import Path

import jax
import typer
import yaml

import lstm_jax as lj
from lstm_jax.core.types import Hypotheses
from lstm_jax.run.cli import app
from lstm_jax.run.config.schema import REGISTRIES, keys_of
from lstm_jax.run.config.sections import Config
from lstm_jax.run.config.shipped import shipped_configs
from lstm_jax.run.engine.run import Run
from lstm_jax.run.sweeps.results import Sweep
from lstm_jax.run.sweeps.space import Search

RECORD = Path(__file__).with_suffix(".yaml")
# Documented for maintainers, and so left out of the API reference too.
INTERNAL = ("batch_shapes", "blocks", "forward", "other_folds", "unsquashed")


def recorded():
    return yaml.safe_load(RECORD.read_text("utf-8"))


def current():
    """Lists of items, by what has them."""
    return dict([*_python("lj", lj), *_results(), *_commands(), *_configs()])


def lacking(wanted, found):
    """The items of `wanted` that are not in `found`."""
    missing = ((owner, set(items) - set(found.get(owner, ()))) for owner, items in wanted.items())
    return {owner: sorted(items) for owner, items in missing if items}


def _python(name, value):
    if inspect.ismodule(value):
        members = value.__all__
    else:
        yield f"{name}()", list(_arguments(value))
        members = [own for own in vars(value) if inspect.isclass(value) and _is_public(value, own)]
    yield name, list(members)
    for member in members:
        own = getattr(value, member)
        if inspect.ismodule(own) or inspect.isroutine(own) or inspect.isclass(own):
            yield from _python(f"{name}.{member}", own)


def _is_public(cls, name):
    """Fields, and what the API reference shows: the members that a class itself documents."""
    member = vars(cls)[name]
    if typing.get_origin(inspect.get_annotations(cls).get(name)) is typing.ClassVar:
        return f"{name}:" in cls.__doc__
    documented = (inspect.isfunction(member) or isinstance(member, property)) and member.__doc__
    hidden = name in INTERNAL or (name.startswith("_") and name != "__call__")
    return name in getattr(cls, "_fields", ()) or (documented and not hidden)


def _arguments(function):
    """Each with its default, and with its place if it may be given by position."""
    if isinstance(function, type) and issubclass(function, Exception):
        return
    arguments = list(inspect.signature(function).parameters.values())
    if arguments and arguments[0].name == "args":  # NNX's metaclass hides the signature.
        arguments = list(inspect.signature(function.__init__).parameters.values())
    for place, own in enumerate(own for own in arguments if own.name != "self"):
        plain = isinstance(own.default, int | float | str | tuple | None)
        default = "" if own.default is own.empty else f"={own.default!r}" if plain else "=…"
        if own.name not in ("parent", "name") or not hasattr(function, "setup"):  # Linen's own.
            yield f"{place} " * (own.kind == own.POSITIONAL_OR_KEYWORD) + own.name + default


def _results():
    for kind in (Run, Sweep):
        names = (field.name for field in dataclasses.fields(kind))
        yield f"a {kind.__name__}", [name for name in names if not name.startswith("_")]
    yield "a Hypotheses", list(Hypotheses._fields)
    for name in lj.list_cells():
        cell = lj.make_cell(name, features=4)
        shape = (4,) * cell.num_feature_axes
        state = jax.eval_shape(lambda c=cell, s=shape: c.initial_state((), s))
        yield f"the state of {name}", list(getattr(state, "_fields", ()))


def _commands():
    commands = typer.main.get_command(app).commands
    yield "lstm-jax", list(commands)
    for name, command in commands.items():
        flags = (flag for own in command.params for flag in (*own.opts, *own.secondary_opts))
        yield f"lstm-jax {name}", list(flags)


def _configs():
    def described(keys):
        for key in keys:
            required = key.default is dataclasses.MISSING
            yield key.name + ("" if required else f"={json.dumps(key.default)}")
            yield from (f"{key.name} {choice}" for choice in _choices(key.annotation))

    yield "shipped configs", list(shipped_configs())
    yield "config", [*described([*keys_of(Config), *keys_of(Search, "search.")])]
    for base, registry in REGISTRIES.items():
        for name in registry.names():
            if (cls := registry.get(name)).__module__.startswith("lstm_jax."):
                yield f"{base.__name__} {name}", ["type", *described(keys_of(cls))]


def _choices(annotation):
    parts = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return parts
    return [choice for part in parts for choice in _choices(part)]


if __name__ == "__main__":
    merged = recorded()
    for owner, items in current().items():
        if items:
            merged[owner] = list(dict.fromkeys([*merged.get(owner, ()), *items]))
    text = yaml.safe_dump(merged, default_flow_style=None, width=100, allow_unicode=True)
    RECORD.write_text(text, "utf-8")
