"""Accuracy and cost of appearance and of maps finer than the spots.

python benchmarks/histology_maps.py [transfer] [unseen] [genes] [simulation] [foreign] [cost] [--encoder NAME]
"""

import argparse
import resource
import time
from functools import cache

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import SECTIONS, section
from scipy import ndimage
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score
from spatialdata.transformations import get_transformation

import spatialmodel as sm

TUMOUR = ["her2_C2", "her2_C3", "her2_C4"]
SEEDS = range(3)


@cache
def slide(name):
    scale = section(name).uns["image_scale"]
    return sm.read(SECTIONS / f"{name}.h5ad", image=SECTIONS / f"{name}.jpg", image_scale=scale)


def together(names):
    """One SpatialData of several sections."""
    from spatialmodel.data.elements import Picture
    from spatialmodel.io.assembly import Scene, assemble

    table = anndata.concat({name: section(name) for name in names}, label="library_id", index_unique="-")
    scenes = {}
    for name in names:
        picture = sm.Tissue.of(slide(name)).images()[0]
        diameter = slide(name)["table"].uns["spot_diameter"]
        scenes[name] = Scene([Picture("image", picture.pixels, picture.affine)], None, diameter)
    return assemble(table, scenes)


def transfer(options):
    """Modules are fitted on all three sections. Each one's maps are then predicted from the other two."""
    pooled = anndata.concat({name: section(name) for name in TUMOUR}, label="library_id", index_unique="-")
    sm.tl.modules(pooled, 10)
    truth = pooled.obsm["modules"]
    scores = []
    for name in TUMOUR:
        others = together([other for other in TUMOUR if other != name])
        others["table"].obsm["modules"] = truth.loc[others["table"].obs_names]
        sm.tl.transfer(slide(name), sm.tl.upsample(others, "modules", options.encoder))
        predicted = slide(name)["table"].obsm["modules_predicted"]
        scores.append(predicted.corrwith(truth.loc[predicted.index + f"-{name}"].set_axis(predicted.index)))
    print(f"Mean r {np.mean(scores):.3f}, by section {np.mean(scores, axis=1).round(3)}")


def unseen(options):
    """The share of spots that get no prediction, on the next section and on another organ."""
    pairs = {
        "her2_C2": ["her2_C3", "her2_C4", "her2_B4"],
        "her2_A1": ["her2_C3", "st_mob_rep12"],
        "st_mob_rep12": ["st_mob_rep11", "her2_C3"],
        "dlpfc_151673": ["dlpfc_151674", "dlpfc_151507", "iimpact_breast"],
    }
    for source, targets in pairs.items():
        fit = sm.tl.upsample(slide(source), most_variable(slide(source)["table"])[:3], options.encoder)
        for target in targets:
            sm.tl.transfer(slide(target), fit)
            missing = slide(target)["table"].obsm["genes_predicted"].isna().any(axis=1)
            print(f"{source} to {target}: {missing.mean():.1%} of the spots get no prediction")


def most_variable(table):
    counts = sp.csr_array(table.X).toarray()
    depth = counts.sum(axis=1, keepdims=True)
    variance = np.log1p(counts / depth * np.median(depth)).var(axis=0)
    return list(table.var_names[np.argsort(-variance)[:50]])


def genes(options):
    scores = {}
    for name in options.sections:
        sm.tl.upsample(slide(name), most_variable(slide(name)["table"]), options.encoder)
        found = sm.get.upsampled(slide(name), "genes")
        detailed = found.assign(detailed=found["status"] == "image detail")
        scores[name] = detailed[["r2_interpolation", "r2_with_image", "detailed"]].mean()
    table = pd.DataFrame(scores).T
    table.loc["mean"] = table.mean()
    print(table.assign(ratio=table["r2_with_image"] / table["r2_interpolation"]).round(3))


def foreign(options):
    """How many maps get detail from an image that was turned upside down."""
    for name in ["her2_A1", "st_mob_rep12", "dlpfc_151673"]:
        data = slide.__wrapped__(name)  # The other checks add images, and need theirs upright.
        shares = []
        (picture,) = data.images.values()
        for pixels in (picture.data, picture.data[:, ::-1, ::-1]):
            picture.data = pixels
            sm.tl.upsample(data, most_variable(data["table"]), options.encoder)
            shares.append((sm.get.upsampled(data)["status"] == "image detail").mean())
        print(f"{name}: {shares[0]:.0%} of 50 genes get detail, and {shares[1]:.0%} with the image turned")


def patchwork(seed):
    """Three kinds of tissue in patches about as wide as a spot. A spot has most of its nuclei's label."""
    random = np.random.default_rng(seed)
    table = sm.datasets.tissue(400, 20, rng=seed)
    spots = table.obsm["spatial"]
    noise = random.normal(size=(3, *(spots.max(axis=0)[::-1] // 4 + 60).astype(int)))
    kinds = ndimage.gaussian_filter(noise, (0, 10, 10)).argmax(axis=0)

    def truth(points):
        return kinds[tuple((points[:, ::-1] // 4).astype(int).T)]

    nuclei = sm.datasets.nuclei(table, 45, rng=seed)
    points = nuclei[["x", "y"]].to_numpy()
    nuclei["nucleus_class"] = nuclei["nucleus_class"].cat.categories[truth(points)]
    inside = KDTree(points).query_ball_point(spots, 27.5)
    table.obs["kind"] = pd.Categorical([np.bincount(truth(points[rows])).argmax() for rows in inside])
    data = sm.datasets.slide(table, 45, rng=seed)
    data["image"].data = data["image"].data * 0 + sm.datasets.he_image(nuclei, rng=seed).transpose(2, 0, 1)
    return data, truth


def simulation(options):
    scores = []
    for seed in SEEDS:
        data, truth = patchwork(seed)
        sm.tl.upsample(data, "kind", options.encoder, rng=seed)
        raster = data["kind_upsampled_labels"]
        table = data["table"]
        drawn = np.argwhere(raster.to_numpy())
        move = get_transformation(raster).to_affine_matrix(("x", "y"), ("x", "y"))
        points = (drawn[:, ::-1] + 0.5) @ move[:2, :2].T + move[:2, 2]
        nearest = table.obs["kind"].to_numpy()[KDTree(table.obsm["spatial"]).query(points)[1]]
        labels = raster.to_numpy()[tuple(drawn.T)]
        scores.append([adjusted_rand_score(truth(points), found) for found in (labels, nearest)])
    print("Pixel ARI {:.3f}, and {:.3f} for the nearest spot's label".format(*np.mean(scores, axis=0)))


def cost(options):
    data = slide("her2_C2")
    sm.tl.modules(data, 10)
    steps = {
        "nuclei": lambda: sm.pp.nuclei(data),
        "appearance": lambda: sm.pp.appearance(data, options.encoder),
        "upsample": lambda: sm.tl.upsample(data, "modules", options.encoder),
    }
    for step in steps.values():  # The first run imports and compiles.
        step()
    seconds = {}
    for name, step in steps.items():
        start = time.process_time()
        step()
        seconds[name] = time.process_time() - start
        print(f"{name}: {seconds[name]:.1f} s of CPU, {seconds[name] / seconds['nuclei']:.2f} times nuclei")
    print(f"Peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (cost, transfer, unseen, genes, simulation, foreign)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(checks), help=", ".join(checks))
    parser.add_argument("--encoder", default="texture", help="such as timm/resnet18.a1_in1k")
    parser.add_argument("--sections", nargs="+", default=TUMOUR, help="for the genes")
    arguments = parser.parse_args()
    for chosen in arguments.checks:
        checks[chosen](arguments)
