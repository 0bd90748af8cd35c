"""Marker genes: differential expression by negative-binomial regressions whose p-values hold on tissue."""

from ...core.registry import hookimpl
from .groups import Groups
from .kinds import Markers, Trends
from .model import NegativeBinomialGLM
from .origin import LabelOrigin
from .sections import combine_sections
from .size_factors import SizedCounts
from .trends import Along, TrendGLM

__all__ = ["NegativeBinomialGLM", "TrendGLM", "combine_sections"]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [NegativeBinomialGLM, TrendGLM, Along, SizedCounts, Groups, LabelOrigin, Markers, Trends]
