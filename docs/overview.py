"""Draw the README's picture from a simulated slide: `python docs/overview.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import spatialmodel as sm

section = sm.datasets.tissue(1_600, 300, n_domains=5, pattern="patches", fold_change=1.45, pitch=40)
slide = sm.datasets.slide(section, per_location=7)
sm.pp.nuclei(slide)
sm.pp.composition(slide)
sm.tl.domains(slide)
sm.tl.markers(slide)
sm.tl.modules(slide)

plt.rc("font", size=11)
figure = plt.figure(figsize=(14, 6.8), dpi=110, layout="constrained")
rows = figure.subfigures(2)
above = rows[0].subplots(1, 3)
below = rows[1].subplots(1, 3, width_ratios=[0.85, 0.85, 1.15])
sm.pl.nuclei(slide, window=(480, 690, 380, 560), size=0.85, ax=above[0]).set_title("Nuclei in the H&E image")
sm.pl.domains(slide, ax=above[1]).set_title("Domains")
sm.pl.zones(slide, image=False, ax=above[2]).set_title("Interactive zones")
sm.pl.composition(slide, ax=below[0]).set_title("Composition")
sm.pl.markers(slide, "1", n_genes=8, ax=below[1]).set_title("Markers of domain 1")
finest = sm.get.modules(slide).nsmallest(1, "length_scale")["module"]
sm.pl.modules(slide, finest, image=False, ax=below[2]).set_title("A gene module")

figure.canvas.draw()
picture = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
# A palette keeps the file small.
picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=5).save(
    Path(__file__).parent / "_static" / "overview.png", optimize=True
)
