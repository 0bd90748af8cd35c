"""Build a SpatialData around a table: circles for its locations, and each section's images and nuclei."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial import KDTree

from ..core.errors import InputError
from ..data.elements import Picture, apply_affine
from ..data.tissue import Tissue
from .images.frames import INSTRUMENT_KEY, instrument_pixels, share_on
from .names import element_names, storable

REGION_KEY = "location_element"
INSTANCE_KEY = "location_index"


@dataclass
class Scene:
    """What lies on one section besides its locations, in or placed on the table's coordinates."""

    pictures: list[Picture] = field(default_factory=list)
    nuclei: pd.DataFrame | None = None
    diameter: float | None = None
    #: From the pixels of the instrument's own image to micrometres.
    instrument_pixels: np.ndarray | None = None


def scenes_of(tissue: Tissue) -> dict[str, Scene]:
    """Collect what each section of a SpatialData or an AnnData already has."""
    scenes = {}
    for section in tissue.named_sections.categories:
        finest = {picture.name: picture for picture in reversed(tissue.images(section))}
        has_nuclei = tissue.element("nuclei", section) in tissue.names("points")
        diameter = tissue.library(section).get("scalefactors", {}).get("spot_diameter_fullres")
        scenes[section] = Scene(
            list(finest.values()),
            tissue.points("nuclei", section) if has_nuclei else None,
            diameter or tissue.table.uns.get("spot_diameter"),
            instrument_pixels(tissue, section),
        )
    return scenes


def require_on_image(coordinates: np.ndarray, picture: Picture) -> None:
    """Refuse an image on which hardly any location falls."""
    if (inside := share_on(picture, coordinates)) < 0.1:
        at = apply_affine(np.linalg.inv(picture.affine), coordinates[:, :2])
        height, width = picture.pixels.shape[1:]
        raise InputError(
            f"Only {inside:.0%} of the locations fall on the image: they reach {at[:, 0].max():,.0f} × "
            f"{at[:, 1].max():,.0f} and it is {width:,} × {height:,} pixels. If the image is downscaled, "
            "give image_scale (--image-scale)."
        )


def assemble(table: AnnData, scenes: dict[str, Scene], *, named: bool = False) -> Any:
    """Wrap `table`, whose sections are the keys of `scenes`. Each section gets a coordinate system.

    With `named`, even a section that is alone gives its name to its elements.
    """
    from spatialdata import SpatialData
    from spatialdata.models import TableModel

    tissue = Tissue.of(table)
    sections = tissue.named_sections
    if len(sections.categories) == 1:
        sections = sections.rename_categories(list(scenes))
    coordinates = tissue.coordinates
    names = element_names(sections.categories)
    several = len(names) > 1 or named
    sdata = SpatialData()
    regions = []
    for code, (section, name) in enumerate(zip(sections.categories, names, strict=True)):
        suffix = f"_{name}" if several else ""
        system = name if several else "global"
        rows = np.flatnonzero(sections.codes == code)
        regions.append(f"locations{suffix}")
        sdata.shapes[regions[-1]] = _circles(coordinates[rows, :2], rows, scenes[section].diameter, system)
        add_scene(sdata, scenes[section], suffix, {system: np.eye(3)})
    table = storable(table)
    if several and "library_id" not in table.obs:
        table.obs["library_id"] = sections
    table.uns.pop("spatialdata_attrs", None)
    frames = {name: own for name, scene in scenes.items() if (own := scene.instrument_pixels) is not None}
    if frames:
        table.uns[INSTRUMENT_KEY] = frames if several else next(iter(frames.values()))
    table.obs[REGION_KEY] = pd.Categorical.from_codes(sections.codes, pd.Index(regions))
    table.obs[INSTANCE_KEY] = np.arange(table.n_obs)
    region = regions if len(regions) > 1 else regions[0]
    sdata.tables["table"] = TableModel.parse(table, region, REGION_KEY, INSTANCE_KEY)
    return sdata


def add_scene(sdata: Any, scene: Scene, suffix: str, systems: dict[str, np.ndarray]) -> None:
    """Add images and nuclei, given the affine from the table's coordinates to each coordinate system."""
    from spatialdata.models import Image2DModel, PointsModel

    for name, pixels, affine in scene.pictures:
        sdata.images[name + suffix] = Image2DModel.parse(
            pixels,
            dims=("c", "y", "x"),
            c_coords=list("rgba"[: len(pixels)]) if len(pixels) in (3, 4) else None,
            chunks=(len(pixels), 2_048, 2_048),
            transformations={system: _transformation(move @ affine) for system, move in systems.items()},
        )
    if scene.nuclei is not None:
        nuclei = scene.nuclei.reset_index(drop=True)
        nuclei.attrs = {}
        moves = {system: _transformation(move) for system, move in systems.items()}
        sdata.points["nuclei" + suffix] = PointsModel.parse(nuclei, transformations=moves)


def _transformation(affine: np.ndarray) -> Any:
    from spatialdata.transformations import Affine, Identity

    return Identity() if np.array_equal(affine, np.eye(3)) else Affine(affine, ("x", "y"), ("x", "y"))


def _circles(centres: np.ndarray, ids: np.ndarray, diameter: float | None, system: str) -> Any:
    import geopandas
    from spatialdata.models import ShapesModel

    if diameter is None:
        nearest = KDTree(centres, balanced_tree=False).query(centres[:: len(centres) // 2_000 + 1], k=[2])[0]
        nearest = nearest[(nearest > 0) & np.isfinite(nearest)]
        diameter = float(np.median(nearest)) if len(nearest) else 1.0
    circles = geopandas.GeoDataFrame(
        {"radius": diameter / 2}, ids, geometry=geopandas.points_from_xy(*centres.T)
    )
    return ShapesModel.parse(circles, transformations={system: _transformation(np.eye(3))})
