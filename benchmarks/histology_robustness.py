"""What faded stain, carbon, coarse pixels and another section's nuclei do to the image profile.

python benchmarks/histology_robustness.py [CHECK ...]
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from common import SECTIONS, ari, section
from histology_accuracy import MICRONS_PER_PIXEL, SETS, tiles
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

import spatialmodel as sm
from spatialmodel.histology.defaults import DEFAULTS

Image.MAX_IMAGE_PIXELS = None
SCANS = ["her2_B4", "her2_C2", "her2_C3", "her2_C4"]
#: Optical densities in red, green and blue (Ruifrok and Johnston 2001).
DYES = {"haematoxylin": (0.65, 0.70, 0.29), "eosin": (0.07, 0.99, 0.11)}
FADINGS = [
    *(("both dyes", left) for left in (0.8, 0.6, 0.4)),
    ("gradually", 0.5),
    *(("haematoxylin", left) for left in (0.8, 0.6)),
    ("eosin", 0.5),
    *(("haze", left) for left in (0.9, 0.8, 0.6)),
]
STRONG_FADINGS = [("both dyes", 0.6), ("haematoxylin", 0.6), ("haze", 0.6)]
#: In µm per pixel.
SCALE = 0.69


def crop(name):
    """The middle of a full scan, 1.4 by 1 mm."""
    x, y = np.median(section(name).obsm["spatial"], axis=0).astype(int)
    return np.asarray(Image.open(SECTIONS / f"{name}.jpg").crop((x - 1_000, y - 700, x + 1_000, y + 700)))


def all_tissue(name):
    spots = section(name).obsm["spatial"]
    box = (*(spots.min(axis=0) - 300).astype(int), *(spots.max(axis=0) + 300).astype(int))
    return np.asarray(Image.open(SECTIONS / f"{name}.jpg").crop(box))


def repeated(tile):
    """A tile of 250 µm at the scans' resolution, mirrored until it is 1 mm wide."""
    side = round(len(tile) * MICRONS_PER_PIXEL / SCALE)
    small = np.asarray(Image.fromarray(tile).resize((side, side), Image.Resampling.BOX))
    return np.pad(small, ((0, side), (0, 3 * side), (0, 0)), mode="symmetric")


def half_faded(image, kind="both dyes", left=0.6):
    """Fade the right half until a share `left` of the stain, or of the contrast, remains."""
    return np.vstack([faded_rows(image[top : top + 64], kind, left) for top in range(0, len(image), 64)])


def faded_rows(image, kind, left):
    width = image.shape[1]
    across = (np.arange(width, dtype=np.float32) / width)[:, None]
    share = 1 - (1 - left) * (np.clip(2 * across - 0.5, 0, 1) if kind == "gradually" else across >= 0.5)
    if kind == "haze":
        faded = 245 + (image - np.float32(245)) * share
    else:
        density = -np.log(image.clip(1) / np.float32(245))
        lost = density
        if kind in DYES:
            dye = list(DYES).index(kind)
            amounts = (density @ np.linalg.pinv(np.float32([*DYES.values()]))).clip(0)
            lost = amounts[..., dye, None] * np.float32(DYES[kind])
        faded = 245 * np.exp((1 - share) * lost - density)
    return np.where(share < 1, faded.round().clip(0, 255), image).astype(np.uint8)


def changes(even, uneven, width, scale):
    """The shares of the right half's nuclei that are found again, and of those whose class has changed."""
    half = even[even["x"] > width / 2]
    distance, twin = KDTree(uneven[["x", "y"]]).query(half[["x", "y"]])
    found = distance < 3 / scale
    changed = half["nucleus_class"].to_numpy(str) != uneven["nucleus_class"].to_numpy(str)[twin]
    return {"found": found.mean(), "changed": changed[found].mean()}


def faded():
    table = sm.datasets.tissue(400, 100, fold_change=1.6)
    image = sm.datasets.he_image(sm.datasets.nuclei(table, 20))
    both = [sm.histology.find_nuclei(own, "morphology", 1) for own in (image, half_faded(image))]
    print("Simulated: {found:.1%} found, {changed:.1%} changed".format(**changes(*both, image.shape[1], 1)))
    for found in both:
        sm.pp.composition(table, found)
        sm.tl.domains(table, 4)
        print(f"  ARI {ari(table.obs['true_domain'], table.obs['domain']):.3f}")


def report_changes(images, fadings):
    scores = {}
    for name, image in images:
        even = sm.histology.find_nuclei(image, "morphology", SCALE, n_jobs=1)
        for kind, left in fadings:
            uneven = sm.histology.find_nuclei(half_faded(image, kind, left), "morphology", SCALE, n_jobs=1)
            scores[kind, left, name] = changes(even, uneven, image.shape[1], SCALE)
    table = 100 * pd.DataFrame(scores).T.unstack()
    print(table["changed"].assign(found=table["found"].mean(axis=1)).round(1).to_string())


def fadings():
    report_changes(((name, crop(name)) for name in SCANS), FADINGS)


def mirrored():
    """The left half fades."""
    report_changes(((name, crop(name)[:, ::-1]) for name in SCANS), STRONG_FADINGS)


def whole():
    report_changes(((name, all_tissue(name)) for name in SCANS), STRONG_FADINGS)


def other_stains():
    """Other laboratories and organs."""
    report_changes(
        enumerate(repeated(tile.image) for tile in tiles(SETS["MoNuSeg"])),
        [*STRONG_FADINGS, ("haematoxylin", 0.8)],
    )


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
    sm.histology.tiling.DEFAULTS = replace(DEFAULTS, scan=replace(DEFAULTS.scan, max_pixel_size=np.inf))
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
    checks = {
        check.__name__: check
        for check in (faded, fadings, mirrored, whole, other_stains, carbon, resolution, foreign)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(checks), help=", ".join(checks))
    for chosen in parser.parse_args().checks:
        checks[chosen]()
