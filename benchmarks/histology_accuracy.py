"""Accuracy of the way from an image to the image profile.

python benchmarks/histology_accuracy.py [detection] [typing] [slide] [mixtures] [cortex]
python benchmarks/histology_accuracy.py deep --weights FOLDER
"""

import argparse

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import SECTIONS, SHARED, ari, section
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

import spatialmodel as sm

TILES = SHARED / "data" / "nuclei"
SETS = {"MoNuSeg": "monuseg/*.jpg", "NuCLS": "nucls/*.png", "CoNSeP test": "consep/test_*.jpg"}
MICRONS_PER_PIXEL = 0.25
TOLERANCE = 12
SEEDS = range(3)


def tiles(pattern):
    return sm.histology.read_tiles(sorted(TILES.glob(pattern)))


def f1(classifier, annotated, shrink=1):
    """One-to-one matches within the tolerance, pooled over the tiles."""
    matched = total = 0
    for image, truth, _ in annotated:
        shown = np.asarray(Image.fromarray(image).reduce(shrink))
        found = sm.histology.find_nuclei(shown, classifier, MICRONS_PER_PIXEL * shrink, n_jobs=1)
        matched += sm.histology.count_matches(found[["x", "y"]] * shrink, truth[["x", "y"]], TOLERANCE)
        total += len(found) + len(truth)
    return 2 * matched / total


def typed_correctly(classifier, annotated):
    right = [
        classifier.classes_at(image, truth, MICRONS_PER_PIXEL) == truth["nucleus_class"].to_numpy(object)
        for image, truth, _ in annotated
    ]
    return np.concatenate(right).mean()


def detection(_):
    for name, pattern in SETS.items():
        annotated = tiles(pattern)
        whole = f1("morphology", annotated)
        half = f1("morphology", annotated, 2)
        print(f"{name}: F1 {whole:.3f}, at half the resolution {half:.3f}")


def typing(_):
    train = tiles("consep/train_*.jpg")
    test = tiles(SETS["CoNSeP test"])
    trained = (sm.histology.Morphology().train(train, MICRONS_PER_PIXEL, rng=seed) for seed in SEEDS)
    scores = [typed_correctly(classifier, test) for classifier in trained]
    print(f"CoNSeP test: {np.mean(scores):.1%} typed correctly, by seed {np.round(scores, 3)}")


def deep(options):
    from spatialmodel_deepnuclei import DeepNuclei

    classifier = DeepNuclei(options.weights)
    test = tiles(SETS["CoNSeP test"])
    print(f"CoNSeP test: {typed_correctly(classifier, test):.1%} typed correctly")
    for name, pattern in SETS.items():
        print(f"{name}: F1 {f1(classifier, tiles(pattern)):.3f}")


def slide(_):
    data = sm.read(SECTIONS / "her2_B4.h5ad", image=SECTIONS / "her2_B4.jpg")
    sm.pp.nuclei(data)
    sm.pp.nuclei(data, tile_size=640, key_added="small_tiles")
    one, other = (data[name].compute() for name in ("nuclei", "small_tiles"))
    distance, twin = KDTree(other[["x", "y"]]).query(one[["x", "y"]])
    same = (distance < 1) & (one["nucleus_class"].to_numpy() == other["nucleus_class"].to_numpy()[twin])
    print(f"{len(one):,} and {len(other):,} nuclei; {1 - same.mean():.3%} differ in place or class")

    sm.pp.composition(data)
    table = data["table"]
    depth = pd.Series(np.ravel(table.X.sum(axis=1)), table.obs_names)
    numbers = table.obs["n_nuclei"]
    print(f"Median {numbers.median():.0f} a spot; Spearman with counts {numbers.corr(depth, 'spearman'):.2f}")
    print(sm.get.nuclei_classes(data).drop(columns=["modules", "description"]).round(2).to_string())


def mixed_cells(name, n_types, seed):
    """Spots of 5 to 15 real cells of the commonest types, and the share of each type's cells."""
    cells = section(name)
    random = np.random.default_rng(seed)
    types = cells.obs["cell_type"]
    members = [np.flatnonzero(types == kind) for kind in types.value_counts().index[:n_types]]
    numbers = random.multinomial(
        random.integers(5, 16, 1_000), random.dirichlet(np.full(n_types, 0.5), 1_000)
    )
    matrix = sp.csr_array(cells.X).toarray()
    counts = [
        sum(matrix[random.choice(rows, n)].sum(axis=0) for rows, n in zip(members, spot, strict=True))
        for spot in numbers
    ]
    return np.array(counts), numbers


def mixed_profiles(n_types, seed):
    """Spots of about 10 cells and 2,000 counts, from types that each raise a twentieth of 1,000 genes."""
    random = np.random.default_rng(seed)
    profiles = random.lognormal(0, 1, 1_000) * np.where(random.random((n_types, 1_000)) < 0.05, 6, 1)
    numbers = random.multinomial(random.integers(5, 16, 1_000), random.dirichlet(np.ones(n_types), 1_000))
    mean = 200 * numbers @ (profiles / profiles.sum(axis=1, keepdims=True))
    return random.poisson(mean * random.gamma(10, 0.1, mean.shape)), numbers


def recovery(counts, numbers):
    """The correlation with the true proportions, averaged over types matched one to one."""
    table = anndata.AnnData(counts.astype(np.float32))
    n_types = numbers.shape[1]
    table.obs["n_nuclei"] = numbers.sum(axis=1)
    sm.pp.deconvolve(table, n_types)
    truth = numbers / numbers.sum(axis=1, keepdims=True)
    r = np.corrcoef(truth.T, table.obsm["composition_proportions"].T)[:n_types, n_types:]
    return r[linear_sum_assignment(-r)].mean()


def mixtures(_):
    for n_types in (4, 8):
        scores = [recovery(*mixed_profiles(n_types, seed)) for seed in SEEDS]
        print(f"{n_types} simulated types: r {np.mean(scores):.3f}")
    for name in ("starmap_visual_cortex", "starmap_mpfc_BZ5"):
        scores = [recovery(*mixed_cells(name, 5, seed)) for seed in SEEDS]
        print(f"5 types of real cells from {name}: r {np.mean(scores):.3f}")


def cortex(_):
    for name in ("dlpfc_151673", "dlpfc_151674"):
        table = section(name)
        sm.pp.deconvolve(table, 7)
        for composition in (None, "composition"):
            scores = []
            for seed in SEEDS:
                sm.tl.domains(table, 7, composition=composition, rng=seed)
                scores.append(ari(table.obs["label"], table.obs["domain"]))
            print(f"{name}, composition={composition}: ARI {np.mean(scores):.3f}")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (detection, typing, slide, mixtures, cortex, deep)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(checks)[:-1], help=", ".join(checks))
    parser.add_argument("--weights", help="the deep plugin's weights")
    arguments = parser.parse_args()
    for chosen in arguments.checks:
        checks[chosen](arguments)
