"""The accuracy figures of the gene modules: python benchmarks/modules_accuracy.py [--seeds N] [PART ...]."""

import argparse
import logging

import numpy as np
import pandas as pd
from common import section
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import roc_auc_score

import spatialmodel as sm

PROGRAMMES = {
    "st_pdac_a": ["CTRB1 CTRB2 PRSS2", "MUC5B DMBT1 CRP", "COL1A1 COL1A2 COL3A1", "KRT17 TM4SF1", "INS PPY"],
    "dlpfc_151673": ["PLP1 MBP", "GAD1 GAD2", "HBB HBA2", "IGKC IGHG3"],
    "st_breast_layer2": ["SPINT2", "COL1A1", "IGLL5 JCHAIN", "CD74"],
    "slideseq_cerebellum": ["Pcp2 Car8", "Plp1 Mbp", "Ttr Enpp2"],
}
PUBLISHED = ["SPINT2 FXYD3", "COL1A1 COL1A2 COL3A1", "FN1 POSTN", "IGLL5 JCHAIN"]


def show(label: str, rows: list[dict]) -> None:
    means = pd.DataFrame(rows).astype(float).mean()
    print(f"{label:<36}", "  ".join(f"{name} {value:.3g}" for name, value in means.items()), flush=True)


def recovery(data, seed: int) -> dict:
    n_found = sm.tl.modules(data, rng=seed).estimates.sizes["module"]
    scores = sm.datasets.score_modules(data).drop(columns=["module", "correlation"])
    return {"kept": n_found, "exact": n_found == len(scores), **scores.mean()}


def ranks(data, programmes: list[str], *, by_end: bool) -> np.ndarray:
    """Programmes × modules: the rank of the programme's last gene, by absolute loading or at either end."""
    loading = data.varm["modules_loading"].fillna(0)
    tables = [loading, -loading] if by_end else [loading.abs()]
    ranked = [table.rank(ascending=False) for table in tables]
    return np.array(
        [np.min([table.loc[genes.split()].max() for table in ranked], axis=0) for genes in programmes]
    )


def planted(seeds: range) -> None:
    for n_locations, fold in [(3_600, 2), (20_000, 2), (256, 3)]:
        sections = (sm.datasets.planted_modules(n_locations, fold_change=fold, rng=seed) for seed in seeds)
        show(f"planted, {n_locations:,}, {fold}-fold", [recovery(data, 0) for data in sections])


def simulations(seeds: range) -> None:
    for scenario in range(1, 8):
        show(
            f"scenario {scenario}", [recovery(sm.datasets.module_scenario(scenario, rng=s), s) for s in seeds]
        )
    show("one layer", [recovery(sm.datasets.layered_modules(1 + 3 * s % 7, rng=s), s) for s in seeds])
    show("seven layers", [recovery(sm.datasets.layered_modules(rng=s), s) for s in seeds])
    rows = []
    for seed in seeds:
        data = sm.datasets.spatial_genes(rng=seed)
        score = sm.get.spatial_genes(sm.tl.modules(data)).set_index("gene")["score"]
        truth = data.varm["true_modules"].any(axis=1)
        rows.append({"auroc": roc_auc_score(truth, score.reindex(data.var_names, fill_value=0))})
    show("spatially variable genes", rows)


def nulls(seeds: range) -> None:
    def empty(data) -> dict:
        return {"no module": sm.tl.modules(data).estimates.sizes["module"] == 0}

    for n_locations in (256, 3_600):
        sections = (sm.datasets.planted_modules(n_locations, n_modules=0, rng=seed) for seed in seeds)
        show(f"noise, {n_locations:,}", [empty(data) for data in sections])
    for name in ("st_breast_layer2", "st_mob_rep12", "dlpfc_151673"):
        data, rows = section(name), []
        for seed in seeds:
            data.obsm["spatial"] = np.random.default_rng(seed).permutation(data.obsm["spatial"])
            rows.append(empty(data))
        show(f"shuffled {name}", rows)


def length_scales(seeds: range) -> None:
    for truth in (1.5, 4, 12):
        sections = (sm.datasets.planted_modules(length_scale=truth, rng=seed) for seed in seeds)
        found = np.concatenate([sm.tl.modules(data).estimates["length_scale_pitches"] for data in sections])
        show(f"length scale {truth}", [{"mean": x, "within 30%": abs(x / truth - 1) <= 0.3} for x in found])


def best_auroc(data) -> float:
    table = sm.get.module_domains(data, "label")
    return np.maximum(table["auroc"], 1 - table["auroc"]).groupby(table["domain"]).max().mean()


def sections(seeds: range) -> None:
    for name in ("st_mob_rep11", "st_mob_rep12", *PROGRAMMES):
        data, rows = section(name), []
        for seed in seeds:
            sm.tl.modules(data, rng=seed)
            row = (
                {"auroc": best_auroc(data)} if "label" in data.obs and data.obs["label"].notna().any() else {}
            )
            if name in PROGRAMMES:
                rank = ranks(data, PROGRAMMES[name], by_end=True)
                # Each programme gets a module of its own.
                rank = rank[linear_sum_assignment(np.minimum(rank, 16) + 100 * (rank > 15))]
                row |= dict(zip(PROGRAMMES[name], rank <= 15, strict=True))
            status = sm.get.modules(data)["status"]
            row |= {"modules": len(status), "technical": status.str.startswith("technical").sum()}
            rows.append(row)
        show(name, rows)


def ten(seeds: range) -> None:
    for name in ("st_mob_rep11", "st_mob_rep12"):
        data, rows = section(name), []
        for seed in seeds:
            sm.tl.modules(data, 10, rng=seed)
            rows.append({"auroc": best_auroc(data)})
        show(f"{name}, ten modules", rows)


def preset(seeds: range) -> None:
    data, rows = section("st_breast_layer2"), []
    for seed in seeds:
        sm.tl.modules(data, preset="stmodule", rng=seed)
        rows.append(dict(zip(PUBLISHED, ranks(data, PUBLISHED, by_end=False).min(axis=1) <= 15, strict=True)))
    show("preset, st_breast_layer2", rows)


def transfer(seeds: range) -> None:
    source, target, rows = section("st_breast_layer2"), section("st_breast_layer1"), []
    collagens = target[:, ["COL1A1", "COL1A2", "COL3A1"]].X.sum(axis=1) / target.X.sum(axis=1)
    share = pd.Series(np.ravel(collagens), target.obs_names)
    for seed in seeds:
        fit = sm.tl.modules(source, rng=seed)
        sm.tl.transfer(source, fit, key_added="again")
        sm.tl.transfer(target, fit)
        fibroblast = source.varm["modules_loading"].loc["COL1A1"].idxmax()
        same = source.obsm["modules"].corrwith(source.obsm["again"]).min()
        rows.append(
            {"same section, least r": same, "collagens, r": target.obsm["modules"][fibroblast].corr(share)}
        )
    show("transfer", rows)


def solvers(seeds: range) -> None:
    rows = []
    for seed in seeds:
        data = sm.datasets.planted_modules(400, length_scale=3, rng=seed)
        dense, grid = (
            sm.fit(data, sm.models.SpatialFactorization(solver=name)).estimates for name in ("dense", "grid")
        )
        n = dense.sizes["module"]
        correlation = np.abs(np.corrcoef(dense["value"].T, grid["value"].T)[:n, n:])
        rows.append(
            {
                "least r": correlation.max(axis=1).min(),
                "ELBO never falls": (np.diff(dense["elbo"]) >= 0).all(),
            }
        )
    show("grid beside dense", rows)


if __name__ == "__main__":
    known = (planted, simulations, nulls, length_scales, sections, ten, preset, transfer, solvers)
    parts = {part.__name__: part for part in known}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    logging.getLogger("spatialmodel").setLevel(logging.ERROR)
    for name in arguments.parts or parts:
        parts[name](range(arguments.seeds))
