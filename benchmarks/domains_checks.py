"""Checks that need no annotation: `python benchmarks/domains_checks.py [PART ...] [--seeds N]`."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import ari, section
from domains_common import STUDIES, fit, kept, load, main, shuffled, thinned
from domains_simulation import gradient, lines, rare, rough_tissue
from sklearn.metrics import adjusted_mutual_info_score, roc_auc_score

import spatialmodel as sm

#: The last section of each study that has counts, and a section of each study without an annotation.
ANNOTATED = [names[-1] for study, names in STUDIES.items() if study != "breast"]
OTHERS = {"hcc1": 6, "st_breast_layer2": 4, "xenium_breast": 8, "slideseq_cerebellum": 5}


def sections():
    for name in ANNOTATED:
        data = section(name)
        yield name, data, data.obs["label"].nunique()
    for name, k in OTHERS.items():
        yield name, section(name), k


def halves(seeds):
    """Whether a label fitted to half of the genes survives a fit to the other half."""
    rows = []
    for name, data, k in sections():
        for seed in seeds:
            chosen = np.random.default_rng(seed).permutation(data.n_vars) % 2 == 0
            parts = [data[:, genes].copy() for genes in (chosen, ~chosen)]
            labels = [fit(part, seed, k) for part in parts]
            both = labels[0].notna() & labels[1].notna()
            for side, part in enumerate(parts):
                survives = kept(labels[side][both], labels[1 - side][both])
                confidence = part.obs["domain_confidence"][both]
                sure = confidence >= 0.9
                rows.append((name, survives[sure].mean(), sure.mean(), roc_auc_score(survives, confidence)))
    table = pd.DataFrame(rows, columns=["section", "kept", "confident", "AUROC"]).groupby("section").mean()
    print(table.round(2).to_string(), table.mean().round(3).to_dict(), sep="\n")


def shuffles(seeds):
    rows = []
    for name, data, k in sections():
        for seed in seeds:
            noise = shuffled(data, seed)
            chosen = fit(noise, seed, "auto", inference="icm").nunique()
            fit(noise, seed, k)
            rows.append((name, chosen, (noise.obs["domain_confidence"] >= 0.9).mean()))
    table = pd.DataFrame(rows, columns=["section", "K", "confident"]).groupby("section").mean()
    print(table.round(2).to_string(), table.mean().round(3).to_dict(), sep="\n")


def depth(seeds):
    """Thin the half that is least related to the labels, and give real depths a single profile."""
    for name in ("dlpfc_151673", "her2_H1", "st_mob_rep12", "merfish_hypothalamus_04", "xenium_idc"):
        data = section(name)
        angles = np.linspace(0, np.pi, 12, endpoint=False)
        along = data.obsm["spatial"] @ np.array([np.cos(angles), np.sin(angles)])
        truth = pd.factorize(data.obs["label"])[0]
        half = min(
            (along > np.median(along, axis=0)).T, key=lambda side: adjusted_mutual_info_score(truth, side)
        )
        rises = []
        chosen = []
        for seed in seeds:
            before, after = (
                adjusted_mutual_info_score(half, fit(own, seed).cat.codes)
                for own in (data, thinned(data, np.where(half, 0.3, 1), seed))
            )
            rises.append(after - before)
            flat = data.copy()
            expected = np.outer(data.X.sum(axis=1), data.X.sum(axis=0)) / data.X.sum()
            flat.X = sp.csr_matrix(np.random.default_rng(seed).poisson(expected), dtype=np.float32)
            chosen.append(fit(flat, seed, "auto").nunique())
        print(
            f"{name}: AMI with the dry half rises by {np.mean(rises):.3f}; one profile gives K = {chosen}",
            flush=True,
        )


def best_f1(data):
    """The F1 of the domain that best matches the last true one."""
    truth = data.obs["true_domain"].cat.codes == data.obs["true_domain"].cat.codes.max()
    table = pd.crosstab(data.obs["domain"], truth)
    return (2 * table[True] / (table.sum(axis=1) + truth.sum())).max()


def counts(seeds):
    """`"auto"` on simulated truth."""

    def dry(seed):
        data = sm.datasets.tissue(2_500, n_domains=1, n_modules=0, rng=seed)
        return thinned(data, np.where(data.obsm["spatial"][:, 0] < 1_500, 0.3, 1), seed)

    def many(k):
        return lambda seed: sm.datasets.tissue(
            150 * k, 20 * k, n_domains=k, n_modules=0, pattern="patches", fold_change=4, rng=seed
        )

    makers = {"dry patch": dry, "gradient": gradient, "0.5% of the cells": rare, "lines": lines}
    makers |= {f"{k} clear domains": many(k) for k in (20, 30, 60)}
    for k in (1, 3, 5, 8):
        makers[f"{k} layers with modules"] = lambda seed, k=k: sm.datasets.tissue(
            n_domains=k, rng=seed, biology=seed
        )
        makers[f"{k} rough domains"] = lambda seed, k=k: rough_tissue(k, seed)
    for name, make in makers.items():
        rows = []
        statuses = set()
        for seed in seeds:
            data = make(seed)
            labels = fit(data, seed, "auto")
            rows.append((labels.nunique(), ari(data.obs["true_domain"], labels), best_f1(data)))
            statuses |= set(sm.get.domains(data)["status"])
        chosen, scores, f1 = np.transpose(rows)
        print(
            f"{name}: K = {chosen.astype(int)}, ARI {scores.mean():.2f}, F1 {f1.mean():.2f}, {statuses}",
            flush=True,
        )


def zones(seeds):
    """Simulated tissue with correlated noise and mixed borders."""
    rows = []
    for seed in seeds:
        for k, fold in ((3, 1.5), (5, 1.8)):
            data = rough_tissue(k, seed, fold=fold)
            right = kept(fit(data, seed, k, composition="nuclei"), data.obs["true_domain"])
            zone = data.obs["domain_zone"]
            border = data.obsm["shares"].max(axis=1) < 0.99
            sure = data.obs["domain_confidence"] >= 0.9
            rows.append([right[sure].mean(), right[zone].mean(), border[zone].mean(), border.mean()])
    names = ["confident calls right", "zone calls right", "zones on borders", "tissue on borders"]
    print(pd.DataFrame(rows, columns=names).mean().round(3).to_string())


def molecules(seeds):
    """The share of the reproducible variation that domains fitted to 80% of the molecules explain."""

    def residuals(counts):
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        return (counts - expected) / np.sqrt(expected + 1e-12)

    for name in ("st_liver_CN65_D1", "st_mob_rep11", "her2_H1", "her2_C1", "dlpfc_151673"):
        data = load(name)
        part = thinned(data, np.full(data.n_obs, 0.8), seeds[0])
        first = pd.DataFrame(residuals(part.X.toarray()), data.obs_names)
        second = residuals((data.X - part.X).toarray())
        means = first.groupby(fit(part, seeds[0]), observed=True).transform("mean")
        print(f"{name}: {np.nansum(means * second) / np.sum(first.to_numpy() * second):.2f}")


if __name__ == "__main__":
    main(__doc__, [halves, shuffles, depth, counts, zones, molecules])
