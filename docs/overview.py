"""Draw the first page's picture from the tutorials' sections: `python docs/overview.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import spatialmodel as sm

tumour = sm.datasets.her2_tumour()
sm.pp.nuclei(tumour)
sm.pp.composition(tumour)
sm.pp.appearance(tumour)
sm.tl.domains(tumour, modalities=["appearance"])
sm.tl.markers(tumour)
sm.tl.modules(tumour, 6)
sm.tl.upsample(tumour, "modules")
cortex = sm.datasets.osmfish_cortex()
sm.tl.domains(cortex)

x, y = tumour["nuclei"].compute()[["x", "y"]].median()
stroma = tumour["table"].varm["modules_loading"].loc["BGN"].idxmax()

plt.rc("font", size=11)
figure = plt.figure(figsize=(14, 7), dpi=110, layout="constrained")
left, right = figure.subfigures(1, 2, width_ratios=[2.7, 1])
above, below = (row.subplots(1, 2) for row in left.subfigures(2))
window = (x - 170, x + 170, y - 150, y + 150)
sm.pl.nuclei(tumour, window=window, ax=above[0]).set_title("Nuclei in the H&E image")
sm.pl.domains(tumour, size=0.8, alpha=1, ax=above[1]).set_title("Domains")
sm.pl.markers(tumour, "1", n_genes=8, ax=below[0]).set_title("Markers of domain 1")
sm.pl.upsampled(tumour, "modules", [stroma], image=False, ax=below[1]).set_title("A gene module, at 16 µm")
sm.pl.domains(cortex, ax=right.subplots()).set_title("Domains of single cells")

figure.canvas.draw()
picture = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
# A palette keeps the file small.
picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=5).save(
    Path(__file__).parent / "_static" / "overview.png", optimize=True
)
