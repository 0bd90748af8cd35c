"""Draws the pictures of after_the_fit.md and cohorts.md, from the sections in `SPATIALMODEL_SHARED`."""

import os
from pathlib import Path

import anndata
import matplotlib.pyplot as plt

import spatialmodel as sm

SECTIONS = Path(os.environ["SPATIALMODEL_SHARED"]) / "data" / "sections"
STATIC = Path(__file__).parent / "_static"


def measures():
    figure, axes = plt.subplots(2, 2, figsize=(9, 7.2), layout="constrained")
    cortex = anndata.read_h5ad(SECTIONS / "dlpfc_151673.h5ad")
    sm.tl.axis(cortex, start=("label", "L1"))
    sm.pl.axis(cortex, ax=axes[0, 0])
    sm.pl.order(cortex, "label", ax=axes[0, 1]).set_title("the layers along the axis")

    tumour = anndata.read_h5ad(SECTIONS / "her2_H1.h5ad")
    cancer = [name for name in tumour.obs["label"].cat.categories if "cancer" in name]
    sm.tl.distance(tumour, cancer, "label")
    sm.pl.distance(tumour, ax=axes[1, 0]).set_title("distance from the cancer's border")
    sm.tl.signature(tumour, {"antibody genes": ["IGKC", "IGHG3", "IGHG4", "IGHA1", "IGLC2", "MZB1"]})
    sm.pl.signature(tumour, ax=axes[1, 1])
    figure.savefig(STATIC / "after_the_fit.jpg", dpi=100, bbox_inches="tight", pil_kwargs={"quality": 80})


def diabetes():
    data = anndata.read_h5ad(SECTIONS / "imc_diabetes_types.h5ad")
    data.obs["condition"] = data.obs["condition"].cat.reorder_categories(
        ["Non-diabetic", "Onset", "Long-duration"]
    )
    sm.tl.domains(data, 6, composition="cell_type", expression=False, section_key="section")
    shares = sm.get.composition(data).pivot(index="domain", columns="cell_type", values="mean")
    names = dict.fromkeys(shares.index, "other tissue")
    names |= dict.fromkeys(shares.index[shares["alpha"] > 0.5], "alpha-rich islets")
    names |= dict.fromkeys(shares.index[shares["beta"] > 0.3], "beta-rich islets")
    sm.tl.rename_domains(data, names)
    sm.tl.abundance(data, "condition", "donor", reference="Non-diabetic")
    return data


if __name__ == "__main__":
    measures()
    sm.pl.abundance(diabetes())[0].figure.savefig(STATIC / "cohorts.png", dpi=100)
