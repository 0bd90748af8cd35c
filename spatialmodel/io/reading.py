"""Read any supported input as a SpatialData."""

import os
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from ..core.errors import InputError, listing
from ..core.tissue import Tissue
from ..core.tissue_axes import find_axes, is_array_position, on_hexagons
from ..core.tissue_elements import Picture
from ..spatial.units import microns_per_unit
from . import stores
from .assembly import Scene, add_scene, assemble, require_on_image, scenes_of
from .files import PathLike, reading
from .finding import Found, find, takes
from .ids import coordinates_in
from .images import microns_per_pixel, read_image
from .locations import read_locations
from .merging import merge
from .names import element_names, logger
from .reader import Reader

Paths = PathLike | Sequence[PathLike | None] | None


class Input(NamedTuple):
    """One path given to `read`, and what was given for it."""

    path: PathLike
    locations: PathLike | None
    image: PathLike | None
    image_scale: float
    alignment: PathLike | None
    nuclei: PathLike | None
    nuclei_scale: float


def read(
    path: PathLike | Sequence[PathLike],
    locations: Paths = None,
    image: Paths = None,
    image_scale: float | Sequence[float] = 1.0,
    nuclei: Paths = None,
    bin_size: float | None = None,
    *,
    nuclei_scale: float | Sequence[float] = 1.0,
    alignment: Paths = None,
    names: Sequence[str] | None = None,
    reader: Reader | str | Mapping[str, Any] | None = None,
    backed: bool | None = None,
    table_key: str | None = None,
) -> Any:
    """Read one input, or several as sections, with the `sm.Reader` that recognises each. No file is changed.

    Parameters
    ----------
    path
        A platform's folder or file, a folder of several samples such as a GEO series, an h5ad file, a zarr
        store, or a table of counts.
    locations
        A table with `x` and `y`, joined to the counts by id, or by row if one of them has no ids. A column
        of cell types becomes `obs["cell_type"]` and `obsm["composition"]`.
    image
        A histology image.
    image_scale
        What to multiply the coordinates by to reach the pixels of `image`.
    nuclei
        Classified nuclei, in any format of `read_nuclei`.
    bin_size
        For Visium HD in micrometres: by default 8, or the only size there. For Stereo-seq in the chip's
        spots: by default 50.
    nuclei_scale
        What to multiply the nuclei's x and y by to reach the locations' coordinates.
    alignment
        For Xenium, the matrix that places `image`, if it is not the only one beside it.
    names
        The sections' names, one for each path. By default they come from the paths.
    reader
        A reader or its name, if the files could be read in several ways.
    backed
        Leave the counts of an h5ad file or a zarr store on disk, to be streamed. By default they stay
        there if they would take over a quarter of the free memory.
    table_key
        The table of a store that has several, when the store is combined with other files.

    Returns
    -------
    A SpatialData. A store comes back as it is. Anything else gives the table "table", with the ids as
    `obs_names`, `obsm["spatial"]` in the file's own units and, where known, `uns["microns_per_unit"]` and
    `obs["fov"]`; the circles "locations"; the image "image"; and the points "nuclei". With several inputs,
    the files and scales take one entry for each, `obs["library_id"]` names the sections,
    `varm["measured"]` says which genes each measured, and each element's name ends with its section's.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     counts = pathlib.Path(folder, "counts.csv")
    ...     _ = counts.write_text("spot,x,y,ACTB,CD3E\\na,0,0,3,0\\nb,0,1,5,2\\n")
    ...     sm.read(counts)["table"].shape
    (2, 2)
    """
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not paths:
        raise InputError("There is no input to read.")
    given = {
        "locations": locations,
        "image": image,
        "image_scale": _scales("image_scale", image_scale, len(paths)),
        "alignment": alignment,
        "nuclei": nuclei,
        "nuclei_scale": _scales("nuclei_scale", nuclei_scale, len(paths)),
    }
    columns = [_one_each(name, value, len(paths)) for name, value in given.items()]
    inputs = [Input(*row) for row in zip(paths, *columns, strict=True)]
    labels = _names(paths) if names is None else _checked_names(names, len(paths))
    # Every path is looked at before the first is read, which may take long.
    samples = []
    for label, source in zip(labels, inputs, strict=True):
        found = _find(source, reader, bin_size, backed)
        is_whole = len(paths) == 1 and names is None
        for name, sample in found.items():
            own = label if len(found) == 1 else name if is_whole and name else f"{label}-{name}"
            samples.append((own, sample, source))
    sections = {}
    with stores.quiet_libraries():
        for name, (_, sample, source) in zip(element_names(own for own, *_ in samples), samples, strict=True):
            extra = _read_scene(source, sample.reader)
            with reading(sample.path, "spatial data"):
                data = _read_sample(sample, source)
                if len(samples) == 1 and names is None and not isinstance(data, AnnData):
                    return _extend_store(data, table_key, extra, source)
                tissue = _located(data, table_key, sample.path)
                sections[name] = tissue, _with_scene(tissue, extra, source)
        if len(sections) > 1 or names is not None:
            return assemble(*merge(sections), named=True)
        ((tissue, scenes),) = sections.values()
        return assemble(tissue.table, scenes)


def _scales(name: str, value: Any, n_inputs: int) -> list[float]:
    scales = [value] * n_inputs if np.ndim(value) == 0 else list(value)
    for scale in scales:
        if not isinstance(scale, Real) or not 0 < float(scale) < np.inf:
            raise InputError(f"{name} must be a positive number, not {scale!r}.")
    return [float(scale) for scale in scales]


def _one_each(name: str, value: Any, n_inputs: int) -> list[Any]:
    values = [] if value is None else [value] if isinstance(value, str | os.PathLike) else list(value)
    if values and len(values) != n_inputs:
        raise InputError(f"Give {name} once for each of the {n_inputs} inputs, not {len(values)} times.")
    return values or [None] * n_inputs


def _checked_names(names: Sequence[str], n_inputs: int) -> list[str]:
    labels = [str(name) for name in _one_each("names", names, n_inputs) if name not in (None, "")]
    if len(set(labels)) < n_inputs:
        raise InputError(f"Each input needs a name of its own, and the names are {listing(labels)}.")
    return labels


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
    return list(next(distinct, [own[0] for own in parts]))


def _find(source: Input, reader: Any, bin_size: float | None, backed: bool | None) -> dict[str, Found]:
    if source.alignment is not None and source.image_scale != 1:
        raise InputError("Give either alignment or image_scale: each says where the image lies.")
    settings = {"locations": source.locations, "bin_size": bin_size, "backed": backed}
    settings |= {"alignment": source.alignment, "image": source.image if source.image_scale == 1 else None}
    found = find(source.path, reader, settings)
    for name, users in {"bin_size": "Visium HD and Stereo-seq", "alignment": "Xenium"}.items():
        if settings[name] is not None and not any(takes(sample.reader, name) for sample in found.values()):
            raise InputError(f"{name} is for {users}, and {source.path} holds another format.")
    if len(found) > 1:
        if source.locations or source.image or source.nuclei:
            raise InputError(
                f"A file of locations, an image or a file of nuclei belongs to one sample, and {source.path} "
                f"has {listing(found)}. Give each sample's counts as an input of its own."
            )
        logger.info("%s holds the samples %s.", source.path, listing(found, most=30))
    return found


def _read_sample(sample: Found, source: Input) -> Any:
    data = sample.reader.read(sample.path)
    if source.locations is not None and not takes(sample.reader, "locations"):
        if not isinstance(data, AnnData):
            raise InputError(f"{sample.path} has its own locations, on which its image is placed.")
        data.uns.pop("microns_per_unit", None)
        read_locations(source.locations).attach(data)
    return data


def _read_scene(source: Input, reader: Reader) -> Scene:
    scene = Scene()
    is_placed_by_reader = takes(reader, "image") and source.image_scale == 1
    if source.image is not None and not is_placed_by_reader:
        affine = np.diag([1 / source.image_scale] * 2 + [1])
        scene.pictures.append(Picture("image", read_image(source.image), affine))
    if source.nuclei is not None:
        from .nuclei import read_nuclei

        scene.nuclei = read_nuclei(source.nuclei)
        scene.nuclei[["x", "y"]] *= source.nuclei_scale
    return scene


def _located(data: Any, table_key: str | None, path: Path) -> Tissue:
    """Find the coordinates of a table that lacks `obsm["spatial"]`."""
    tissue = Tissue.of(data, table_key=table_key)
    if data is not tissue.table or "spatial" in data.obsm:
        return tissue
    if "X_spatial" in data.obsm:
        data.obsm["spatial"] = data.obsm["X_spatial"]
    elif axes := next(iter(find_axes(data.obs.columns)), None):
        positions = data.obs[axes[:2]].to_numpy(np.float64)
        data.obsm["spatial"] = on_hexagons(positions) if is_array_position(axes) else positions
    elif (in_ids := coordinates_in(data.obs_names)) is not None:
        data.obsm["spatial"] = in_ids
    else:
        unlike = (name for name in data.obs_names if coordinates_in(pd.Index([name])) is None)
        raise InputError(
            f"{path} has no coordinates: no obsm['spatial'], no x and y columns, and ids "
            f"({listing(unlike, 2)}) that are not like 17.9x4.9. Give locations (--locations)."
        )
    return tissue


def _with_scene(tissue: Tissue, extra: Scene, source: Input) -> dict[str, Scene]:
    scenes = scenes_of(tissue)
    if not extra.pictures and extra.nuclei is None:
        return scenes
    _require_fit(tissue, extra)
    _keep_image_scale(tissue, extra, source)
    (scene,) = scenes.values()
    if extra.pictures:
        scene.pictures = [picture for picture in scene.pictures if picture.name != "image"] + extra.pictures
    scene.nuclei = scene.nuclei if extra.nuclei is None else extra.nuclei
    return scenes


def _keep_image_scale(tissue: Tissue, extra: Scene, source: Input) -> None:
    """A scanner's file knows the size of its pixels, which serves where the platform gives no scale."""
    pixel = microns_per_pixel(source.image) if source.image and extra.pictures else None
    if pixel is not None and microns_per_unit(tissue) is None:
        tissue.table.uns["microns_per_unit"] = pixel * source.image_scale


def _require_fit(tissue: Tissue, scene: Scene) -> None:
    if len(sections := tissue.named_sections.categories) > 1:
        raise InputError(
            f"An image or a file of nuclei belongs to one section, and this input has {listing(sections)}. "
            "Give each section as an input of its own."
        )
    for picture in scene.pictures:
        require_on_image(tissue.coordinates, picture)


def _extend_store(sdata: Any, table_key: str | None, extra: Scene, source: Input) -> Any:
    if extra.pictures or extra.nuclei is not None:
        tissue = Tissue.of(sdata, table_key=table_key)
        _require_fit(tissue, extra)
        _keep_image_scale(tissue, extra, source)
        add_scene(sdata, extra, "", tissue.systems())
    return sdata
