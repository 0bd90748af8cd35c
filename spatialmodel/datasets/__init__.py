"""Real sections, and seeded simulations with known truth.

A real section is downloaded at first use, checked against its hash, and kept in the system's cache folder, or
in the folder that the environment variable `SPATIALMODEL_DATA` names. Please cite its authors.
"""

from ._cohort import cohort
from ._histology import he_image, slide
from ._modules import layered_modules, module_scenario, planted_modules, score_modules, spatial_genes
from ._published import her2_cohort, her2_tumour, osmfish_cortex
from ._tissue import nuclei, tissue

__all__ = [
    "cohort",
    "he_image",
    "her2_cohort",
    "her2_tumour",
    "layered_modules",
    "module_scenario",
    "nuclei",
    "osmfish_cortex",
    "planted_modules",
    "score_modules",
    "slide",
    "spatial_genes",
    "tissue",
]
