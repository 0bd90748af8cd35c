"""Pretrained networks for H&E: a nuclei classifier, and any timm model as an encoder of appearance."""

import spatialmodel as sm

from .classifier import DeepNuclei
from .encoder import TimmEncoder

__all__ = ["DeepNuclei", "TimmEncoder"]


@sm.hookimpl
def spatialmodel_components() -> list[type]:
    return [DeepNuclei, TimmEncoder]
