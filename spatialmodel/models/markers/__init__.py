"""Marker genes: negative-binomial regressions whose p-values hold on tissue."""

from ...core.registry import hookimpl
from .abundance import DonorMeasurements, DonorRegression
from .groups import Groups
from .model import NegativeBinomialGLM
from .origin import LabelOrigin
from .pseudobulk import Donors, PseudobulkGLM
from .sections import combine_sections
from .size_factors import SizedCounts
from .trends import Along, TrendGLM

__all__ = ["DonorRegression", "NegativeBinomialGLM", "PseudobulkGLM", "TrendGLM", "combine_sections"]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [
        NegativeBinomialGLM,
        PseudobulkGLM,
        TrendGLM,
        Along,
        SizedCounts,
        Groups,
        LabelOrigin,
        Donors,
        DonorRegression,
        DonorMeasurements,
    ]
