"""Draws _static/cell_types.jpg from the benchmarks' real sections: python docs/cell_type_picture.py."""

import os
from pathlib import Path

import anndata
import matplotlib.pyplot as plt

import spatialmodel as sm

DATA = Path(os.environ.get("SPATIALMODEL_SHARED", Path(__file__).parents[2] / "shared")) / "data"

spots = anndata.read_h5ad(DATA / "sections" / "st_pdac_a.h5ad")
sm.tl.cell_types(spots, DATA / "references" / "ref_pdac_a.h5ad", "cell_type")
cells = anndata.read_h5ad(DATA / "sections" / "xenium_breast.h5ad")
sm.tl.cell_types(cells)

upper, lower = plt.figure(figsize=(12, 9), layout="constrained").subfigures(2, height_ratios=(1, 2))
shown = ["Cancer clone A", "Cancer clone B", "Acinar cells", "Ductal - CRISP3 high/centroacinar like"]
axes = sm.pl.cell_types(spots, shown, ax=upper.subplots(1, 4))
axes[-1].set_title("Centroacinar duct cells")
sm.pl.cell_types(cells, size=1.2, ax=lower.subplots())
plt.savefig(Path(__file__).parent / "_static" / "cell_types.jpg", dpi=90, pil_kwargs={"quality": 85})
