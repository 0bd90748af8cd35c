"""Draws the first page's picture, from the sections in `SPATIALMODEL_SHARED`: `python docs/overview.py`."""

import anndata
import matplotlib.pyplot as plt
from after_the_fit_pictures import SECTIONS, STATIC, diabetes
from marks_picture import answer, click, read_tumour, show

import spatialmodel as sm

cortex = anndata.read_h5ad(SECTIONS / "dlpfc_151673.h5ad")
sm.tl.domains(cortex, 7)
sm.tl.markers(cortex)
leading = sm.get.leading_genes(cortex, 2).groupby("group", observed=True)["gene"]
sm.tl.rename_domains(cortex, leading.agg(", ".join).to_dict())

tumour = read_tumour()
click(tumour)
answer(tumour)

figure, axes = plt.subplots(1, 3, figsize=(14, 3.9), width_ratios=[1, 1.05, 0.85], layout="constrained")
sm.pl.domains(cortex, image=False, ax=axes[0]).set_title("Run: domains, by their markers")
show(tumour, axes[1], "Mark: a tumour from {} clicks")
sm.pl.abundance(diabetes(), ["beta-rich islets"], ax=axes[2])
axes[2].set(title="Compare: a point for each donor", ylabel="beta-rich islets, share of the tissue")
plt.setp(axes[2].get_xticklabels(), rotation=0, ha="center")
for ax in axes:
    ax.title.set(fontsize=14, fontweight="bold")
figure.savefig(STATIC / "overview.jpg", dpi=115, bbox_inches="tight", pil_kwargs={"quality": 88})
