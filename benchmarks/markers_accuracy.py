"""Calibration and power of the marker tests. Run: python benchmarks/markers_accuracy.py [PART ...]"""

import logging
import sys
from functools import cache

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import SHARED, section
from scipy.spatial.distance import cdist

import spatialmodel as sm

SEEDS = range(3)
SIDE = 60
LAYERS = np.cumsum([0.08, 0.07, 0.27, 0.06, 0.19, 0.19])
KNOWN = {"MBP": "WM", "PCP4": "L5", "HPCAL1": "L2", "NEFM": "L4"}


@cache
def points(layout: str) -> np.ndarray:
    if layout == "cells":
        return np.random.default_rng(0).uniform(0, SIDE, (SIDE**2, 2))
    row, column = np.divmod(np.arange(SIDE**2), SIDE)
    return np.column_stack([column + row % 2 / 2, row * np.sqrt(3) / 2])


@cache
def field_root(layout: str, scale: float, kernel: str) -> np.ndarray:
    distance = cdist(points(layout), points(layout)) / scale
    covariance = np.exp(-(distance**2) / 2 if kernel == "gaussian" else -distance)
    covariance[covariance < 1e-12] = 0
    return np.linalg.cholesky(covariance + 1e-6 * np.eye(SIDE**2)).astype(np.float32)


def simulate(
    seed,
    n_genes,
    scale=0.0,
    *,
    n_fields=None,
    layout="spots",
    kernel="gaussian",
    sd=0.5,
    fold=1.0,
    share=0.1,
    mean=1.0,
):
    """Seven layers. The first `share` of the genes are `fold` higher in one layer each."""
    rng = np.random.default_rng(seed)
    xy = points(layout)
    depth = xy[:, 1] + 3 * np.sin(xy[:, 0] / 12)
    layer = np.searchsorted(np.quantile(depth, LAYERS), depth)
    field = rng.standard_normal((len(xy), n_fields or n_genes), np.float32)
    if scale:
        field = field_root(layout, scale, kernel) @ field
    marked = np.where(np.arange(n_genes) < share * n_genes, np.arange(n_genes) % 7, -1)
    rate = np.exp(sd * field[:, np.arange(n_genes) % field.shape[1]]) * np.where(
        layer[:, None] == marked, fold, 1
    )
    counts = rng.poisson(rate * rng.lognormal(0, 0.4, (len(xy), 1)) * mean * rng.lognormal(0, 1, n_genes))
    data = anndata.AnnData(sp.csr_matrix(counts, dtype=np.float32), obsm={"spatial": xy})
    data.obs["layer"] = layer.astype(str)
    data.var["layer"] = marked.astype(str)
    return data


def tests(data, groupby="layer", **options):
    sm.tl.markers(data, groupby, **options)
    return sm.get.markers(data).dropna(subset="pvalue")


def report(title, rows):
    frame = pd.DataFrame(rows)
    keys = [name for name in frame if not pd.api.types.is_float_dtype(frame[name])]
    print(f"\n{title}\n{frame.groupby(keys, sort=False).mean().round(4).to_string()}", flush=True)


def reference():
    rows = []
    for name in ("dlpfc_151673", "her2_H1"):
        given = pd.read_csv(SHARED / "reference" / f"glm_nb_{name}_input.csv.gz").rename(index=str)
        data = anndata.AnnData(given.iloc[:, 2:].astype(float), given.iloc[:, :2])
        expected = pd.read_csv(SHARED / "reference" / f"glm_nb_{name}.csv").query(
            "~warned and counts_inside > 0"
        )
        both = expected.merge(
            tests(data, "label", errors="independent", size_factors="size_factor"), on=["gene", "group"]
        )
        gap = (both["log2_fold_change"] * np.log(2) - both["beta"]).abs().max()
        ratio = (both["se_y"] * np.log(2) / both["se_x"] - 1).abs().max()
        rows.append(
            {"section": name, "tests": len(both), "coefficient x 1e6": gap * 1e6, "se x 1e6": ratio * 1e6}
        )
    report("Largest differences from glm.nb", rows)


def null():
    rows = []
    cases = [(layout, "gaussian", scale) for layout in ("spots", "cells") for scale in (0, 1.5, 3, 6)]
    for layout, kernel, scale in [*cases, ("spots", "exponential", 3), ("spots", "exponential", 6)]:
        for seed in SEEDS:
            data = simulate(seed, 400, scale, layout=layout, kernel=kernel)
            table = tests(data)
            naive = tests(data, errors="independent")
            shares = {
                "p < 0.05": (table["pvalue"] < 0.05).mean(),
                "p < 0.001": (table["pvalue"] < 0.001).mean(),
                "independent, p < 0.05": (naive["pvalue"] < 0.05).mean(),
            }
            rows.append({"layout": layout, "kernel": kernel, "scale": str(scale), **shares})
    report("Null genes, given labels", rows)


def power():
    rows = []
    for mean in (0.05, 0.2, 1):
        for seed in SEEDS:
            data = simulate(seed, 1400, fold=1.5, mean=mean)
            for errors in ("spatial", "independent"):
                table = tests(data, errors=errors)
                true = table[table["gene"].map(data.var["layer"]) == table["group"]]
                found = {
                    "p < 0.05": (true["pvalue"] < 0.05).mean(),
                    "padj < 0.05": (true["padj"] < 0.05).mean(),
                }
                rows.append({"median count": str(mean), "errors": errors, **found})
    report("Power for a 1.5-fold effect", rows)


def forced(cases=((0, 200, 200), (0, 2000, 2000), (3, 50, 50), (3, 200, 200), (3, 2000, 2000)), preset=None):
    options = {"default": {}, "as if given": {"labels": "given"}, "independent": {"errors": "independent"}}
    rows = []
    for scale, n_genes, n_fields in cases:
        for seed in SEEDS:
            data = simulate(seed, n_genes, scale, n_fields=n_fields)
            sm.tl.domains(data, 4, preset=preset, rng=seed)
            shares = {
                name: (tests(data, "domain", **each)["padj"] < 0.05).mean() for name, each in options.items()
            }
            rows.append({"scale": str(scale), "genes": n_genes, "fields": n_fields, **shares})
    report(f"Share with padj < 0.05 when four domains are forced on null genes (preset: {preset})", rows)


def forced_iimpact():
    forced([(0, 200, 200), (3, 200, 200)], "iimpact")


def small_panels():
    forced([(3, 10, 10), (3, 20, 20)])


def shared_fields():
    forced([(3, 200, 20)])


def planted():
    rows = []
    for scale, fold in (0, 1.5), (1.5, 3):
        for seed in SEEDS:
            data = simulate(seed, 350, scale, fold=fold, share=0.3)
            sm.tl.domains(data, 7, rng=seed)
            matching = pd.crosstab(data.obs["layer"], data.obs["domain"]).idxmax(axis=1)
            data.obs["depth"] = data.X[:, data.var["layer"].to_numpy() == "-1"].sum(axis=1).A1
            for labels in ("auto", "given"):
                table = tests(data, "domain", labels=labels, size_factors="depth")
                layer = table["gene"].map(data.var["layer"])
                true = table[layer.map(matching) == table["group"]]
                unmarked = table[layer == "-1"]
                shares = {
                    "found": (true["padj"] < 0.05).mean(),
                    "null, p < 0.05": (unmarked["pvalue"] < 0.05).mean(),
                }
                rows.append({"scale": str(scale), "fold": str(fold), "labels": labels, **shares})
    report("Markers of true layers, with fitted domains", rows)


def second_comparison():
    """Only three layers have markers, so the other four can be compared in vain."""
    rows = []
    for scale in 0, 3:
        for seed in range(10):
            data = simulate(seed, 200, scale, fold=3, share=3 / 200)
            data.obs["depth"] = data.X[:, 3:].sum(axis=1).A1
            for reference in "rest", None:
                table = tests(data, reference=reference, size_factors="depth")
                called = table[(table["padj"] < 0.05) & (table["statistic"] > 0)]
                false = called[called["gene"].map(data.var["layer"]) == "-1"]
                rows.append(
                    {"reference": str(reference), "layers with a false marker": false["group"].nunique() / 7}
                )
    report("The second comparison, on null genes", rows)


def cortex():
    data = section("dlpfc_151673")
    columns = ["log2_fold_change", "statistic", "padj"]
    print("\nAnnotated layers")
    print(tests(data, "label").set_index(["gene", "group"]).loc[list(KNOWN.items()), columns])
    for seed in SEEDS:
        sm.tl.domains(data, 7, rng=seed)
        matching = pd.crosstab(data.obs["label"], data.obs["domain"]).idxmax(axis=1)
        pairs = [(gene, matching[layer]) for gene, layer in KNOWN.items()]
        print(f"Fitted domains, seed {seed}")
        print(tests(data, "domain").set_index(["gene", "group"]).loc[pairs, columns])


if __name__ == "__main__":
    logging.getLogger("spatialmodel").setLevel(logging.ERROR)
    everything = reference, null, power, forced, forced_iimpact, small_panels, shared_fields, planted, cortex
    everything += (second_comparison,)
    parts = {part.__name__: part for part in everything}
    for name in sys.argv[1:] or parts:
        parts[name]()
