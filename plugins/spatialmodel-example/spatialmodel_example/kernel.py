"""A kernel for modules."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import spatialmodel as sm


@dataclass(frozen=True)
class RationalQuadratic(sm.Kernel):
    """(1 + d² / 2αℓ²)^−α: for maps with both small foci and broad trends.

    Parameters
    ----------
    alpha
        Small values mix many length scales. Large ones approach the squared exponential.
    """

    name: ClassVar[str] = "rational_quadratic"
    alpha: float = 2.0

    def __post_init__(self) -> None:
        if not self.alpha > 0:
            raise sm.InputError(f"alpha must be positive, not {self.alpha!r}.")

    def __call__(self, distance: np.ndarray, length_scale: float) -> np.ndarray:
        return (1 + (distance / length_scale) ** 2 / (2 * self.alpha)) ** -self.alpha
