"""A synthetic H&E image of a simulated section's nuclei."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..core.errors import InputError, listing
from ..core.limits import require_memory
from ._tissue import nuclei as scatter_nuclei

#: Each class's half length and half width in µm, and its haematoxylin.
_LOOKS = {"tumour": (4.8, 4.2, 0.8), "stroma": (5.0, 1.7, 0.85), "lymphocyte": (2.7, 2.5, 1.5)}
# The optical density of one unit of each stain in red, green and blue.
_HAEMATOXYLIN = (0.95, 1.1, 0.45)
_EOSIN = (0.12, 0.62, 0.27)
_BORDER = 60.0
_COARSE = 8


def he_image(nuclei: pd.DataFrame, microns_per_pixel: float = 1.0, *, rng: int = 0) -> np.ndarray:
    """Draw the nuclei from `sm.datasets.nuclei`, whose coordinates are in µm, on pink tissue.

    Returns
    -------
    Height × width × 3, uint8. Its top left corner is the origin.

    Examples
    --------
    >>> nuclei = sm.datasets.nuclei(sm.datasets.tissue(25, 40))
    >>> sm.datasets.he_image(nuclei).shape[2]
    3
    """
    if unknown := set(nuclei["nucleus_class"]) - set(_LOOKS):
        raise InputError(f"Only {listing(_LOOKS)} can be drawn, not {listing(unknown)}.")
    random = np.random.default_rng(rng)
    points = nuclei[["x", "y"]].to_numpy(np.float64) / microns_per_pixel
    width, height = (np.ceil((points.max(axis=0) + _BORDER / microns_per_pixel) / _COARSE) * _COARSE).astype(
        int
    )
    require_memory(24.0 * width * height, f"Drawing {width:,} × {height:,} pixels")
    eosin = _eosin(points, (height, width), microns_per_pixel, random)
    looks = np.array([_LOOKS[name] for name in nuclei["nucleus_class"]]) * random.lognormal(
        0, 0.07, (len(points), 3)
    )
    looks[:, :2] /= microns_per_pixel
    haematoxylin = _draw(0.06 * eosin, points, looks, random)
    image = np.empty((height, width, 3), np.uint8)
    for channel, (blue, pink) in enumerate(zip(_HAEMATOXYLIN, _EOSIN, strict=True)):
        image[..., channel] = 245 * np.exp(-blue * haematoxylin - pink * eosin)
    return image


def slide(section: AnnData, per_location: float = 12, microns_per_pixel: float = 1.0, *, rng: int = 0) -> Any:
    """Put a section from `sm.datasets.tissue` on a synthetic H&E image.

    Returns
    -------
    A SpatialData with `images["image"]`, the spots in `shapes["locations"]`, a copy of the section in
    `tables["table"]`, and the nuclei that were drawn in `points["true_nuclei"]`.

    Examples
    --------
    >>> list(sm.datasets.slide(sm.datasets.tissue(25, 40)).images)
    ['image']
    """
    from spatialdata import SpatialData
    from spatialdata.models import Image2DModel, PointsModel, ShapesModel, TableModel
    from spatialdata.transformations import Scale

    from ..spatial.graph import measure_spacing

    truth = scatter_nuclei(section, per_location, rng=rng)
    table = section.copy()
    pixels = he_image(truth, microns_per_pixel, rng=rng).transpose(2, 0, 1)
    to_microns = {"global": Scale([microns_per_pixel] * 2, ("x", "y"))}
    radius = 0.275 * measure_spacing(table.obsm["spatial"]).pitch
    table.obs["region"] = pd.Categorical(["locations"] * table.n_obs)
    table.obs["instance_id"] = np.arange(table.n_obs)
    table.uns["microns_per_unit"] = 1.0
    return SpatialData(
        images={
            "image": Image2DModel.parse(pixels, dims="cyx", c_coords=list("rgb"), transformations=to_microns)
        },
        shapes={"locations": ShapesModel.parse(table.obsm["spatial"], geometry=0, radius=radius)},
        points={"true_nuclei": PointsModel.parse(truth)},
        tables={"table": TableModel.parse(table, "locations", "region", "instance_id")},
    )


def _eosin(
    points: np.ndarray, shape: tuple[int, int], scale: float, random: np.random.Generator
) -> np.ndarray:
    """Mottled, grainy cytoplasm wherever a nucleus is near."""
    from PIL import Image
    from scipy import ndimage

    bare = np.ones((shape[0] // _COARSE, shape[1] // _COARSE), bool)
    column, row = (points.clip(0) // _COARSE).astype(int).T
    bare[row, column] = False
    near = ndimage.distance_transform_edt(bare) * _COARSE * scale < 40
    mottle = 0.65 + 0.5 * ndimage.gaussian_filter(random.normal(size=bare.shape), 2.5)
    coarse = Image.fromarray(ndimage.gaussian_filter(near * mottle, 0.8).astype(np.float32))
    smooth = np.asarray(coarse.resize(shape[::-1], Image.Resampling.BILINEAR))
    return smooth * (0.9 + 0.2 * random.random(shape, np.float32))


def _draw(
    canvas: np.ndarray, points: np.ndarray, looks: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Add ellipses with soft edges and grainy chromatin: one pixel of every nucleus at a time."""
    length, width, stain = looks.T
    angle = random.uniform(0, np.pi, len(points))
    reach = int(length.max()) + 2
    cos = np.cos(angle)
    sin = np.sin(angle)
    for offset in np.ndindex(2 * reach + 1, 2 * reach + 1):
        pixels = np.floor(points).astype(int) + offset - reach
        dx, dy = (pixels + 0.5 - points).T
        radius = np.hypot((dx * cos + dy * sin) / length, (dy * cos - dx * sin) / width)
        cover = (0.5 + (1 - radius) * width).clip(0, 1)
        drawn = (cover > 0) & (pixels >= 0).all(axis=1)
        column, row = pixels[drawn].T
        canvas[row, column] += (cover * stain)[drawn] * random.uniform(0.8, 1.2, drawn.sum())
    return canvas
