"""Label locations by the regions that were drawn around them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, listing
from ..data.elements import apply_affine
from ..data.labels import UNANNOTATED
from ..data.tissue import Tissue
from ..io.export import original_ids
from ..io.files import PathLike
from ..io.regions import Drawing, Region, read_regions
from ..io.text.labels import one_spelling
from ..results import slots
from ..results.inheritance import tissue_of
from ._drawings import frame_of, inside


def regions(
    data: Any,
    path: PathLike | Mapping[str, PathLike],
    *,
    image: bool | str = True,
    table_key: str | None = None,
    section_key: str | None = None,
    key_added: str = "annotation",
) -> None:
    """Label each location by the region that holds its centre. Of nested ones, the smallest wins.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    path
        QuPath's GeoJSON, Xenium Explorer's selections or groups of cells, or Loupe's groups of barcodes; or
        one file for each section by its name. The Loupe file of a `spaceranger aggr` run serves all.
    image
        What a GeoJSON file was drawn on: by default the one image on which its regions lie on tissue, or
        else the image named. "instrument" is Xenium's morphology image or MERSCOPE's mosaic, which need
        not be in the data. With False they are in the table's coordinates, which for Visium are the
        pixels of the full scan.
    table_key, section_key
        As in `spatialmodel.fit`. By default, sections are those of the stored fits.
    key_added
        The column to write.

    Returns
    -------
    Nothing. `obs["annotation"]` gets each region's class, or else its name. It is `"unannotated"` outside
    all regions, and missing in a section without a file.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 20)
    >>> (path,) = sm.io.write_geojson(data, "layers.geojson", key="true_domain")
    >>> sm.pp.regions(data, path)
    >>> data.obs["annotation"].astype(str).equals(data.obs["true_domain"].astype(str))
    True
    """
    tissue = tissue_of(data, None, table_key, section_key)
    slots.require_key(key_added, tissue.table)
    if key_added in slots.stored_keys(tissue.table):
        raise InputError(f"{key_added!r} holds the results of a fit. Choose another key_added.")
    sections = list(tissue.sections.categories)
    labels = np.full(len(tissue), None, object)
    for section, source in _by_section(path, tissue).items():
        rows = np.arange(len(tissue)) if section is None else np.flatnonzero(tissue.sections == section)
        marked = read_regions(source, key_added)
        if not isinstance(marked, Drawing):
            labels[rows] = _by_id(marked, tissue, rows, source)
            continue
        if section is None:
            raise InputError(_own_files(sections))
        to_drawing = np.linalg.inv(frame_of(marked, tissue, section, image))
        labels[rows] = _containing(marked.regions, apply_affine(to_drawing, tissue.coordinates[rows, :2]))
        if (labels[rows] == UNANNOTATED).all():
            raise InputError(
                f"No location lies in a region of {source}. If it belongs to this section, say with `image` "
                "which image it was drawn on, or give image=False for the table's own coordinates."
            )
    column = one_spelling(labels)
    if key_added in tissue.table.obs and not column.equals(tissue.table.obs[key_added].array):
        slots._set_aside(tissue.table, "obs", key_added)
        tissue.table.uns.pop(f"{key_added}_colors", None)
    tissue.table.obs[key_added] = column


def _by_section(path: PathLike | Mapping[str, PathLike], tissue: Tissue) -> dict[str | None, PathLike]:
    """Each section's file. One that was given for several sections stands under None."""
    sections = {name: name for name in tissue.sections.categories}
    if not tissue.has_several_sections:
        (only,) = sections
        if not isinstance(path, Mapping):
            return {only: path}
        # A section that was cut from a cohort keeps its name.
        sections = {tissue.library_id(only): only} | sections
    if not isinstance(path, Mapping):
        return {None: path}
    if unknown := [name for name in path if str(name) not in sections]:
        raise InputError(f"No section is called {listing(unknown)}. There are {listing(sections)}.")
    return {sections[str(name)]: source for name, source in path.items()}


def _own_files(sections: list[str]) -> str:
    return f"Give each section its own file, as {{section: path}}: {listing(sections)}."


def _by_id(listed: pd.Series, tissue: Tissue, rows: np.ndarray, source: PathLike) -> np.ndarray:
    """Look the rows up under the ids that the viewer knows, or else under the table's own."""
    original = original_ids(tissue, "cell_id")[rows]
    spellings = [(original, listed.index), (tissue.table.obs_names[rows], listed.index)]
    # A library's own Loupe file ends every barcode with -1, whatever its place in an aggr run.
    if np.ptp(tissue.sections.codes[rows]) == 0:
        spellings.append(
            (original.str.replace(r"-\d+$", "", regex=True), listed.index.str.removesuffix("-1"))
        )
    for ours, theirs in spellings:
        if theirs.is_unique and ((found := theirs.get_indexer(ours)) >= 0).any():
            if not ours.is_unique:
                raise InputError(f"The ids repeat. {_own_files(list(tissue.sections.categories))}")
            return np.append(listed.replace("", UNANNOTATED).to_numpy(object), UNANNOTATED)[found]
    raise InputError(
        f"The ids in {source} ({listing(listed.index, 2)}) are not the table's ({listing(original, 2)})."
    )


def _containing(drawn: list[Region], points: np.ndarray) -> np.ndarray:
    names = np.full(len(points), UNANNOTATED, object)
    for name, outline in sorted(drawn, key=lambda region: -region.outline.area):
        names[inside(outline, points)] = name
    return names
