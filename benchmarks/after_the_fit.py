"""Axes, signatures and composition intervals on real sections.

python benchmarks/after_the_fit.py [axes] [signatures] [intervals]
"""

import logging
import sys

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import section
from scipy.stats import spearmanr

import spatialmodel as sm

SEEDS = range(3)
# Layers are in the order of their names, but for these.
LAYERS = {
    "st_mob": ["GCL", "MCL", "OPL", "GL", "ONL"],
    "starmap_visual": ["L1", "L2/3", "L4", "L5", "L6", "cc", "HPC"],
    "osmfish": [
        "Pia Layer 1",
        "Layer 2-3 lateral",
        "Layer 2-3 medial",
        "Layer 3-4",
        "Layer 4",
        "Layer 5",
        "Layer 6",
        "White matter",
    ],
}
GRADED = [
    *("dlpfc_151673", "dlpfc_151674", "dlpfc_151510", "dlpfc_151507", "baristaseq_1", "baristaseq_2"),
    *("st_liver_CN65_D1", "st_liver_CN65_D2", "st_liver_CN73_C1"),
    *("starmap_mpfc_BZ5", "starmap_mpfc_BZ14", "starmap_visual_cortex", "st_mob_rep11", "st_mob_rep12"),
    "osmfish_cortex",
]
NEIGHBOURS = [
    ("merfish_hypothalamus_04", "merfish_hypothalamus_14"),
    ("merfish_hypothalamus_14", "merfish_hypothalamus_24"),
    ("starmap_mpfc_BZ5", "starmap_mpfc_BZ14"),
]


def show(title, rows, by):
    print(f"\n{title}\n{pd.DataFrame(rows).groupby(by, sort=False).mean().round(3).to_string()}")


def depths(data):
    return np.asarray(data.X.sum(axis=1)).ravel()


def mean_log(data, genes):
    totals = depths(data)
    return np.log1p(data[:, genes].X.toarray() * (np.median(totals) / totals.clip(1))[:, None]).mean(axis=1)


def true_order(name, data):
    if "liver" in name:
        return mean_log(data, ["Glul", "Cyp2e1", "Oat"]) - mean_log(data, ["Sds", "Cyp2f2", "Hal"])
    labels = data.obs["label"].astype(object)
    layers = next((own for study, own in LAYERS.items() if study in name), sorted(labels.dropna().unique()))
    return labels.map({layer: k for k, layer in enumerate(layers)}).to_numpy(float)


def correlation(first, second):
    return spearmanr(first, second, nan_policy="omit").statistic


def axes():
    rows = []
    for name in GRADED:
        data = section(name)
        truth = true_order(name, data)
        for seed in SEEDS:
            attrs = sm.tl.axis(data, rng=seed).estimates.attrs
            rho = abs(correlation(truth, data.obs["axis"]))
            rows.append({"section": name, "Spearman": rho, **attrs, "status": attrs["status"] == "ok"})
    show("The axis against the layers' order, or zonation", rows, "section")
    print("lowest:", pd.DataFrame(rows).groupby("section", sort=False)["Spearman"].min().round(2).tolist())


def thinned(data, kept, rng):
    """Keep each molecule with its location's probability."""
    copy = data.copy()
    copy.X = sp.csr_matrix(data.X, copy=True)
    copy.X.data = rng.binomial(copy.X.data.astype(int), np.repeat(kept, np.diff(copy.X.indptr))).astype(float)
    return copy


def signatures():
    """Random sets of 30 genes; the mean of logs is the usual score."""
    rows = []
    for name in ["dlpfc_151673", "her2_H1", "st_liver_CN65_D1", "xenium_idc", "slideseq_cerebellum"]:
        data = section(name)
        rng = np.random.default_rng(0)
        often = data.var_names[np.asarray((data.X > 0).mean(axis=0)).ravel() > 0.005]
        sets = {str(k): list(rng.choice(often, 30, replace=False)) for k in range(20)}
        x = data.obsm["spatial"][:, 0]
        dry = x < np.median(x)
        dried = thinned(data, np.where(dry, 0.3, 1), rng)
        first = thinned(data, np.full(len(data), 0.5), rng)
        second = data.copy()
        second.X = data.X - first.X
        for table in data, dried, first, second:
            sm.tl.signature(table, sets)
        apart = (first.obsm["signature"] - second.obsm["signature"]).abs()
        reach = 1.96 * np.hypot(first.obsm["signature_sd"], second.obsm["signature_sd"])
        for key, genes in sets.items():
            row = {"section": name, "halves agree": (apart <= reach)[key][apart[key].notna()].mean()}
            scores = {
                "ours": [table.obsm["signature"][key].to_numpy() for table in (data, dried)],
                "mean of logs": [mean_log(table, genes) for table in (data, dried)],
            }
            for method, (before, after) in scores.items():
                row[f"{method}: depth"] = correlation(before, depths(data))
                gaps = [np.nanmean(score[dry]) / np.nanmean(score[~dry]) for score in (before, after)]
                row[f"{method}: dry half"] = gaps[1] / gaps[0]
            rows.append(row)
    show("Signatures: Spearman with depth; level of a half thinned to 30%, over its own", rows, "section")


def agreement(first, second):
    """The share of types over 1% in a domain whose intervals overlap, and whose difference is within them."""
    first, second = (table.set_index(["domain", "cell_type"]) for table in (first, second))
    first, second = first.align(second, join="inner")
    common = first["mean"] + second["mean"] > 0.02
    high = first.where(first["mean"] > second["mean"], second, axis=0)[common]
    low = second.where(first["mean"] > second["mean"], first, axis=0)[common]
    reach = np.hypot(high["mean"] - high["lower"], low["upper"] - low["mean"])
    return {
        "overlap": (high["lower"] <= low["upper"]).mean(),
        "difference within 95%": (high["mean"] - low["mean"] <= reach).mean(),
        "width": (first["upper"] - first["lower"])[common].mean(),
    }


def intervals():
    rows = []
    for names in NEIGHBOURS:
        pair = [section(name) for name in names]
        tables = [sm.get.composition(data, key="label", cell_types="cell_type") for data in pair]
        rows.append({"sections": names[1], "labels": "annotated", **agreement(*tables)})
        joined = anndata.concat(pair, label="library_id", index_unique="-")
        for seed in SEEDS:
            sm.tl.domains(joined, pair[0].obs["label"].nunique(), composition=None, rng=seed)
            parts = [joined[joined.obs["library_id"] == name] for name in "01"]
            tables = [sm.get.composition(part, cell_types="cell_type") for part in parts]
            rows.append({"sections": names[1], "labels": "fitted", **agreement(*tables)})
    show("Composition intervals of a section and the one before it", rows, ["sections", "labels"])


if __name__ == "__main__":
    logging.getLogger("spatialmodel").setLevel(logging.ERROR)
    checks = {check.__name__: check for check in (axes, signatures, intervals)}
    for name in sys.argv[1:] or checks:
        checks[name]()
