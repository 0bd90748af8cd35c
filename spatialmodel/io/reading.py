"""Read any supported input as a SpatialData."""

import os
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData

from ..core import tissue_elements as elements
from ..core.errors import InputError, listing
from ..core.tissue import Tissue
from ..core.tissue_elements import Picture
from . import stores, tenx
from .assembly import Scene, add_scene, assemble, scenes_of
from .count_tables import read_count_table
from .files import PathLike, reading
from .images import read_image
from .locations import AXES, coordinates_in, read_locations
from .merging import merge
from .names import element_names

Paths = PathLike | Sequence[PathLike | None] | None


def read(
    path: PathLike | Sequence[PathLike],
    locations: Paths = None,
    image: Paths = None,
    image_scale: float | Sequence[float] = 1.0,
    nuclei: Paths = None,
    bin_size: float | None = None,
    *,
    backed: bool | None = None,
    table_key: str | None = None,
) -> Any:
    """Read one input, or a list of them as several sections. No file is changed.

    Parameters
    ----------
    path
        A SpatialData or AnnData zarr store, an h5ad file, a Space Ranger, Visium HD or Xenium folder, or
        a text table of counts.
    locations
        A table with `x` and `y`, joined to the counts by id, or by row if there are no ids. A column of
        cell types becomes `obs["cell_type"]` and `obsm["composition"]`.
    image
        A histology image.
    image_scale
        What to multiply the coordinates by to reach the pixels of `image`.
    nuclei
        Classified nuclei in the locations' coordinates, in any format of `read_nuclei`.
    bin_size
        For Visium HD, in micrometres: by default 8, or the only size there.
    backed
        Leave the counts of an h5ad file or a zarr store on disk, to be streamed. By default they stay
        there if they would take over a quarter of the free memory.
    table_key
        The table of a store that has several, when the store is combined with other files.

    Returns
    -------
    A SpatialData. A store comes back as it is. Anything else gives the table "table", with the ids as
    `obs_names` and `obsm["spatial"]` in the file's own units, the circles "locations", the image "image"
    and the points "nuclei". With several inputs, `locations`, `image` and `nuclei` take one entry for
    each, `obs["library_id"]` names the sections, and each element's name ends with its section's.
    """
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not paths:
        raise InputError("There is no input to read.")
    scales = [image_scale] * len(paths) if np.ndim(image_scale) == 0 else image_scale
    given = {"locations": locations, "image": image, "image_scale": scales, "nuclei": nuclei}
    options = zip(*(_one_each(name, value, len(paths)) for name, value in given.items()), strict=True)
    inputs = {}
    with stores.quiet_libraries():
        for name, source, (places, picture, scale, points) in zip(_names(paths), paths, options, strict=True):
            extra = _read_scene(picture, scale, points)
            with reading(source, "spatial data") as found:
                # Lazy arrays outlive a change of folder, after which zarr would read zeros.
                data, pictures = _read_data(found.absolute(), places, bin_size, backed)
                if len(paths) == 1 and not isinstance(data, AnnData):
                    return _extend_store(data, table_key, extra)
                tissue = _located(data, table_key, found)
                extra.pictures = extra.pictures or pictures
                inputs[name] = tissue, _with_scene(tissue, scenes_of(tissue), extra)
        if len(inputs) > 1:
            return assemble(*merge(inputs))
        ((tissue, scenes),) = inputs.values()
        return assemble(tissue.table, scenes)


def _one_each(name: str, value: Any, n_inputs: int) -> list[Any]:
    values = [] if value is None else [value] if isinstance(value, str | os.PathLike) else list(value)
    if values and len(values) != n_inputs:
        raise InputError(f"Give {name} once for each of the {n_inputs} inputs, not {len(values)} times.")
    return values or [None] * n_inputs


def _names(paths: list[PathLike]) -> list[str]:
    """Name each input after the last part of its path that tells the inputs apart."""
    resolved = [Path(path).expanduser().resolve() for path in paths]
    if len(set(resolved)) < len(paths):
        raise InputError(f"An input is given twice: {listing(paths)}.")
    parts = [
        [Path(path.name.removesuffix(".gz")).stem if path.is_file() else path.name.removesuffix(".zarr")]
        + [parent.name for parent in path.parents]
        for path in (Path(path).expanduser().absolute() for path in paths)
    ]
    distinct = (names for names in zip(*parts, strict=False) if len(set(names)) == len(paths))
    return element_names(next(distinct, [own[0] for own in parts]))


def _read_scene(image: PathLike | None, scale: Any, nuclei: PathLike | None) -> Scene:
    if not isinstance(scale, Real) or not 0 < float(scale) < np.inf:
        raise InputError(f"image_scale must be a positive number, not {scale!r}.")
    scene = Scene()
    if image is not None:
        scene.pictures.append(Picture("image", read_image(image), np.diag([1 / float(scale)] * 2 + [1])))
    if nuclei is not None:
        from .nuclei import read_nuclei

        scene.nuclei = read_nuclei(nuclei)
    return scene


def _read_data(
    path: Path, locations: PathLike | None, bin_size: float | None, backed: bool | None
) -> tuple[Any, list[Picture]]:
    data: Any
    pictures: list[Picture] = []
    if path.is_dir() and not stores.is_zarr(path) and not tenx.is_matrix(path):
        data, pictures = tenx.read_folder(tenx.choose_folder(path, bin_size))
    elif bin_size is not None:
        raise InputError(f"bin_size is for Visium HD folders, and {path} is not one.")
    elif stores.is_zarr(path):
        data = stores.read_zarr(path, backed)
    elif tenx.is_matrix(path) and locations is None:
        is_flat = path.is_dir() and any(path.glob("**/*tissue_positions*"))  # as GEO's folders are
        data, pictures = tenx.read_folder(path if is_flat else path.parent, path)
    elif tenx.is_matrix(path):
        data = tenx.read_matrix(path)
    elif h5py.is_hdf5(path) or path.suffix in (".h5ad", ".h5"):
        data = stores.read_h5ad(path, backed)
    else:
        return read_count_table(path, locations), []
    if locations is not None:
        if not isinstance(data, AnnData):
            raise InputError(f"{path} is a SpatialData store, which has its own locations.")
        read_locations(locations).attach(data)
    return data, pictures


def _located(data: Any, table_key: str | None, path: Path) -> Tissue:
    """Find the coordinates of a table that lacks `obsm["spatial"]`."""
    tissue = Tissue.of(data, table_key=table_key)
    if data is not tissue.table or "spatial" in data.obsm:
        return tissue
    named = {str(column).lower(): column for column in data.obs} | {column: column for column in data.obs}
    if "X_spatial" in data.obsm:
        data.obsm["spatial"] = data.obsm["X_spatial"]
    elif axes := next((axes for axes in AXES if set(axes) <= set(named)), None):
        data.obsm["spatial"] = data.obs[[named[axis] for axis in axes]].to_numpy(np.float64)
    elif (in_ids := coordinates_in(data.obs_names)) is not None:
        data.obsm["spatial"] = in_ids
    else:
        unlike = (name for name in data.obs_names if coordinates_in(pd.Index([name])) is None)
        raise InputError(
            f"{path} has no coordinates: no obsm['spatial'], no x and y columns, and ids "
            f"({listing(unlike, 2)}) that are not like 17.9x4.9. Give locations (--locations)."
        )
    return tissue


def _with_scene(tissue: Tissue, scenes: dict[str, Scene], extra: Scene) -> dict[str, Scene]:
    if not extra.pictures and extra.nuclei is None:
        return scenes
    _require_fit(tissue, extra)
    (scene,) = scenes.values()
    scene.pictures = [picture for picture in scene.pictures if picture.name != "image"] + extra.pictures
    scene.nuclei = scene.nuclei if extra.nuclei is None else extra.nuclei
    return scenes


def _require_fit(tissue: Tissue, scene: Scene) -> None:
    if len(sections := tissue.named_sections.categories) > 1:
        raise InputError(
            f"An image or a file of nuclei belongs to one section, and this input has {listing(sections)}. "
            "Give each section as an input of its own."
        )
    for _, pixels, affine in scene.pictures:
        at = elements.apply_affine(np.linalg.inv(affine), tissue.coordinates[:, :2])
        height, width = pixels.shape[1:]
        if (inside := ((at >= 0) & (at <= [width, height])).all(axis=1).mean()) < 0.1:
            raise InputError(
                f"Only {inside:.0%} of the locations fall on the image: they reach {at[:, 0].max():,.0f} × "
                f"{at[:, 1].max():,.0f} and it is {width:,} × {height:,} pixels. If the image is downscaled, "
                "give image_scale (--image-scale)."
            )


def _extend_store(sdata: Any, table_key: str | None, extra: Scene) -> Any:
    if extra.pictures or extra.nuclei is not None:
        tissue = Tissue.of(sdata, table_key=table_key)
        _require_fit(tissue, extra)
        add_scene(sdata, extra, "", tissue.systems())
    return sdata
