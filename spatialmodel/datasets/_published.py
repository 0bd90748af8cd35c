"""Real sections, from the files that their authors published."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from ..core.errors import InputError, listing
from ..io.reading import read
from ._download import fetch

if TYPE_CHECKING:
    from spatialdata import SpatialData

_HER2_PATIENTS = ("A", "B", "C", "E", "F", "H")
# The loom file gives each cell's area in pixels and in µm², which fixes this.
_OSMFISH_MICRONS_PER_PIXEL = 0.065


def her2_tumour() -> "SpatialData":
    """Fetch a section of a HER2+ breast tumour with its H&E image (5 MB).

    It is section C2 of Andersson et al. (2021): a Spatial Transcriptomics
    array, with spots of 100 µm that lie 200 µm apart.

    Returns
    -------
    Raw counts of 187 spots in `tables["table"]`, and the scan, at 0.69 µm a pixel, in `images["image"]`.

    Examples
    --------
    >>> sm.datasets.her2_tumour()["table"].shape
    (187, 15706)
    """
    return read(fetch("C2.tsv.gz"), fetch("C2_selection.tsv"), image=fetch("5714_HE_BT_C2.jpg"))


def her2_cohort(patients: Sequence[str] = _HER2_PATIENTS) -> "SpatialData":
    """Fetch one section from each of six HER2+ breast tumours, with a pathologist's regions (6 MB).

    They are the annotated sections of Andersson et al. (2021).

    Parameters
    ----------
    patients
        The letters of the patients to read.

    Returns
    -------
    Raw counts in `tables["table"]`, with `library_id`, `patient` and the pathologist's `annotation` in `obs`.
    Spots that the pathologist left undetermined have no annotation. There are no images.

    Examples
    --------
    >>> sm.datasets.her2_cohort(["B", "C"])["table"].obs["patient"].value_counts().to_dict()
    {'B': 295, 'C': 176}
    """
    if unknown := [patient for patient in patients if patient not in _HER2_PATIENTS]:
        raise InputError(f"There is no patient {listing(unknown)}. There are {listing(_HER2_PATIENTS)}.")
    sections = [f"{patient}1" for patient in patients]
    counts = [fetch(f"{section}.tsv.gz") for section in sections]
    spots = [fetch(f"{section}_selection.tsv") for section in sections]
    cohort = read(counts, spots, names=sections)
    obs = cohort["table"].obs
    obs["patient"] = obs["library_id"].cat.rename_categories(dict(zip(sections, patients, strict=True)))
    regions = pd.concat({section: _her2_regions(section) for section in sections})
    positions = pd.MultiIndex.from_frame(obs[["library_id", "new_x", "new_y"]])
    obs["annotation"] = pd.Categorical(regions.reindex(positions))
    return cohort


def _her2_regions(section: str) -> pd.Series:
    """The pathologist's label at each spot's measured position on the array."""
    table = pd.read_table(fetch(f"{section}_labeled_coordinates.tsv"), na_values="undetermined")
    return table.dropna().set_index(["x", "y"])["label"]


def osmfish_cortex() -> AnnData:
    """Fetch single cells of mouse somatosensory cortex, measured for 33 genes by osmFISH (1 MB).

    They are from Codeluppi et al. (2018). Cells that the authors excluded are left
    out, and a cell that the file lists twice is kept once.

    Returns
    -------
    Raw counts, `obsm["spatial"]` in µm, and the authors' `cell_type` and regions (`annotation`) in `obs`.

    Examples
    --------
    >>> sm.datasets.osmfish_cortex().shape
    (4363, 33)
    """
    with h5py.File(fetch("osmFISH_SScortex_mouse_all_cells.loom")) as file:
        counts = file["matrix"][:].T
        genes = file["row_attrs/Gene"].asstr()[:]
        columns = file["col_attrs"]
        positions = np.column_stack([columns["X"], columns["Y"]])
        is_valid = columns["Valid"][:] == 1
        cells = pd.DataFrame(
            {"cell_type": columns["ClusterName"].asstr()[:], "annotation": columns["Region"].asstr()[:]},
            index=columns["CellID"].asstr()[:],
        )
    valid = np.flatnonzero(is_valid)
    kept = valid[~pd.DataFrame(positions[valid]).duplicated().to_numpy()]
    return AnnData(
        sp.csr_matrix(counts[kept]),
        obs=cells.iloc[kept].astype("category"),
        var=pd.DataFrame(index=genes),
        obsm={"spatial": positions[kept] * _OSMFISH_MICRONS_PER_PIXEL},
        uns={"microns_per_unit": 1.0},
    )
