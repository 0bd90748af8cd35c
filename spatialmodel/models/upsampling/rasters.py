"""Drawn maps as groups of a `Fit`, and as a SpatialData's elements."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import InputError, listing
from ...data import elements
from ...data.tissue import Tissue
from ...io.names import element_names
from .canvas import Canvas

#: The group of a `Fit` that holds one for each section, named by its position.
RASTERS = "rasters"


def suffixes(tissue: Tissue) -> dict[str, str]:
    """What ends the names of each section's elements. Without a table, each image is a section."""
    sections = tissue.named_sections.categories if len(tissue) else elements.photographs(tissue.data)
    are_several = len(sections) > 1 or tissue.is_part
    names = element_names(sections)
    return {section: f"_{name}" * are_several for section, name in zip(sections, names, strict=True)}


def as_group(canvas: Canvas, maps: np.ndarray, systems: dict[str, np.ndarray], suffix: str) -> xr.Dataset:
    """Squares × maps as pixels, with the matrix from those to each coordinate system."""
    pixels, to_image = canvas.raster(maps)
    affines = np.array([move @ to_image for move in systems.values()])
    variables = {"pixels": (("map", "y", "x"), pixels), "affine": (("system", "row", "column"), affines)}
    return xr.Dataset(variables, {"system": np.array(list(systems), object)}, {"suffix": suffix})


def require_free(sdata: Any, key: str, ends: Iterable[str]) -> None:
    """Refuse to replace elements that are not earlier maps."""
    for suffix in ends:
        image = f"{key}{suffix}"
        is_ours = image in sdata.images and image not in elements.photographs(sdata)
        if taken := [name for name in (image, f"{key}_labels{suffix}") if name in sdata and not is_ours]:
            raise InputError(f"{listing(taken)} already names another element. Choose another key_added.")


def write_elements(sdata: Any, key: str, group: xr.Dataset, maps: Sequence[str], *, labels: bool) -> None:
    """Store an image with a channel for each map and, with `labels`, the number of the highest one."""
    from spatialdata.models import Image2DModel, Labels2DModel
    from spatialdata.transformations import Affine

    def moves() -> dict[str, Any]:
        affines = zip(group["system"].to_numpy(), group["affine"].to_numpy(), strict=True)
        return {name: Affine(affine, ("x", "y"), ("x", "y")) for name, affine in affines}

    pixels = group["pixels"].to_numpy()
    image = Image2DModel.parse(pixels, dims="cyx", c_coords=list(maps), transformations=moves())
    sdata.images[f"{key}{group.attrs['suffix']}"] = image
    name = f"{key}_labels{group.attrs['suffix']}"
    if labels:
        highest = np.where(np.isnan(pixels[0]), 0, pixels.argmax(axis=0) + 1).astype(np.uint16)
        sdata.labels[name] = Labels2DModel.parse(highest, dims="yx", transformations=moves())
    elif name in sdata.labels:
        del sdata.labels[name]
