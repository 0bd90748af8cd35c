"""How the correlation of a map falls with distance."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import j0

from ...core.component import Component
from ...core.errors import InputError, require_choice


class Kernel(Component):
    """A stationary, isotropic correlation: 1 at distance 0, and positive semi-definite."""

    kind: ClassVar[str] = "kernel"

    @abstractmethod
    def __call__(self, distance: np.ndarray, length_scale: float) -> np.ndarray:
        """The correlation at each distance, elementwise. Both arguments are in pitches."""


def require_valid(kernel: Kernel, n_axes: int) -> None:
    """Refuse a kernel that is no correlation in this many dimensions, judged on a cloud of points."""
    points = np.random.default_rng(0).uniform(0, 2, (100, n_axes))
    distance = cdist(points, points)
    matrix = np.asarray(kernel(distance, 1.0))
    name = type(kernel).__name__
    if matrix.shape != distance.shape or not np.isfinite(matrix).all() or not np.allclose(np.diag(matrix), 1):
        raise InputError(
            f"The kernel {name} must give a finite value for each distance, and 1 at distance 0."
        )
    if np.linalg.eigvalsh(matrix)[0] < -1e-5:
        raise InputError(f"The kernel {name} is not positive semi-definite in {n_axes} dimensions.")


@dataclass(frozen=True)
class SquaredExponential(Kernel):
    """exp(−d² / 2ℓ²): very smooth maps."""

    name: ClassVar[str] = "squared_exponential"

    def __call__(self, distance: np.ndarray, length_scale: float) -> np.ndarray:
        # Stopping at e⁻¹⁰⁰ keeps subnormal numbers, which are slow, out of the solvers.
        return np.exp(-np.minimum(0.5 * (distance / length_scale) ** 2, 100))


@dataclass(frozen=True)
class Matern(Kernel):
    """p(r) · exp(−r) with r = √(2ν) d / ℓ: rougher maps.

    Parameters
    ----------
    smoothness
        ν: 0.5, 1.5 or 2.5, for which p is 1, 1 + r and 1 + r + r²/3.
    """

    name: ClassVar[str] = "matern"
    smoothness: float = 1.5

    def __post_init__(self) -> None:
        require_choice("smoothness", self.smoothness, (0.5, 1.5, 2.5))

    def __call__(self, distance: np.ndarray, length_scale: float) -> np.ndarray:
        r = np.sqrt(2 * self.smoothness) * distance / length_scale
        return np.polynomial.polynomial.polyval(r, (1, 1, 1 / 3)[: int(self.smoothness) + 1]) * np.exp(-r)


@dataclass(frozen=True)
class Periodic(Kernel):
    """J₀(2π d / ℓ): waves of period ℓ that run in any direction in the plane.

    A cosine of distance is not positive semi-definite in the plane, nor is this kernel in three dimensions.
    """

    name: ClassVar[str] = "periodic"

    def __call__(self, distance: np.ndarray, length_scale: float) -> np.ndarray:
        return j0(2 * np.pi * distance / length_scale)
