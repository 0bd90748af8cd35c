"""Sections whose cells have known types, each with a reference from another study or technology.

The classes are a model-labelled mapping of the authors' types to names that both sides share.
"""

from functools import cache
from typing import NamedTuple

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import SHARED, section

MAIN = ("breast", "cortex", "hypothalamus")
_CORTEX = {
    "astrocyte": "Astro",
    "endothelial": "Endo",
    "excitatory": "eL|HPC|L5-1|[Pp]yramidal|Hippocampus",
    "inhibitory": "PVALB|Reln|SST|VIP|Lhx6|NPY|Inhibitory",
    "myeloid": "Micro|Perivascular Macro",
    "mural": "Smc|Pericytes|Vascular Smooth",
    "oligodendrocyte": "Oligo$|Oligodendrocyte M",
}
_TUMOUR = {
    "B": "B-cell|[Pp]lasma",
    "T": "T C|T cells|Treg|NK",
    "endothelial": "[Ee]ndothelial|Vascular",
    "epithelial": "[Ee]pithelial|tumor|Cancer|Ductal",
    "fibroblast": "[Ff]ibroblast",
    "myeloid": "mDC|[Mm]acrophage|[Mm]onocyte|Myeloid",
}
_HYPOTHALAMUS = {
    name: name
    for name in (
        "Astrocyte",
        "Endothelial",
        "Ependymal",
        "Excitatory",
        "Inhibitory",
        "Microglia",
        "OD Immature",
        "OD Mature",
        "Pericytes",
    )
}
#: The section, its reference, the cells in a spot, and the patterns of each class if the section has none.
PAIRS = {
    "breast": ("xenium_breast_typed", "ref_breast_panel", 10, None),
    "cortex": ("seqfishplus_cortex", "ref_cortex_zeisel", 6, None),
    "hypothalamus": ("merfish_hypothalamus_04", "ref_hypothalamus", 10, _HYPOTHALAMUS),
    "starmap": ("starmap_visual_cortex", "ref_cortex_zeisel", 6, _CORTEX),
    "osmfish": ("osmfish_cortex", "ref_cortex_zeisel", 10, _CORTEX),
    "cosmx": ("cosmx_lung_typed", "ref_breast", 10, _TUMOUR),
    "lung": ("merfish_lung", "ref_breast", 10, _TUMOUR | {"T": "Lymphocyte"}),
    "breast, other donor": ("xenium_breast_typed", "ref_breast", 10, None),
}


class Pair(NamedTuple):
    cells: anndata.AnnData
    spots: anndata.AnnData
    #: The spots' true shares of cells.
    shares: pd.DataFrame
    reference: anndata.AnnData


def reference(name: str) -> anndata.AnnData:
    return anndata.read_h5ad(SHARED / "data" / "references" / f"{name}.h5ad")


@cache
def pair(name: str) -> Pair:
    """Cells without a class are left out on both sides."""
    section_name, reference_name, cells_per_spot, patterns = PAIRS[name]
    cells, known = section(section_name), reference(reference_name)
    if patterns:
        cells.obs["cell_class"] = classes_of(cells.obs["cell_type"], patterns)
    cells, known = (table[table.obs["cell_class"].notna()].copy() for table in (cells, known))
    return Pair(cells, *pooled(cells, cells_per_spot), known)


def classes_of(types: pd.Series, patterns: dict[str, str]) -> pd.Categorical:
    classes = pd.Series(None, types.index, object)
    for name, pattern in patterns.items():
        classes[types.astype(str).str.match(pattern)] = name
    return pd.Categorical(classes)


def pooled(cells: anndata.AnnData, cells_per_spot: int) -> tuple[anndata.AnnData, pd.DataFrame]:
    """Sum the cells in squares that hold about so many, and drop the squares with under three."""
    places = cells.obsm["spatial"][:, :2] - cells.obsm["spatial"][:, :2].min(axis=0)
    side = places.max()
    while len(places) / len(squares := np.unique(places // side, axis=0)) > cells_per_spot:
        side *= 0.98
    codes = np.unique(places // side, axis=0, return_inverse=True)[1].ravel()
    kept = np.bincount(codes) >= 3
    members = sp.csr_array((np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))))[kept]
    spots = anndata.AnnData(sp.csr_matrix(members @ cells.X), var=cells.var)
    spots.obsm["spatial"] = (squares[kept] + 0.5) * side
    classes = pd.get_dummies(cells.obs["cell_class"].astype(str), dtype=float)
    numbers = pd.DataFrame(members @ classes.to_numpy(), spots.obs_names, classes.columns)
    spots.uns["n_cells"] = numbers.sum(axis=1).to_numpy()
    return spots, numbers.div(numbers.sum(axis=1), axis=0)


def share_scores(found: pd.DataFrame, truth: pd.DataFrame) -> tuple[float, float]:
    """Half the summed absolute difference, and the mean r of the classes above 1%.

    A share that is unknown, or of a class that the section lacks, counts as wrong.
    """
    found = found.reindex(columns=truth.columns).fillna(0).set_axis(truth.index)
    common = truth.columns[truth.mean() > 0.01]
    r = [found[name].corr(truth[name]) if found[name].std() > 0 else 0 for name in common]
    return 1 - np.minimum(found, truth).sum(axis=1).mean(), float(np.mean(r))


def macro_f1(labels: pd.Series, truth: pd.Series) -> float:
    labels, truth = (np.asarray(own, object) for own in (labels, truth))
    hits = [(labels == name, truth == name) for name in pd.unique(truth)]
    return float(np.mean([2 * (found & true).sum() / (found.sum() + true.sum()) for found, true in hits]))
