"""Contract checks for authors of components. Each raises `AssertionError` with the rule that was broken."""

from ._criterion import check_criterion
from ._emission import check_emission
from ._encoder import check_encoder
from ._framework import check_inference, check_model, check_profile
from ._nuclei import check_nuclei_classifier
from ._priors import check_kernel, check_label_prior, check_loading_prior
from ._readers import check_reader

__all__ = [
    "check_criterion",
    "check_emission",
    "check_encoder",
    "check_inference",
    "check_kernel",
    "check_label_prior",
    "check_loading_prior",
    "check_model",
    "check_nuclei_classifier",
    "check_profile",
    "check_reader",
]
