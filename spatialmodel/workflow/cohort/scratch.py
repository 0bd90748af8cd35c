"""What one stage leaves for the next. Only the same run reads it, and pickle is much faster than zarr."""

import pickle
from importlib.metadata import version
from pathlib import Path
from typing import Any

from xopen import xopen


def save(value: Any, folder: Path, name: str) -> None:
    folder.mkdir(exist_ok=True)
    with xopen(folder / f"{name}.pickle.gz", "wb", compresslevel=1, threads=0) as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)


def load(folder: Path, name: str) -> Any:
    with xopen(folder / f"{name}.pickle.gz", "rb", threads=0) as file:
        return pickle.load(file)


def versions() -> list[str]:
    """Work that other versions left may not open, and is done again."""
    return [version(name) for name in ("spatialmodel", "anndata", "numpy", "pandas", "scipy", "xarray")]
