"""Draws the picture of docs/marks.md: a breast tumour (10x Genomics), as Bhuva et al. (2024) annotated it.

SPATIALMODEL_SHARED=... python docs/marks_picture.py
"""

import os
from pathlib import Path

import anndata
import matplotlib.pyplot as plt

import spatialmodel as sm

SECTIONS = Path(os.environ.get("SPATIALMODEL_SHARED", "../shared")) / "data" / "sections"

tumour = anndata.read_h5ad(SECTIONS / "xenium_idc.h5ad")
tumour.uns["microns_per_unit"] = 1.0
drawn = tumour.obs["label"]
figure, axes = plt.subplots(1, 4, figsize=(16, 3.9), layout="constrained")


def show(ax, title):
    sm.pl.spatial(tumour, "domain", ax=ax)
    marks = sm.get.marks(tumour)
    ax.scatter(marks["x"], marks["y"], s=30, facecolors="white", edgecolors="black", zorder=5)
    ax.get_legend().remove()
    ax.set_title(title.format(len(marks)))


sm.tl.domains(tumour, drawn.nunique())
sm.pl.spatial(tumour, "domain", ax=axes[0]).set_title("Without marks")
axes[0].get_legend().remove()

tumour.obs["marks"] = drawn.groupby(drawn, observed=True).sample(3, random_state=0)
sm.tl.learn_domains(tumour)
show(axes[1], "From {} clicks")
for _ in range(7):
    answers = drawn[sm.get.questions(tumour, 6).index]
    tumour.obs.loc[answers.index, "marks"] = answers
    sm.tl.learn_domains(tumour)
show(axes[2], "After answering its questions: {} marks")
sm.pl.spatial(tumour, "label", ax=axes[3]).set_title("The published annotation")
figure.savefig(
    Path(__file__).parent / "_static" / "marks.jpg", dpi=85, bbox_inches="tight", pil_kwargs={"quality": 80}
)
