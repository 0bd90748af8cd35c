"""Tests of a condition, with donors as the replicates."""

from ...core.registry import hookimpl
from .abundance import DonorMeasurements, DonorRegression
from .kinds import Abundance, PseudobulkTests
from .pseudobulk import Donors, PseudobulkGLM

__all__ = ["DonorRegression", "PseudobulkGLM"]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [DonorRegression, PseudobulkGLM, DonorMeasurements, Donors, Abundance, PseudobulkTests]
