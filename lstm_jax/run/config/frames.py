"""A config that has DataFrames in the place of paths."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lstm_jax.run.config.sections import ConfigSource, read_config
from lstm_jax.run.store.documents import dotted
from lstm_jax.run.store.frames import is_frame, kept_in, leaves, stored


@contextlib.contextmanager
def as_files(
    source: ConfigSource, overrides: Mapping[str, Any] | None, out: str | Path | None
) -> Iterator[tuple[ConfigSource, Mapping[str, Any]]]:
    """The config and its overrides with a name for each frame, in a block that finds them."""
    overrides = overrides or {}
    homes = [] if isinstance(source, Mapping) else [Path(source).parent]
    with contextlib.ExitStack() as stack:
        stack.enter_context(kept_in(*homes, *([] if out is None else [Path(out)])))

        def named(value: Any, key: str) -> Any:
            if is_frame(value) and key.endswith("path"):
                pinned = {k: v for k, v in overrides.items() if not k.startswith("sweep.")}
                section = key.removeprefix(".").removeprefix("sweep.").rpartition(".")[0]
                time = dotted(read_config(source, pinned)).get(f"{section}.time")
                return stack.enter_context(stored(value, time)).name
            if not any(map(is_frame, leaves(value))):
                return value
            if isinstance(value, Mapping):
                return {name: named(inner, f"{key}.{name}") for name, inner in value.items()}
            return value if is_frame(value) else [named(inner, key) for inner in value]

        yield named(source, ""), named(overrides, "")
