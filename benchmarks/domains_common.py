"""The annotated sections by study, and what the domain benchmarks share."""

import argparse
import logging

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import SECTIONS, ari, section
from scipy.optimize import linear_sum_assignment

import spatialmodel as sm

STUDIES = {
    "DLPFC": ["dlpfc_151507", "dlpfc_151510", "dlpfc_151673", "dlpfc_151674"],
    "mPFC": ["starmap_mpfc_BZ5", "starmap_mpfc_BZ14"],
    "visual cortex": ["starmap_visual_cortex"],
    "MERFISH": [f"merfish_hypothalamus_{name}" for name in ("04", "14", "24")],
    "osmFISH": ["osmfish_cortex"],
    "HER2": ["her2_A1", "her2_B1", "her2_C1", "her2_H1"],
    "breast": ["iimpact_breast"],
    "HER2, no nuclei": ["her2_E1", "her2_F1"],
    "liver": ["st_liver_CN65_D1", "st_liver_CN65_D2", "st_liver_CN73_C1"],
    "bulb": ["st_mob_rep11", "st_mob_rep12"],
    "PDAC": ["st_pdac_a"],
    "BaristaSeq": ["baristaseq_1", "baristaseq_2"],
    "Xenium": ["xenium_idc"],
    "CosMx": ["cosmx_lung"],
    "seqFISH": ["seqfish_embryo"],
}


def load(name):
    """A section with its nuclei, where it has them."""
    data = section(name)
    if name in STUDIES["HER2"]:
        sm.pp.composition(data, sm.read_nuclei(SECTIONS / f"{name}_nuclei.csv.gz"))
    if name == "iimpact_breast":
        data.obsm["composition"] = data.obsm["nuclei_counts"]
    return data


def joined(parts, join="inner"):
    return anndata.concat(parts, label="slide", index_unique="-", join=join)


def fit(data, seed, k=None, **options):
    """Fit, by default with the annotation's number of domains, and return the labels."""
    use_rep = None if data.n_vars else "X_pca"
    sm.tl.domains(data, k or data.obs["label"].nunique(), use_rep=use_rep, rng=seed, **options)
    return data.obs["domain"].copy()


def mean_ari(data, seeds, k=None, truth="label", **options):
    return np.mean([ari(data.obs[truth], fit(data, seed, k, **options)) for seed in seeds]).round(3)


def kept(labels, other):
    """Whether each location has the same label in `other`, once the two sets of labels are matched."""
    table = pd.crosstab(labels, other)
    rows, columns = linear_sum_assignment(table, maximize=True)
    return (
        labels.astype(object).map(dict(zip(table.index[rows], table.columns[columns], strict=True))) == other
    )


def thinned(data, share, seed):
    """A copy in which each location keeps its `share` of the molecules."""
    data = data.copy()
    counts = sp.csr_matrix(data.X)
    chances = np.repeat(share, np.diff(counts.indptr))
    counts.data = np.random.default_rng(seed).binomial(counts.data.astype(int), chances).astype(np.float32)
    counts.eliminate_zeros()
    data.X = counts
    return data


def shuffled(data, seed):
    data = data.copy()
    data.obsm["spatial"] = np.random.default_rng(seed).permutation(data.obsm["spatial"])
    data.obs = data.obs.drop(columns="fov", errors="ignore")
    return data


def main(description, parts):
    parts = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    logging.getLogger("spatialmodel").setLevel("ERROR")
    for name in arguments.parts:
        print(f"== {name}", flush=True)
        parts[name](range(arguments.seeds))
