"""Markers on real sections, by checks that need no labels.

Run: python benchmarks/markers_tissue.py [PART ...]
"""

import logging
import sys
from functools import cache

import anndata
import numpy as np
import pandas as pd
from common import section
from markers_accuracy import report, tests

import spatialmodel as sm
from spatialmodel.data.tissue import PART_KEY

ARRAYS = [
    *(f"her2_{name}" for name in ("A1", "B1", "C1", "E1", "F1", "H1", "B4", "C2")),
    *(
        "st_mob_rep11",
        "st_mob_rep12",
        "st_pdac_a",
        "st_breast_layer1",
        "st_breast_layer2",
        "st_liver_CN65_D1",
    ),
]
STUDIES = {
    "bulb": ["st_mob_rep11", "st_mob_rep12"],
    "mPFC": ["starmap_mpfc_BZ5", "starmap_mpfc_BZ14"],
    "BaristaSeq": ["baristaseq_1", "baristaseq_2"],
    "hypothalamus": ["merfish_hypothalamus_04", "merfish_hypothalamus_14"],
    "DLPFC": ["dlpfc_151673", "dlpfc_151674"],
}


def n_domains(data):
    """As many as the annotation has, or five."""
    return (data.obs["label"].nunique() if "label" in data.obs else 0) or 5


@cache
def fitted_tests(name):
    data = section(name)
    sm.tl.domains(data, n_domains(data))
    sm.tl.markers(data)
    return sm.get.markers(data)


def raised(table, alpha=0.05):
    return table[(table["padj"] < alpha) & (table["log2_fold_change"] > 0)]


def silent():
    rows = []
    for name in [*ARRAYS, "hcc1"]:
        table = fitted_tests(name)
        found = raised(table)
        excluded = (table["lower"] > 0) | (table["upper"] < 0)
        rows.append(
            {
                "section": name,
                "domains": table["group"].nunique(),
                "without a marker": table["group"].nunique() - found["group"].nunique(),
                "none against the rest": table["group"].nunique()
                - found.query("reference == 'rest'")["group"].nunique(),
                "markers": len(found),
                "ERBB2": int((found["gene"] == "ERBB2").any()),
                "p and interval disagree": int(((table["pvalue"] < 0.05) != excluded).sum()),
            }
        )
    rows = pd.DataFrame(rows).set_index("section")
    print(f"\nFitted domains\n{rows.to_string()}\n\nIn all\n{rows.sum().to_string()}", flush=True)


def replicated():
    """A gene replicates if the other section has it over twofold, at padj < 0.01 by independent errors."""
    rows = []
    for study, names in STUDIES.items():
        for name, other in names, names[::-1]:
            elsewhere = raised(tests(section(other), "label", errors="independent"), 0.01)
            genes = set(elsewhere.query("log2_fold_change > 1")["gene"])
            annotated = len(genes & set(raised(tests(section(name), "label"))["gene"]))
            fitted = len(genes & set(raised(fitted_tests(name))["gene"]))
            shares = {"annotated": float(annotated), "fitted": float(fitted), "ratio": fitted / annotated}
            rows.append({"study": study, **shares})
    report("Markers that replicate in another section", rows)


def shuffled():
    rows = []
    for name, seeds in ("osmfish_cortex", 5), ("starmap_mpfc_BZ5", 2), ("her2_H1", 1), ("st_mob_rep12", 1):
        for seed in range(seeds):
            data = section(name)
            data.obsm["spatial"] = np.random.default_rng(seed).permutation(data.obsm["spatial"])
            sm.tl.domains(data, n_domains(data), rng=seed)
            found = {
                labels: float((tests(data, "domain", labels=labels)["padj"] < 0.05).sum())
                for labels in ("auto", "given")
            }
            rows.append({"section": name, **found})
    report("False markers a run, with shuffled coordinates", rows)


def cut():
    """Keep two markers of the white matter, and six genes that the whole table does not tell from it."""
    data = section("dlpfc_151673")
    data.obs = data.obs[["label"]]
    whole = tests(data.copy(), "label", groups=["WM"])
    flat = whole.query("share_inside > 0.2 and abs(log2_fold_change) < 0.15")["gene"]
    rows = []
    for seed in range(10):
        nulls = flat.sample(6, random_state=seed).tolist()
        for depth in "plain totals", "median gene", "recorded total":
            few = data[:, ["MBP", "PLP1", *nulls]].copy()
            options = {}
            if depth == "plain totals":
                few.obs["plain"] = few.X.sum(axis=1).A1
                options["size_factors"] = "plain"
            if depth == "recorded total":
                few.obs["total_counts"] = data.X.sum(axis=1).A1
            table = tests(few, "label", groups=["WM"], **options).set_index("gene")
            rows.append({"depth": depth, "null genes called": (table.loc[nulls, "padj"] < 0.05).mean()})
    report("A table cut to eight genes", rows)


def in_parts():
    """Sections tested one by one and combined, against one table of them all."""
    cohorts = {
        "hypothalamus": ([f"merfish_hypothalamus_{name}" for name in ("04", "14", "24")], "MPA"),
        "HER2": ([f"her2_{patient}1" for patient in "ABCEFH"], "invasive cancer"),
    }
    options = {"section_key": "section", "size_factors": "depth"}
    for cohort, (names, region) in cohorts.items():
        data = anndata.concat({name: section(name) for name in names}, label="section", index_unique="-")
        data.obsm = {"spatial": data.obsm["spatial"]}
        data.obs["depth"] = np.ravel(data.X.sum(axis=1))
        data = data[:, :: 1 + data.n_vars // 3_000].copy()
        sm.tl.distance(data, region, "label", section_key="section")
        parts = [data[data.obs["section"] == name].copy() for name in names]
        for name, part in zip(names, parts, strict=True):
            part.uns[PART_KEY] = name
        markers = sm.tl.markers(data, "label", reference="rest", **options)
        trends = sm.tl.trends(data, "distance", **options)
        marked = (sm.tl.markers(part, "label", **options) for part in parts)
        bordered = (sm.tl.transfer(part, trends) for part in parts if part.obs["distance"].notna().any())
        for fit, fits, error in (markers, marked, "se"), (trends, bordered, "curve_se"):
            whole = fit.estimates
            combined = fit.model.combine(fits, fit)
            ratios = (combined[error] / whole[error]).quantile([0.05, 0.5, 0.95]).to_numpy()
            calls = [int((own["padj"] < 0.05).sum()) for own in (whole, combined)]
            other = int((combined["status"] != whole["status"]).sum())
            print(cohort, fit.settings["kind"], ratios.round(2), "calls", calls, "other statuses", other)


if __name__ == "__main__":
    logging.getLogger("spatialmodel").setLevel(logging.ERROR)
    parts = {part.__name__: part for part in (silent, replicated, shuffled, cut, in_parts)}
    for name in sys.argv[1:] or parts:
        parts[name]()
