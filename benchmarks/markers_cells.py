"""Tests within a cell type, and the status for the neighbours' transcripts, on segmented cells.

Run: python benchmarks/markers_cells.py [PART ...]
"""

import logging
import sys
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import section
from scipy.spatial import KDTree

import spatialmodel as sm
from spatialmodel.models.markers import spillover

#: The authors' names for the T cells and for the epithelium. The last section has only lymphocytes.
SECTIONS = {
    "xenium_breast_typed": (r"CD[48]\+_T", "DCIS|Invasive|Myoepi"),
    "cosmx_lung_typed": ("^T |Treg", "tumor|epithelial"),
    "merfish_lung": ("Lymphocyte", "Epithelial"),
}
T_CELLS = "kind", ["T"]
N_PLANTED = 10


@cache
def typed(name):
    """With each cell's `kind`, its `distance` from the epithelium, and sides at three distances."""
    data = section(name)
    is_t, is_epithelial = (
        data.obs["cell_type"].str.contains(own, na=False).to_numpy(bool) for own in SECTIONS[name]
    )
    data.obs["kind"] = np.select([is_t, is_epithelial], ["T", "epithelial"], "other")
    points = data.obsm["spatial"]
    distance = data.obs["distance"] = KDTree(points[is_epithelial]).query(points)[0]
    for percent in 5, 15, 40:
        is_near = distance <= np.percentile(distance[is_t], percent)
        data.obs[f"side_{percent}"] = np.where(is_near, "near", "far")
    sm.tl.domains(data, 5)
    return data


@contextmanager
def unguarded():
    with patch.object(spillover, "DEFAULTS", replace(spillover.DEFAULTS, most_passed_on=0)):
        yield


def both_ways(measure):
    """Without the status, and with it."""
    found = []
    for context in unguarded, nullcontext:
        with context():
            found.append(measure())
    return found


def raised(data, groupby, **options):
    sm.tl.markers(data, groupby, **options)
    return sm.get.markers(data).query("padj < 0.05 and log2_fold_change > 0")


def trending(data):
    sm.tl.trends(data, "distance", within=T_CELLS)
    return sm.get.trends(data).query("padj < 0.05")


def rates(data, kind):
    totals = np.ravel(data[data.obs["kind"] == kind].X.sum(axis=0))
    return pd.Series(totals / totals.sum(), data.var_names)


def keratins():
    """An epithelial gene has five times the share in the epithelium that it has in T cells."""
    rows = []
    for name in SECTIONS:
        data = typed(name)
        epithelial = data.var_names[rates(data, "epithelial") > 5 * rates(data, "T")]
        data.obs["t_side"] = data.obs["side_15"].where(data.obs["kind"] == "T")
        questions = {
            **{
                f"nearest {percent}%": lambda own, side=f"side_{percent}": raised(own, side, within=T_CELLS)
                for percent in (5, 15, 40)
            },
            "labels on T cells only": lambda own: raised(own, "t_side"),
            "fitted domains": lambda own: raised(own, "domain", within=T_CELLS),
            "against other cells": lambda own: raised(own, "kind", groups=["T"], reference="other"),
            "the same by median ratio": lambda own: raised(
                own, "kind", groups=["T"], reference="other", size_factors="median_ratio"
            ),
            "trend": trending,
        }
        for question, ask in questions.items():
            row = {"section": name, "question": question}
            for way, table in zip(("before", "after"), both_ways(lambda: ask(data)), strict=True):  # noqa: B023
                genes = table["gene"].drop_duplicates()
                row[f"keratins {way}"] = genes.str.startswith("KRT").sum()
                row[f"epithelial {way}"] = genes.isin(epithelial).sum()
                row[f"all {way}"] = len(genes)
            rows.append(row)
    print(pd.DataFrame(rows).to_string(index=False), flush=True)


def planted():
    """Threefold changes in genes that T cells have, near the epithelium: in T cells, or in all cells."""
    rows = []
    for name in SECTIONS:
        for change in "up in T cells", "down in T cells", "up in all cells":
            for seed in range(3):
                data = typed(name).copy()
                rng = np.random.default_rng(seed)
                genes = rng.choice(rates(data, "T").nlargest(60).index, N_PLANTED, replace=False)
                is_changed = (data.obs["side_40"] == "near") & ((data.obs["kind"] == "T") | ("all" in change))
                counts = data.X.toarray().astype(int)
                block = np.ix_(is_changed, data.var_names.get_indexer(genes))
                own = counts[block]
                counts[block] = own + rng.poisson(2 * own) if "up" in change else rng.binomial(own, 1 / 3)
                data.X = sp.csr_matrix(counts)

                def found(data=data, genes=genes):
                    sm.tl.markers(data, "side_40", within=T_CELLS, groups=["near"])
                    tables = sm.get.markers(data).query("padj < 0.05"), trending(data)
                    return [np.isin(genes, table["gene"]).mean() for table in tables]

                rows.append([name, change, *np.transpose(both_ways(found)).ravel()])
    columns = ["section", "change", "markers before", "markers after", "trends before", "trends after"]
    print(pd.DataFrame(rows, columns=columns).groupby(columns[:2]).mean().round(2).to_string(), flush=True)


def ordinary():
    """How many markers of whole domains and types the status takes."""
    tests = [(name, typed(name), column) for name in SECTIONS for column in ("domain", "cell_type")]
    tests += [
        (name, section(name), "label") for name in ("xenium_idc", "merfish_hypothalamus_04", "osmfish_cortex")
    ]
    for name, data, column in tests:
        print(name, column, both_ways(lambda: len(raised(data, column))), flush=True)  # noqa: B023


if __name__ == "__main__":
    logging.getLogger("spatialmodel").setLevel(logging.ERROR)
    parts = {part.__name__: part for part in (keratins, planted, ordinary)}
    for name in sys.argv[1:] or parts:
        parts[name]()
