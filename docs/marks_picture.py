"""Draws _static/marks.jpg: a breast tumour (10x Genomics), as Bhuva et al. (2024) annotated it.

SPATIALMODEL_SHARED=... python docs/marks_picture.py
"""

import os
from pathlib import Path

import anndata
import matplotlib.pyplot as plt

import spatialmodel as sm

SECTIONS = Path(os.environ.get("SPATIALMODEL_SHARED", "../shared")) / "data" / "sections"


def read_tumour():
    tumour = anndata.read_h5ad(SECTIONS / "xenium_idc.h5ad")
    tumour.uns["microns_per_unit"] = 1.0
    return tumour


def click(tumour):
    drawn = tumour.obs["label"]
    tumour.obs["marks"] = drawn.groupby(drawn, observed=True).sample(3, random_state=0)
    sm.tl.learn_domains(tumour)


def answer(tumour):
    for _ in range(7):
        answers = tumour.obs["label"][sm.get.questions(tumour, 6).index]
        tumour.obs.loc[answers.index, "marks"] = answers
        sm.tl.learn_domains(tumour)


def show(tumour, ax, title):
    sm.pl.spatial(tumour, "domain", ax=ax)
    marks = sm.get.marks(tumour)
    ax.scatter(marks["x"], marks["y"], s=30, facecolors="white", edgecolors="black", zorder=5)
    ax.set_title(title.format(len(marks)))


if __name__ == "__main__":
    tumour = read_tumour()
    figure, axes = plt.subplots(1, 4, figsize=(16, 3.9), layout="constrained")
    sm.tl.domains(tumour, tumour.obs["label"].nunique())
    sm.pl.spatial(tumour, "domain", ax=axes[0]).set_title("Without marks")
    click(tumour)
    show(tumour, axes[1], "From {} clicks")
    answer(tumour)
    show(tumour, axes[2], "After answering its questions: {} marks")
    sm.pl.spatial(tumour, "label", ax=axes[3]).set_title("The published annotation")
    for ax in axes[:3]:
        ax.get_legend().remove()
    path = Path(__file__).parent / "_static" / "marks.jpg"
    figure.savefig(path, dpi=85, bbox_inches="tight", pil_kwargs={"quality": 80})
