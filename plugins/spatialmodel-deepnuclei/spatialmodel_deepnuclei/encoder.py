"""The registered encoder. It imports torch only when it is built, so that listing plugins stays quick."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

import spatialmodel as sm

if TYPE_CHECKING:
    from .backbone import Backbone


@dataclass(frozen=True)
class TimmEncoder(sm.Encoder):
    """Describes tissue by the feature maps of any pretrained timm model.

    Parameters
    ----------
    model
        A timm architecture such as "resnet18.a1_in1k", a Hugging Face repository such as
        "timm/resnet18.a1_in1k", or a folder that holds a copy of one.
    microns_per_pixel
        The scale at which the model reads. Most pathology models were trained at 0.5. A coarser image is
        enlarged at most fourfold.
    options
        Further arguments of `timm.create_model`, which some models' cards ask for.
    """

    name: ClassVar[str] = "timm"
    model: str = "timm/resnet18.a1_in1k"
    microns_per_pixel: float = 1.0
    options: Mapping[str, Any] = field(default_factory=dict)
    _backbone: "Backbone" = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.microns_per_pixel, int | float) or not 0.1 <= self.microns_per_pixel <= 16:
            raise sm.InputError(f"microns_per_pixel must be from 0.1 to 16, not {self.microns_per_pixel!r}.")
        from .backbone import Backbone

        object.__setattr__(self, "_backbone", Backbone.load(str(self.model), self.options))

    def resolution(self, microns_per_pixel: float) -> float:
        return max(self.microns_per_pixel, microns_per_pixel / 4)

    def encode(self, tile: np.ndarray, side: int) -> np.ndarray:
        return self._backbone.describe(tile, side)
