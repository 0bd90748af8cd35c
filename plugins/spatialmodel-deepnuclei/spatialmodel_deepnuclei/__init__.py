"""Finds and types nuclei with a network on a pretrained encoder."""

import spatialmodel as sm

from .classifier import DeepNuclei

__all__ = ["DeepNuclei"]


@sm.hookimpl
def spatialmodel_components() -> list[type]:
    return [DeepNuclei]
