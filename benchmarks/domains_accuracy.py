"""The accuracy of the default domains: `python benchmarks/domains_accuracy.py [PART ...] [--seeds N]`."""

import argparse
from itertools import combinations

import anndata
import numpy as np
import pandas as pd
from common import SECTIONS, ari, section
from domains_simulation import rough_tissue
from scipy.optimize import linear_sum_assignment

import spatialmodel as sm

GROUPS = {
    "DLPFC": (0.58, ["dlpfc_151507", "dlpfc_151510", "dlpfc_151673", "dlpfc_151674"]),
    "mPFC": (0.83, ["starmap_mpfc_BZ5", "starmap_mpfc_BZ14"]),
    "visual cortex": (0.62, ["starmap_visual_cortex"]),
    "MERFISH": (0.52, [f"merfish_hypothalamus_{name}" for name in ("04", "14", "24")]),
    "osmFISH": (0.65, ["osmfish_cortex"]),
    "HER2": (0.40, ["her2_A1", "her2_B1", "her2_C1", "her2_H1"]),
    "breast": (0.64, ["iimpact_breast"]),
}
JOINT = {"DLPFC": (0.60, slice(2, 4)), "mPFC": (0.82, slice(2)), "MERFISH": (0.50, slice(3))}


def load(name):
    data = section(name)
    if name.startswith("her2"):
        sm.pp.composition(data, sm.read_nuclei(SECTIONS / f"{name}_nuclei.csv.gz"))
    if name == "iimpact_breast":
        data.obsm["composition"] = data.obsm["nuclei_counts"]
    return data


def labels(data, seed, k=None, **options):
    use_rep = None if data.n_vars else "X_pca"
    sm.tl.domains(data, k or data.obs["label"].nunique(), use_rep=use_rep, rng=seed, **options)
    return data.obs["domain"].copy()


def score(data, seeds, **options):
    """The mean ARI with the annotation, and between seeds."""
    found = [labels(data, seed, **options) for seed in seeds]
    agreement = [ari(*pair) for pair in combinations(found, 2)] or [np.nan]
    return np.mean([ari(data.obs["label"], one) for one in found]), np.mean(agreement)


def single(seeds):
    agreements = []
    for group, (target, names) in GROUPS.items():
        accuracy, agreement = np.array([score(load(name), seeds) for name in names]).T
        agreements += list(agreement)
        print(
            f"{group}: {accuracy.mean():.3f} (target {target})",
            accuracy.round(3),
            "seeds",
            agreement.round(2),
        )
    print(f"Agreement between seeds: {np.mean(agreements):.3f} (target 0.9)")


def nuclei(seeds):
    for group in ("HER2", "breast"):
        without, shuffled = [], []
        for data in map(load, GROUPS[group][1]):
            without.append(score(data, seeds, composition=None)[0])
            data.obsm["shuffled"] = np.random.default_rng(0).permutation(np.asarray(data.obsm["composition"]))
            shuffled.append(score(data, seeds, composition="shuffled")[0])
        print(f"{group}: without nuclei {np.mean(without):.3f}, shuffled {np.mean(shuffled):.3f}")


def joint(seeds):
    source, target = map(load, GROUPS["mPFC"][1])
    transferred = []
    for seed in seeds:
        sm.tl.transfer(target, sm.tl.domains(source, 4, rng=seed), rng=seed)
        transferred.append(ari(target.obs["label"], target.obs["domain"]))
    print(f"Transfer from BZ5 to BZ14: {np.mean(transferred):.3f} (target 0.75)")
    for group, (goal, chosen) in JOINT.items():
        data = anndata.concat(
            [load(name) for name in GROUPS[group][1][chosen]], label="slide", index_unique="-"
        )
        print(f"{group} in one fit: {score(data, seeds, section_key='slide')[0]:.3f} (target {goal})")


def confidence(seeds):
    rows = []
    for seed in seeds:
        for k, fold in ((3, 1.5), (5, 1.8)):
            data = rough_tissue(k, seed, fold=fold)
            found, truth = (
                labels(data, seed, k, composition="nuclei").cat.codes,
                data.obs["true_domain"].cat.codes,
            )
            meaning = linear_sum_assignment(pd.crosstab(found, truth), maximize=True)[1]
            zone, border = data.obs["domain_zone"].to_numpy(), data.obsm["shares"].max(axis=1) < 0.99
            intervals, true = sm.get.composition(data), data.uns["true_composition"][meaning].ravel()
            covered = ((intervals["lower"] <= true) & (true <= intervals["upper"])).mean()
            right = (meaning[found] == truth).to_numpy()
            rows.append(
                [right[~zone].mean(), right[zone].mean(), border[zone].mean(), border.mean(), covered]
            )
    names = ["confident calls right", "zone calls right", "zones on borders", "tissue on borders", "coverage"]
    print(pd.DataFrame(rows, columns=names).mean().round(3).to_string())


def count(seeds):
    makers = {
        "layers with modules": lambda k, seed: sm.datasets.tissue(n_domains=k, rng=seed, biology=seed),
        "correlated noise, mixed borders": rough_tissue,
    }
    for name, make in makers.items():
        for k in (1, 3, 5, 8):
            print(f"{name}, K = {k}:", [labels(make(k, seed), seed, "auto").nunique() for seed in seeds])


def real_count(seeds):
    for name in (name for _, names in GROUPS.values() for name in names):
        data = load(name)
        found, truth = labels(data, seeds[0], "auto"), data.obs["label"]
        print(f"{name}: {found.nunique()} for {truth.nunique()}, ARI {ari(truth, found):.2f}")


PARTS = {part.__name__: part for part in (single, nuclei, joint, confidence, count, real_count)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](range(arguments.seeds))
