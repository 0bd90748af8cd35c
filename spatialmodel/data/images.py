"""Finds the images that lie under a section: among a SpatialData's elements, and in scanpy's `uns`."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from ..core.errors import InputError
from .elements import Picture, levels, photographs


def libraries(table: Any) -> dict[str | None, Any]:
    """The entries of `uns["spatial"]`, each with one Visium section's images and scale factors."""
    entries = table.uns.get("spatial")
    if not hasattr(entries, "items"):
        return {}
    return {name: entry for name, entry in entries.items() if hasattr(entry, "items")}


def in_library(library: Any) -> list[Picture]:
    """The images of one of the `libraries` whose scale it states."""
    pictures = []
    for name, pixels in library.get("images", {}).items():
        if scale := library.get("scalefactors", {}).get(f"tissue_{name}_scalef"):
            affine = np.diag([1 / scale, 1 / scale, 1])
            pictures.append(Picture(name, np.atleast_3d(pixels).transpose(2, 0, 1), affine))
    return pictures


def in_elements(data: Any, affine_of: Callable[[str], np.ndarray | None]) -> list[Picture]:
    """Every resolution of every photograph that `affine_of` can place."""
    pictures = []
    for name in photographs(data):
        with suppress(InputError):
            if (affine := affine_of(name)) is not None:
                pictures += [Picture(name, pixels, affine @ step) for pixels, step in levels(data[name])]
    return pictures


def finest_first(pictures: Iterable[Picture]) -> list[Picture]:
    return sorted(pictures, key=lambda picture: abs(np.linalg.det(picture.affine)))
