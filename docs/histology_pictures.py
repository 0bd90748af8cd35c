"""Draws the pictures of docs/histology.md from HER2+ breast cancer sections (Andersson et al. 2021).

SPATIALMODEL_SHARED=... python docs/histology_pictures.py
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import spatialmodel as sm

SECTIONS = Path(os.environ.get("SPATIALMODEL_SHARED", "../shared")) / "data" / "sections"
OUT = Path(__file__).parent / "_static"


def read(name: str):
    return sm.read(SECTIONS / f"{name}.h5ad", image=SECTIONS / f"{name}.jpg")


def save(figure: Figure, name: str) -> None:
    figure.savefig(OUT / f"histology_{name}.jpg", dpi=90, bbox_inches="tight", pil_kwargs={"quality": 80})


sdata = read("her2_C3")
other = read("her2_C4")
sm.tl.modules(sdata, 10)
fit = sm.tl.upsample(sdata, "modules")
scores = sm.get.upsampled(sdata).sort_values("log_bayes_factor")
print(scores.round(2).to_string())
shown = [scores["map"].iloc[-1], scores["map"].iloc[0]]
figure, axes = plt.subplots(1, 4, figsize=(15, 3.6), layout="constrained")
sm.pl.upsampled(sdata, "modules", shown, ax=axes[[0, 2, 3]])
sm.pl.modules(sdata, shown[0], image=False, ax=axes[1])
axes[0].set_title("H&E")
axes[1].set_title(f"{shown[0]}\nat the spots")
save(figure, "upsampled")

sm.tl.transfer(other, fit)
figure, axes = plt.subplots(1, 2, figsize=(8.5, 3.6), layout="constrained")
sm.pl.upsampled(other, "modules_predicted", shown[0], ax=axes)
axes[0].set_title("Another section's H&E")
save(figure, "predicted")

sm.pp.nuclei(sdata)
sm.pp.composition(sdata)
print(sm.get.nuclei_classes(sdata, n_genes=4)[["class", "share", "genes"]].round(2).to_string())
save(sm.pl.nuclei_examples(sdata, n=10).figure, "nuclei")
