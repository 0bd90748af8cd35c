"""Marker genes: negative-binomial regressions whose p-values hold on tissue."""

from ...core.registry import hookimpl
from ...profiles.donors import Donors
from ...profiles.groups import Groups
from ...profiles.origin import LabelOrigin
from ...profiles.size_factors import SizedCounts
from .model import NegativeBinomialGLM
from .pseudobulk import PseudobulkGLM

__all__ = ["NegativeBinomialGLM", "PseudobulkGLM"]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [NegativeBinomialGLM, PseudobulkGLM, SizedCounts, Groups, LabelOrigin, Donors]
