"""The domains against annotations: `python benchmarks/domains_accuracy.py [PART ...] [--seeds N]`."""

from itertools import combinations

import numpy as np
import pandas as pd
from common import ari, section
from domains_common import STUDIES, fit, joined, load, main, mean_ari
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_mutual_info_score

import spatialmodel as sm
from spatialmodel.spatial.layout import Layout
from spatialmodel.spatial.pooling import pool


def zonation(data):
    """The share of the lobules' zonation that the domains explain."""
    totals = np.asarray(data.X.sum(axis=1))
    genes = ["Glul", "Cyp2e1", "Oat", "Sds", "Cyp2f2", "Hal"]
    logs = np.log1p(data[:, genes].X.toarray() / totals * np.median(totals))
    score = pd.Series(logs @ [1, 1, 1, -1, -1, -1], data.obs_names)
    return score.groupby(data.obs["domain"], observed=True).transform("mean").var() / score.var()


def single(seeds):
    means = []
    for study, names in STUDIES.items():
        rows = []
        between = []
        for name in names:
            data = load(name)
            found = []
            for seed in seeds:
                found.append(fit(data, seed))
                rows.append({"section": name, "ARI": ari(data.obs["label"], found[-1])})
                if study == "liver":
                    rows[-1]["zonation"] = zonation(data)
                if "fov" in data.obs:
                    rows[-1]["AMI with fov"] = adjusted_mutual_info_score(
                        data.obs["fov"], found[-1].cat.codes
                    )
            between += [ari(*pair) for pair in combinations(found, 2)]
        table = pd.DataFrame(rows).set_index("section")
        means.append(table["ARI"].mean())
        each = table["ARI"].groupby("section", sort=False).mean().round(2).tolist()
        print(
            f"{study}: {table.mean().round(3).to_dict()}, each {each}, lowest {table['ARI'].min():.2f}, "
            f"between seeds {np.mean(between or [np.nan]):.2f}",
            flush=True,
        )
    print(f"Mean of the studies: {np.mean(means):.3f}")


def auto(seeds):
    means = []
    for study, names in STUDIES.items():
        scores = []
        chosen = []
        for data in map(load, names):
            found = [fit(data, seed, "auto") for seed in seeds]
            scores += [ari(data.obs["label"], labels) for labels in found]
            chosen.append(f"{[labels.nunique() for labels in found]} for {data.obs['label'].nunique()}")
        means.append(np.mean(scores))
        print(f"{study}: ARI {means[-1]:.3f}; {', '.join(chosen)}", flush=True)
    print(f"Mean of the studies: {np.mean(means):.3f}")


def as_components(data):
    """The usual recipe: 50 principal components of the 2,000 most variable log-normalised genes."""
    if not data.n_vars:
        return data
    data = data[np.ravel(data.X.sum(axis=1)) > 0]
    totals = np.ravel(data.X.sum(axis=1))
    logs = np.log1p(data.X.toarray() * (np.median(totals) / totals)[:, None].astype(np.float32))
    logs = logs[:, np.argsort(-logs.var(axis=0))[:2_000]]
    data = data[:, []].copy()
    data.obsm["X_pca"] = PCA(min(50, logs.shape[1] - 1), random_state=0).fit_transform(logs)
    return data


def components(seeds):
    """`use_rep`, beside k-means on the first 15 components after one and four steps of pooling."""
    rows = []
    for study, names in STUDIES.items():
        for data in (as_components(load(name)) for name in names):
            rows.append({"study": study, "ours": mean_ari(data, seeds)})
            graph = Layout.of(np.asarray(data.obsm["spatial"], float)).graph
            for steps in (1, 4):
                pooled = pool(data.obsm["X_pca"][:, :15], graph, steps)
                fits = (KMeans(data.obs["label"].nunique(), n_init=3, random_state=seed) for seed in seeds)
                found = [ari(data.obs["label"], own.fit_predict(pooled)) for own in fits]
                rows[-1][f"k-means, {steps}"] = np.mean(found)
    table = pd.DataFrame(rows).groupby("study", sort=False).mean()
    print(table.round(2).to_string(), table.mean().round(3).to_dict(), sep="\n")


def joint(seeds):
    source, target = map(load, STUDIES["mPFC"])
    transferred = []
    for seed in seeds:
        sm.tl.transfer(target, sm.tl.domains(source, 4, rng=seed), rng=seed)
        transferred.append(ari(target.obs["label"], target.obs["domain"]))
    print(f"Transfer from BZ5 to BZ14: {np.mean(transferred):.3f}")
    for names in (STUDIES["DLPFC"][2:], STUDIES["mPFC"], STUDIES["MERFISH"]):
        print(f"{names} in one fit:", mean_ari(joined(list(map(load, names))), seeds, section_key="slide"))

    whole = section("dlpfc_151673")
    whole = whole[whole.obs["label"].notna()].copy()
    print("DLPFC 151673 whole:", mean_ari(whole, seeds))
    whole.obs["slide"] = whole.obs["label"].astype(str).str.contains("[123]").astype(str)
    cores = [sm.datasets.tissue(900, rng=core) for core in range(12)]
    cores = joined([data[data.obs["true_domain"].cat.codes == i % 4] for i, data in enumerate(cores)])
    cores.obs["label"] = cores.obs["true_domain"]
    for name, data in (("Its halves", whole), ("Uniform cores", cores)):
        data.obs["batch"] = "one"
        for batch_key in ("batch", None):
            print(
                f"{name}, batch_key={batch_key}:",
                mean_ari(data, seeds, section_key="slide", batch_key=batch_key),
            )
    for name, cut in (
        ("below layer 4", whole.obs["label"].astype(str).str.contains("[1234]")),
        ("straight", whole.obsm["spatial"][:, 0] > np.median(whole.obsm["spatial"][:, 0])),
    ):
        whole.obs["slide"] = cut.astype(str)
        print(f"DLPFC 151673 cut {name}:", mean_ari(whole, seeds, section_key="slide"))


def cohort(seeds):
    patients = [f"her2_{patient}1" for patient in "ABCEFH"]
    data = joined(list(map(section, patients)), "outer")
    found = [fit(data, seed, 6, section_key="slide") for seed in seeds]
    for truth in ("label", "slide"):
        print(f"Six patients, ARI with {truth}: {np.mean([ari(data.obs[truth], one) for one in found]):.3f}")
    three = joined([section(f"her2_{patient}1") for patient in "ABH"], "outer")
    others = three.obs["slide"] != "0"
    lost = []
    for labels in (fit(three, seed, 3, section_key="slide") for seed in seeds):
        stroma = labels[others & (three.obs["label"] == "connective tissue")].mode()[0]
        lost.append((labels[~others & three.obs["label"].str.contains("cancer")] == stroma).mean())
    print(f"A1 with B1 and H1: {np.mean(lost):.3f} of its tumour has the label of their stroma")
    for names in (patients, [*patients, "her2_B4", "her2_C2", "her2_C3", "her2_C4"]):
        data = joined(list(map(section, names)), "outer")
        labels = fit(data, seeds[0], "auto", section_key="slide")
        patient = np.array([name[5] for name in names])[data.obs["slide"].cat.codes]
        table = pd.crosstab(labels, data.obs["label"], normalize="index").round(2)
        table["patients with 5% of their spots"] = (
            pd.crosstab(labels, patient, normalize="columns") > 0.05
        ).sum(axis=1)
        print(table.to_string())


def image(seeds):
    """The image alone, without nuclei. A rotated one stands for an image that knows nothing."""
    from histology_maps import slide

    for name in ("iimpact_breast", "her2_A1", "st_mob_rep12", "dlpfc_151673"):
        figures = [mean_ari(section(name), seeds)]
        data = slide(name)
        (picture,) = data.images.values()
        for pixels in (picture.data, picture.data[:, ::-1, ::-1]):
            picture.data = pixels
            sm.pp.appearance(data)
            figures.append(mean_ari(data["table"], seeds, modalities=["appearance"]))
        print(f"{name}: without, with, rotated:", *figures, flush=True)


def nuclei(seeds):
    for name in [*STUDIES["HER2"], *STUDIES["breast"]]:
        data = load(name)
        data.obsm["shuffled"] = np.random.default_rng(0).permutation(np.asarray(data.obsm["composition"]))
        figures = [mean_ari(data, seeds, composition=key) for key in ("composition", None, "shuffled")]
        print(f"{name}: with nuclei, without, shuffled:", *figures, flush=True)


if __name__ == "__main__":
    main(__doc__, [single, auto, components, joint, cohort, image, nuclei])
