"""Fit a model and write its results into the table."""

from ._cell_types import cell_types
from ._cohorts import abundance, compare_contacts, compare_levels, pseudobulk
from ._domains import cut_domains, domains, image_weight_path
from ._edits import merge_domains, rename_domains
from ._markers import markers
from ._marks import learn_domains
from ._measures import axis, distance, signature
from ._modules import modules, predict_modules
from ._transfer import transfer
from ._trends import trends
from ._upsample import upsample

__all__ = [
    "abundance",
    "axis",
    "cell_types",
    "compare_contacts",
    "compare_levels",
    "cut_domains",
    "distance",
    "domains",
    "image_weight_path",
    "learn_domains",
    "markers",
    "merge_domains",
    "modules",
    "predict_modules",
    "pseudobulk",
    "rename_domains",
    "signature",
    "transfer",
    "trends",
    "upsample",
]
