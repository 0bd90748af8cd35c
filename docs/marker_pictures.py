"""Draw the pictures of markers and trends from real sections: `python docs/marker_pictures.py`."""

import os
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import spatialmodel as sm

SECTIONS = Path(os.environ.get("SPATIALMODEL_SHARED", "../shared")) / "data" / "sections"


def save(figure, name):
    figure.canvas.draw()
    picture = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
    # A palette keeps the file small.
    picture.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=5).save(
        Path(__file__).parent / "_static" / name, optimize=True
    )


bulb = anndata.read_h5ad(SECTIONS / "st_mob_rep11.h5ad")
sm.tl.domains(bulb, 5)
sm.tl.markers(bulb)
best = sm.get.markers(bulb).nlargest(1, "statistic").iloc[0]
figure, axes = plt.subplots(1, 3, figsize=(11, 3), dpi=100, layout="constrained")
sm.pl.domains(bulb, ax=axes[0]).set_title("Domains")
sm.pl.markers(bulb, best["group"], ax=axes[1]).set_title(f"Markers of domain {best['group']}")
sm.pl.genes(bulb, best["gene"], ax=axes[2])
save(figure, "markers.png")

cortex = anndata.read_h5ad(SECTIONS / "dlpfc_151673.h5ad")
sm.tl.axis(cortex)
sm.tl.trends(cortex, "axis")
figure, axes = plt.subplot_mosaic(
    "abcf;adef", width_ratios=[1.3, 1, 1, 1.4], figsize=(12, 4.4), dpi=100, layout="constrained"
)
sm.pl.spatial(cortex, "axis", ax=axes["a"])
sm.pl.trends(cortex, ["HPCAL1", "PCP4", "KRT17", "MBP"], ax=[axes[name] for name in "bcde"])
sm.pl.trend_heatmap(cortex, n_genes=28, ax=axes["f"])
save(figure, "trends.png")
