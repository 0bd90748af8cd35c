"""Draws the pictures of docs/domains.md: human cortex (Maynard et al. 2021) and breast cancer (10x Genomics).

SPATIALMODEL_SHARED=... python docs/domain_pictures.py
"""

import os
from pathlib import Path

import anndata
import matplotlib.pyplot as plt

import spatialmodel as sm

SECTIONS = Path(os.environ.get("SPATIALMODEL_SHARED", "../shared")) / "data" / "sections"
OUT = Path(__file__).parent / "_static"
JPEG = {"dpi": 85, "bbox_inches": "tight", "pil_kwargs": {"quality": 80}}

cortex = anndata.read_h5ad(SECTIONS / "dlpfc_151673.h5ad")
sm.tl.domains(cortex, 7)
figure, axes = plt.subplots(1, 4, figsize=(16, 3.8), layout="constrained")
titles = {"label": "The authors' layers", "domain": "Domains", "domain_confidence": "Confidence"}
for ax, (column, title) in zip(axes, titles.items(), strict=False):
    sm.pl.spatial(cortex, column, ax=ax)
    ax.set_title(title)
sm.pl.domain_tree(cortex, ax=axes[3]).set_title("Tree")
figure.savefig(OUT / "domains.jpg", **JPEG)

tumour = anndata.read_h5ad(SECTIONS / "xenium_idc.h5ad")
tumour.uns["microns_per_unit"] = 1.0
figure, axes = plt.subplots(1, 4, figsize=(16, 3.6), layout="constrained")
for ax, scale in zip(axes, (15, None, 120), strict=False):
    chosen = sm.tl.domains(tumour, 6, scale=scale).estimates.attrs["scale"]
    sm.pl.spatial(tumour, "domain", ax=ax)
    ax.set_title(f"{chosen:.0f} µm" + ("" if scale else ", chosen"))
sm.pl.spatial(tumour, "label", ax=axes[3])
axes[3].set_title("Regions drawn on the image")
figure.savefig(OUT / "domain_scales.jpg", **JPEG)
