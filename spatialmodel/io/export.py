"""Export domains to the viewers that pathologists use."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core.staging import staged
from ..data.elements import apply_affine
from ..data.genes import unique_names
from ..data.tissue import Tissue
from ..display.colours import as_bytes
from ..display.labels import Labels, labels_of
from ..display.panels import Panel, panels_of
from ..display.raster import Window, paint, tiles
from ..results.inheritance import tissue_of
from ..results.notes import tell
from ..spatial.units import instrument_of
from .files import PathLike
from .images.frames import INSTRUMENT, instrument_frame, require_instrument_frame
from .regions import IMAGE_KEY
from .stores.writing import write_csv

# Outlines are traced on a raster. A few spots get many pixels each, and many cells need only a few.
_PIXELS_PER_SPOT = 12
_PIXELS_PER_CELL = 3
_AMPLE_PIXELS = 1_500
_MOST_PIXELS = 3_000


def write_geojson(
    data: Any,
    path: PathLike,
    *,
    key: str = "domain",
    image: bool | str = True,
    table_key: str | None = None,
    section_key: str | None = None,
) -> list[Path]:
    """Write each domain's outline as a QuPath annotation, to be dragged onto the open image.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    path
        The file. Several sections, or planes of a stack, give one file each: `{stem}_{section}{suffix}`.
    key
        The `obs` column of labels.
    image
        Outlines are in the pixels of the finest image, or of the one named. "instrument" is Xenium's
        morphology image or MERSCOPE's mosaic, and the default if the data have no image. With False, or
        with neither, they are in the table's coordinates, which for Visium are the pixels of the full scan.
    table_key, section_key
        As in `spatialmodel.fit`. By default, sections are those of the fit.

    Returns
    -------
    The files written.

    Examples
    --------
    >>> import tempfile
    >>> data = sm.datasets.tissue(100, 20)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     files = sm.io.write_geojson(data, f"{folder}/domains.geojson", key="true_domain")
    >>> [file.name for file in files]
    ['domains.geojson']
    """
    tissue = tissue_of(data, key, table_key, section_key)
    labels = labels_of(tissue, key)
    panels = panels_of(tissue, image=image != INSTRUMENT and image)
    paths = _paths(path, [panel.title for panel in panels], tissue)
    frames = [_frame(tissue, panel, image) for panel in panels]
    for panel, (name, frame), target in zip(panels, frames, paths, strict=True):
        with staged(target) as temporary:
            features = _annotations(panel, frame, labels, key)
            collection = {"type": "FeatureCollection", "features": features, IMAGE_KEY: name}
            temporary.write_text(json.dumps(collection, separators=(",", ":")), encoding="ascii")
    return paths


def write_loupe(
    data: Any,
    path: PathLike,
    *,
    key: str = "domain",
    table_key: str | None = None,
    section_key: str | None = None,
) -> list[Path]:
    """Write the labels as a CSV of `Barcode` and `key`, which Loupe Browser imports as a group of clusters.

    Locations with no label are left out. The parameters are those of `write_geojson`.

    Returns
    -------
    The files written: one for each Loupe file, which is a section's or a whole `spaceranger aggr` run's.

    Examples
    --------
    >>> import tempfile
    >>> data = sm.datasets.tissue(100, 20)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     files = sm.io.write_loupe(data, f"{folder}/loupe.csv", key="true_domain")
    >>> [file.name for file in files]
    ['loupe.csv']
    """
    return _write_labels(tissue_of(data, key, table_key, section_key), key, path, ("Barcode", key))


def write_xenium_explorer(
    data: Any,
    path: PathLike,
    *,
    key: str = "domain",
    table_key: str | None = None,
    section_key: str | None = None,
) -> list[Path]:
    """Write the labels as a CSV of `cell_id` and `group`, which Xenium Explorer imports as cell groups.

    Cells with no label are left out. The parameters are those of `write_geojson`.

    Returns
    -------
    The files written: one for each section.

    Examples
    --------
    >>> import tempfile
    >>> data = sm.datasets.tissue(100, 20)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     files = sm.io.write_xenium_explorer(data, f"{folder}/groups.csv", key="true_domain")
    >>> [file.name for file in files]
    ['groups.csv']
    """
    return _write_labels(tissue_of(data, key, table_key, section_key), key, path, ("cell_id", "group"))


def _write_labels(tissue: Tissue, key: str, path: PathLike, header: tuple[str, str]) -> list[Path]:
    labels = labels_of(tissue, key)
    ids = original_ids(tissue, header[0])
    runs = _runs(ids, tissue.named_sections)
    paths = _paths(path, [sections[0] for sections in runs], tissue)
    for sections, target in zip(runs, paths, strict=True):
        rows = np.flatnonzero(tissue.named_sections.isin(sections) & (labels.codes >= 0))
        names = pd.Categorical.from_codes(labels.codes[rows], pd.Index(labels.names))
        write_csv(pd.DataFrame({header[0]: ids[rows], header[1]: names}), target)
    return paths


def original_ids(tissue: Tissue, column: str) -> pd.Index:
    """The locations' ids as the platform's viewer knows them."""
    # spatialdata-io numbers Xenium's rows, and keeps the instrument's ids in a column.
    names = tissue.table.obs_names.to_series()
    # Where only some inputs have that column, the others' rows are blank and whole numbers became floats.
    own = tissue.table.obs.get(column, names).convert_dtypes().astype(object)
    stored = pd.Index(np.where(own.isna(), names, own)).astype(str)
    ids = stored.to_numpy(object, copy=True)
    for section in tissue.named_sections.categories:
        rows = np.flatnonzero(tissue.named_sections == section)
        # Joining sections adds their names after the number that ends a 10x id.
        ending = f"-{tissue.library_id(section)}"
        if stored[rows].str.fullmatch(rf"(.+-)?\d+{re.escape(ending)}").all():
            ids[rows] = stored[rows].str.removesuffix(ending)
    return pd.Index(ids, dtype=object)


def _runs(ids: pd.Index, sections: pd.Categorical) -> list[list[str]]:
    """Group the sections by their viewer's file. `spaceranger aggr` gives each library its own suffix."""
    runs: list[list[str]] = []
    taken: set[str] = set()
    for section in sections.categories:
        suffixes = ids[sections == section].str.extract(r"^[ACGT]+-([1-9]\d*)$", expand=False)
        own = set() if suffixes.hasnans else set(suffixes)
        if not own or not taken or own & taken:
            runs.append([])
            taken = set()
        runs[-1].append(section)
        taken |= own
    return runs


def _paths(path: PathLike, titles: Sequence[str], tissue: Tissue) -> list[Path]:
    path = Path(path).expanduser()
    if len(titles) == 1 and not tissue.is_part:
        return [path]
    endings = [re.sub(r"[^\w.-]+", "_", title) for title in titles]
    # Some file systems ignore case.
    repeats = unique_names(ending.lower() for ending in endings).str.partition("#").get_level_values(2)
    return [
        path.with_name(f"{path.stem}_{ending}{'_' * bool(repeat)}{repeat}{path.suffix}")
        for ending, repeat in zip(endings, repeats, strict=True)
    ]


def _frame(tissue: Tissue, panel: Panel, image: bool | str) -> tuple[str, np.ndarray]:
    """The image that QuPath will show, if any, and the matrix from its pixels to the table's coordinates."""
    if image == INSTRUMENT:
        return INSTRUMENT, require_instrument_frame(tissue, panel.section)
    if panel.pictures:
        return panel.pictures[0].name, panel.pictures[0].affine
    frame = instrument_frame(tissue, panel.section) if image else None
    if image and frame is None and instrument_of(tissue, panel.section) == "MERSCOPE":
        tell(
            "The outlines are in micrometres. For the pixels that QuPath needs, read the cells with "
            "MERSCOPE's micron_to_mosaic_pixel_transform.csv as alignment.",
            "progress",
        )
    return ("", np.eye(3)) if frame is None else (INSTRUMENT, frame)


def _annotations(panel: Panel, frame: np.ndarray, labels: Labels, key: str) -> list[dict[str, Any]]:
    import shapely

    pitches = np.ptp(panel.bounds, axis=0).max() / panel.spacing.pitch
    side = np.clip(_AMPLE_PIXELS, _PIXELS_PER_CELL * pitches, _PIXELS_PER_SPOT * pitches)
    window = Window.over(panel.bounds, int(min(side, _MOST_PIXELS)))
    codes = paint(labels.codes, tiles(panel, window), -1)
    move = np.linalg.solve(panel.frame @ frame, window.affine)
    decimals = 2 - int(np.floor(np.log10(abs(np.linalg.det(move))) / 2))
    features = []
    for code in np.flatnonzero(np.bincount(codes.ravel() + 1)[1:]):
        outline = shapely.transform(
            _outline(codes == code), lambda xy: apply_affine(move, xy).round(decimals)
        )
        if outline.is_empty:
            continue
        name = labels.names[code]
        classification = {
            "name": f"{key} {name}" if name.isdigit() else name,
            "color": as_bytes(labels.colours[code])[0, :3].tolist(),
        }
        properties = {"objectType": "annotation", "classification": classification}
        features.append({"type": "Feature", "geometry": outline.__geo_interface__, "properties": properties})
    return features


def _outline(mask: np.ndarray) -> Any:
    """The polygons around a mask's pixels, with their holes and without the staircase."""
    import contourpy
    import shapely

    contours = contourpy.contour_generator(z=np.pad(mask, 1), fill_type="ChunkCombinedOffsetOffset")
    (points,), (rings,), (polygons,) = contours.filled(0.5, 1.5)  # type: ignore[misc]
    offsets = (np.asarray(rings, np.int64), np.asarray(polygons, np.int64))
    parts = shapely.from_ragged_array(shapely.GeometryType.POLYGON, np.asarray(points) - 0.5, offsets)
    # Preserving topology takes quadratic time. The result is valid without it, but may lose single pixels.
    return shapely.simplify(shapely.multipolygons(parts), 0.8, preserve_topology=False)
