"""Draws _static/modules.png from the benchmarks' copy of a real section: python docs/module_picture.py."""

import os
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import spatialmodel as sm

SHARED = Path(os.environ.get("SPATIALMODEL_SHARED", Path(__file__).parents[2] / "shared"))
SHOWN = {
    "White matter": "PLP1",
    "Layer 5": "PCP4",
    "Large neurons": "NEFM",
    "Interneurons": "GAD1",
    "Vessel walls": "MYL9",
}

data = anndata.read_h5ad(SHARED / "data" / "sections" / "dlpfc_151673.h5ad")
sm.tl.modules(data)
table = sm.get.modules(data).set_index("module")

x, y = data.obsm["spatial"].T
figure, axes = plt.subplots(2, 3, figsize=(9, 6.6), layout="constrained")
for layer, rows in data.obs.groupby("label", observed=True).indices.items():
    axes[0, 0].scatter(x[rows], y[rows], s=7, linewidths=0, label=layer)
axes[0, 0].legend(fontsize=6, markerscale=2, loc="lower left", ncols=2)
axes[0, 0].set_title("The authors' layers\n(not used by the fit)", fontsize=10)
for ax, (title, gene) in zip(axes.flat[1:], SHOWN.items(), strict=True):
    module = data.varm["modules_loading"].loc[gene].idxmax()
    values = data.obsm["modules"][module]
    low, high = np.quantile(values, [0.01, 0.995])
    ax.scatter(x, y, c=values, s=7, linewidths=0, vmin=low, vmax=high)
    ax.set_title(f"{title}\n{table.loc[module, 'top_genes']}", fontsize=10)
for ax in axes.flat:
    ax.set_aspect("equal")
    ax.invert_yaxis()
    ax.set_axis_off()
path = Path(__file__).parent / "_static" / "modules.png"
figure.savefig(path, dpi=80)
Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)
