"""The configs that come with the package."""

from pathlib import Path

from lstm_jax.core.registry import suggestion
from lstm_jax.run.errors import RunError

_PACKAGE = Path(__file__).resolve().parents[2]


def shipped_configs() -> dict[str, Path]:
    """Each by name. A wheel has them inside the package, and a checkout beside it."""
    inside = _PACKAGE / "configs"
    folder = inside if inside.is_dir() else _PACKAGE.parent / "configs"
    return {path.stem: path for path in sorted(folder.rglob("*.yaml"))}


def find_config(name: str | Path) -> Path:
    """The file `name`, or else the shipped config of that name."""
    path, shipped = Path(name), shipped_configs()
    if path.exists() and not path.is_dir():
        return path
    if str(name) in shipped:
        return shipped[str(name)]
    raise RunError(f"{name} is no config file or shipped config; {suggestion(path.stem, shipped)}")
