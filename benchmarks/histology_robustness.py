"""What faded stain, carbon, coarse pixels and another section's nuclei do to the image profile.

python benchmarks/histology_robustness.py [faded] [carbon] [resolution] [foreign]
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from common import SECTIONS, ari, section
from histology_accuracy import MICRONS_PER_PIXEL, SETS, tiles
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

import spatialmodel as sm

Image.MAX_IMAGE_PIXELS = None


def crop(name):
    """The middle of a full scan, 1.4 by 1 mm."""
    x, y = np.median(section(name).obsm["spatial"], axis=0).astype(int)
    return np.asarray(Image.open(SECTIONS / f"{name}.jpg").crop((x - 1_000, y - 700, x + 1_000, y + 700)))


def half_faded(image):
    faded = image.copy()
    half = image.shape[1] // 2
    faded[:, half:] = 245 * (image[:, half:] / 245) ** 0.6
    return faded


def faded():
    table = sm.datasets.tissue(400, 100, fold_change=1.6)
    simulated = sm.datasets.he_image(sm.datasets.nuclei(table, 20))
    for name, image, scale in [("simulated", simulated, 1), ("her2_B4", crop("her2_B4"), 0.69)]:
        both = [sm.histology.find_nuclei(own, "morphology", scale) for own in (image, half_faded(image))]
        even, uneven = (found[found["x"] > image.shape[1] / 2] for found in both)
        kept = sm.histology.count_matches(even[["x", "y"]], uneven[["x", "y"]], 3 / scale) / len(even)
        before, after = (found["nucleus_class"].value_counts(normalize=True) for found in (even, uneven))
        moved = before.sub(after, fill_value=0).abs().max()
        print(f"{name}: {kept:.1%} of the faded half's nuclei are found; shares move by at most {moved:.3f}")
        for found in both if name == "simulated" else ():
            sm.pp.composition(table, found)
            sm.tl.domains(table, 4)
            print(f"  ARI {ari(table.obs['true_domain'], table.obs['domain']):.3f}")


def carbon():
    """Clumps of black granules, away from the nuclei of real tiles."""
    random = np.random.default_rng(0)
    found = 0
    total = 0
    for image, truth, _ in tiles(SETS["NuCLS"]):
        places = random.uniform(20, min(image.shape[:2]) - 20, (400, 2))
        places = places[KDTree(truth[["x", "y"]]).query(places)[0] > 32][:8]
        granules = (places[:, None] + random.normal(0, 7, (len(places), 12, 2))).reshape(-1, 2)
        black = np.zeros(image.shape[:2], bool)
        black[tuple(granules.astype(int).clip(0, min(black.shape) - 1).T[::-1])] = True
        cover = ndimage.gaussian_filter(1.0 * (ndimage.distance_transform_edt(~black) < 3.5), 1)[..., None]
        sooty = (image * (1 - cover) + cover * [28, 24, 26]).astype(np.uint8)
        nuclei = sm.histology.find_nuclei(sooty, "morphology", MICRONS_PER_PIXEL)
        found += sm.histology.count_matches(nuclei[["x", "y"]], places, 14)
        total += len(places)
    print(f"{found} of {total} clumps are taken for nuclei")


def resolution():
    """Detection F1 on tiles shrunk to each pixel size, with no limit set."""
    sm.histology.tiling.COARSEST = np.inf
    scores = {}
    for name, pattern in SETS.items():
        annotated = tiles(pattern)
        for size in (0.25, 0.75, 1.08, 1.25, 1.5, 1.75, 2, 2.5):
            shrink = size / MICRONS_PER_PIXEL
            matched = 0
            total = 0
            for image, truth, _ in annotated:
                shape = np.round(np.divide(image.shape[1::-1], shrink)).astype(int)
                shown = Image.fromarray(image).resize(tuple(shape), Image.Resampling.BOX)
                found = sm.histology.find_nuclei(shown, "morphology", size, n_jobs=1)[["x", "y"]]
                matched += sm.histology.count_matches(
                    found * image.shape[1::-1] / shape, truth[["x", "y"]], 12
                )
                total += len(found) + len(truth)
            scores[name, size] = 2 * matched / total
    print(pd.Series(scores).unstack().round(3))


def foreign():
    with_nuclei = ["A1", "B1", "C1", "H1"]
    passed = {True: [], False: []}
    tables = {name: section(f"her2_{name}") for name in [*with_nuclei, "E1", "F1", "B4", "C2", "C3", "C4"]}
    for source, name in product(with_nuclei, tables):
        try:
            sm.pp.composition(tables[name], sm.read_nuclei(SECTIONS / f"her2_{source}_nuclei.csv.gz"))
        except sm.histology.Misaligned:
            passed[source == name].append(False)
        else:
            passed[source == name].append(True)
    for own, outcomes in passed.items():
        print(f"{'Own' if own else 'Foreign'} nuclei: {sum(outcomes)} of {len(outcomes)} pass")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (faded, carbon, resolution, foreign)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(checks), help=", ".join(checks))
    for chosen in parser.parse_args().checks:
        checks[chosen]()
