"""What `lstm-jax list` and `lstm-jax info` print."""

import importlib.metadata
import inspect
import platform
from typing import Any

import jax

import lstm_jax
from lstm_jax import kernels
from lstm_jax.core.cell import CELLS
from lstm_jax.core.registry import Registry
from lstm_jax.models.model import MODELS
from lstm_jax.run.config.shipped import shipped_configs
from lstm_jax.tasks.task import TASKS

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


def listing() -> str:
    """The cells with their backend, the models, the tasks, and the shipped configs."""
    sections = {
        "cells": {name: _backend(name) for name in CELLS.names()},
        "models": _summaries(MODELS),
        "tasks": _summaries(TASKS),
        "configs": {
            name: _first_line(path.read_text("utf-8")).removeprefix("# ")
            for name, path in shipped_configs().items()
        },
    }
    return "\n\n".join(f"{title}\n{_table(rows, '  ')}" for title, rows in sections.items())


def environment() -> str:
    """Versions, devices and the state of the native kernel."""
    return _table(
        {
            "lstm-jax": lstm_jax.__version__,
            "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
            **{name: importlib.metadata.version(name) for name in _LIBRARIES},
            "devices": ", ".join(f"{device} ({device.device_kind})" for device in jax.devices()),
            "kernel": kernels.describe(),
            "CUDA kernel": kernels.describe_cuda(),
        }
    )


def _backend(name: str) -> str:
    cell = lstm_jax.make_cell(name, features=16)
    obstacle = kernels.obstacle(cell)
    if kernels.runs_in_parallel(cell):
        return "native or parallel" if obstacle is None else "parallel or scan"
    return "native" if obstacle is None else f"scan: {obstacle}"


def _summaries(registry: Registry[Any]) -> dict[str, str]:
    return {name: _first_line(inspect.getdoc(registry.get(name))) for name in registry.names()}


def _first_line(text: str | None) -> str:
    return (text or "").partition("\n")[0]


def _table(rows: dict[str, str], indent: str = "") -> str:
    width = max(map(len, rows), default=0)
    return "\n".join(f"{indent}{name:<{width}}  {value}" for name, value in rows.items())
