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
from ..data.axes import find_axes, is_array_position, on_hexagons
from ..data.elements import Picture, apply_affine
from ..data.tissue import Tissue
from ..results.notes import tell
from ..spatial.units import microns_per_unit
from .assembly import Scene, add_scene, assemble, require_on_image, scenes_of
from .files import PathLike, reading
from .finding import Found, find, takes
from .ids import coordinates_in
from .images.frames import aligned_frame, instrument_frame, placed_by_size, read_alignment, scaling
from .images.reading import microns_per_pixel, read_image
from .merging import merge
from .names import element_names
from .nuclei import Unit, nuclei_and_unit
from .reader import Reader
from .stores import opening
from .text.locations import record_unit, relocate

Paths = PathLike | Sequence[PathLike | None] | None
Scales = float | Sequence[float | None] | None


class Input(NamedTuple):
    """One path given to `read`, and what was given for it."""

    path: PathLike
    locations: PathLike | None
    image: PathLike | None
    image_scale: float | None
    alignment: PathLike | None
    nuclei: PathLike | None
    nuclei_scale: float | None


class Extras(NamedTuple):
    """The image and the nuclei that were given for an input, before they are placed on it."""

    pixels: Any = None
    nuclei: pd.DataFrame | None = None
    nuclei_unit: Unit = None


def read(
    path: PathLike | Sequence[PathLike],
    locations: Paths = None,
    image: Paths = None,
    image_scale: Scales = None,
    nuclei: Paths = None,
    bin_size: float | None = None,
    *,
    nuclei_scale: Scales = None,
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
        What to multiply the coordinates by to reach the pixels of `image`. Coordinates that count pixels
        need none. For those in micrometres it comes from the size of a pixel, if the image states that.
    nuclei
        Classified nuclei, in any format of `read_nuclei`.
    bin_size
        For Visium HD in micrometres: by default 8, or the only size there. For Stereo-seq in the chip's
        spots: by default 50.
    nuclei_scale
        What to multiply the nuclei's x and y by to reach the locations' coordinates. By default they
        are converted if the file gives their unit.
    alignment
        The matrix that places `image`: Xenium Explorer's, or MERSCOPE's
        `micron_to_mosaic_pixel_transform.csv`. By default it is looked for among the platform's files.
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
        "image_scale": scales_of("image_scale", image_scale, len(paths)),
        "alignment": alignment,
        "nuclei": nuclei,
        "nuclei_scale": scales_of("nuclei_scale", nuclei_scale, len(paths)),
    }
    columns = [one_each(name, value, len(paths)) for name, value in given.items()]
    inputs = [Input(*row) for row in zip(paths, *columns, strict=True)]
    labels = input_names(paths, names)
    # Every path is looked at before the first is read, which may take long.
    samples = []
    for label, source in zip(labels, inputs, strict=True):
        found = _find(source, reader, bin_size, backed)
        is_whole = len(paths) == 1 and names is None
        for name, sample in found.items():
            own = label if len(found) == 1 else name if is_whole and name else f"{label}-{name}"
            samples.append((own, sample, source))
    sections = {}
    with opening.quiet_libraries():
        for name, (_, sample, source) in zip(element_names(own for own, *_ in samples), samples, strict=True):
            extras = _read_extras(source, sample.reader)
            with reading(sample.path, "spatial data"):
                data = _read_sample(sample, source)
                if len(samples) == 1 and names is None and not isinstance(data, AnnData):
                    return _extend_store(data, table_key, extras, source, sample.reader)
                tissue = _located(data, table_key, sample.path)
                sections[name] = tissue, _with_scene(tissue, _place(extras, tissue, source, sample.reader))
        if len(sections) > 1 or names is not None:
            return assemble(*merge(sections), named=True)
        ((tissue, scenes),) = sections.values()
        return assemble(tissue.table, scenes)


def scales_of(name: str, value: Any, n_inputs: int) -> list[float | None]:
    scales = [value] * n_inputs if np.ndim(value) == 0 else list(value)
    for scale in scales:
        if scale is not None and not (isinstance(scale, Real) and 0 < float(scale) < np.inf):
            raise InputError(f"{name} must be a positive number, not {scale!r}.")
    return [None if scale is None else float(scale) for scale in scales]


def one_each(name: str, value: Any, n_inputs: int) -> list[Any]:
    values = [] if value is None else [value] if isinstance(value, str | os.PathLike) else list(value)
    if values and len(values) != n_inputs:
        raise InputError(f"Give {name} once for each of the {n_inputs} inputs, not {len(values)} times.")
    return values or [None] * n_inputs


def input_names(paths: list[PathLike], names: Sequence[str] | None) -> list[str]:
    return _names(paths) if names is None else _checked_names(names, len(paths))


def _checked_names(names: Sequence[str], n_inputs: int) -> list[str]:
    labels = [str(name) for name in one_each("names", names, n_inputs) if name not in (None, "")]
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
    if source.alignment is not None and source.image_scale not in (None, 1):
        raise InputError("Give either alignment or image_scale: each says where the image lies.")
    settings = {"locations": source.locations, "bin_size": bin_size, "backed": backed}
    settings |= {"alignment": source.alignment, "image": None if _is_scaled(source) else source.image}
    found = find(source.path, reader, settings)
    if bin_size is not None and not any(takes(sample.reader, "bin_size") for sample in found.values()):
        raise InputError(f"bin_size is for Visium HD and Stereo-seq, and {source.path} holds another format.")
    is_taken = any(takes(sample.reader, "alignment") for sample in found.values())
    if source.alignment is not None and source.image is None and not is_taken:
        raise InputError(
            f"alignment places an image, and {source.path} was given none. Give image (--image)."
        )
    if len(found) > 1:
        if source.locations or source.image or source.alignment or source.nuclei:
            raise InputError(
                f"A file of locations, an image or a file of nuclei belongs to one sample, and {source.path} "
                f"has {listing(found)}. Give each sample's counts as an input of its own."
            )
        tell(f"{source.path} holds the samples {listing(found, most=30)}.", "progress")
    return found


def _read_sample(sample: Found, source: Input) -> Any:
    data = sample.reader.read(sample.path)
    if source.locations is not None and not takes(sample.reader, "locations"):
        if not isinstance(data, AnnData):
            raise InputError(f"{sample.path} has its own locations, on which its image is placed.")
        relocate(data, source.locations)
    return data


def _is_scaled(source: Input) -> bool:
    """Whether the user's own scale places the image."""
    return source.image_scale is not None and source.alignment is None


def _read_extras(source: Input, reader: Reader) -> Extras:
    is_placed_by_reader = takes(reader, "image") and not _is_scaled(source)
    pixels = None if source.image is None or is_placed_by_reader else read_image(source.image)
    if source.alignment is not None:
        read_alignment(source.alignment)  # A fault shows before the counts are read.
    return Extras(pixels) if source.nuclei is None else Extras(pixels, *nuclei_and_unit(source.nuclei))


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
        if "microns_per_unit" not in data.uns:
            record_unit(data, axes)
    elif (in_ids := coordinates_in(data.obs_names)) is not None:
        data.obsm["spatial"] = in_ids
    else:
        unlike = (name for name in data.obs_names if coordinates_in(pd.Index([name])) is None)
        raise InputError(
            f"{path} has no coordinates: no obsm['spatial'], no x and y columns, and ids "
            f"({listing(unlike, 2)}) that are not like 17.9x4.9. Give locations (--locations)."
        )
    return tissue


def _with_scene(tissue: Tissue, extra: Scene) -> dict[str, Scene]:
    scenes = scenes_of(tissue)
    if not extra.pictures and extra.nuclei is None:
        return scenes
    (scene,) = scenes.values()
    if extra.pictures:
        scene.pictures = [picture for picture in scene.pictures if picture.name != "image"] + extra.pictures
    scene.nuclei = scene.nuclei if extra.nuclei is None else extra.nuclei
    return scenes


def _place(extras: Extras, tissue: Tissue, source: Input, reader: Reader) -> Scene:
    """Bring an input's image and nuclei into the coordinates of its table."""
    scene = Scene()
    if extras.pixels is None and extras.nuclei is None:
        return scene
    if len(sections := tissue.named_sections.categories) > 1:
        raise InputError(
            f"An image or a file of nuclei belongs to one section, and this input has {listing(sections)}. "
            "Give each section as an input of its own."
        )
    if source.image is not None and extras.pixels is not None:
        picture = _place_image(source.image, extras.pixels, tissue, source, reader)
        require_on_image(tissue.coordinates, picture)
        scene.pictures.append(picture)
        # A scanner's file knows the size of its pixels, which serves where the platform gives no scale.
        if microns_per_unit(tissue) is None and (pixel := microns_per_pixel(source.image)):
            tissue.table.uns["microns_per_unit"] = pixel / float(np.sqrt(abs(np.linalg.det(picture.affine))))
    if extras.nuclei is not None:
        frame = _frame_of_nuclei(extras.nuclei_unit, tissue, scene, source)
        x, y = apply_affine(frame, extras.nuclei[["x", "y"]].to_numpy()).T
        scene.nuclei = extras.nuclei.assign(x=x, y=y)
    return scene


def _place_image(image: PathLike, pixels: Any, tissue: Tissue, source: Input, reader: Reader) -> Picture:
    if source.alignment is not None:
        # A reader that takes the matrix has recorded it as that of the instrument's image.
        recorded = instrument_frame(tissue, tissue.named_sections[0]) if takes(reader, "alignment") else None
        return Picture(
            "image", pixels, aligned_frame(tissue, source.alignment) if recorded is None else recorded
        )
    if source.image_scale is not None:
        return Picture("image", pixels, scaling(1 / source.image_scale))
    return placed_by_size(tissue, image, pixels)


def _frame_of_nuclei(unit: Unit, tissue: Tissue, scene: Scene, source: Input) -> np.ndarray:
    """From a file's x and y to the table's coordinates, which they are if nothing says otherwise."""
    if source.nuclei_scale is not None:
        return scaling(source.nuclei_scale)
    section = tissue.named_sections[0]
    scale = microns_per_unit(tissue, section)
    if scale and unit == "µm":
        return scaling(1 / scale.microns)
    if not (scale and scale.is_micrometre and unit == "pixel"):
        return np.eye(3)
    pictures = scene.pictures or tissue.images(section)
    frame = pictures[0].affine if pictures else instrument_frame(tissue, section)
    if frame is None:
        raise InputError(
            f"The nuclei in {source.nuclei} are in pixels, and the locations in micrometres. Give the image, "
            "or the size of its pixels as nuclei_scale (--nuclei-scale)."
        )
    return frame


def _extend_store(sdata: Any, table_key: str | None, extras: Extras, source: Input, reader: Reader) -> Any:
    if extras.pixels is not None or extras.nuclei is not None:
        tissue = Tissue.of(sdata, table_key=table_key)
        add_scene(sdata, _place(extras, tissue, source, reader), "", tissue.systems())
    return sdata
