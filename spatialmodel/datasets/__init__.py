"""Seeded simulations with known truth."""

from ._cohort import cohort
from ._histology import he_image, slide
from ._modules import layered_modules, module_scenario, planted_modules, score_modules, spatial_genes
from ._tissue import nuclei, tissue

__all__ = [
    "cohort",
    "he_image",
    "layered_modules",
    "module_scenario",
    "nuclei",
    "planted_modules",
    "score_modules",
    "slide",
    "spatial_genes",
    "tissue",
]
