"""Chooses the spatial scale for a given number of domains.

The finest scale nearly always explains most, since it can follow every cluster of one cell type. Domains are
the coarser structure, so the choice climbs for as long as little is lost, up to the room that K domains have.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from ..defaults import Defaults, Scale


def scale_prior(section_size: float, k: int, defaults: Defaults) -> np.ndarray:
    """A log weight for each of the default scales. It rises to the one that suits K equal layers."""
    suitable = max(min(section_size, defaults.sample_size) / k**2 / defaults.room_for_a_step, 1)
    steps = [scale.steps for scale in defaults.scales]
    positions = np.arange(len(steps))
    return -defaults.coarseness_reward * np.abs(positions - np.interp(suitable, steps, positions))


def draw_scales(scales: Sequence[Scale], scores: np.ndarray, n: int, defaults: Defaults) -> list[Scale]:
    """Share `n` fits among the scales, so that their votes cover the doubt about the scale too."""
    weights = softmax(scores / (defaults.coarseness_reward / 2))
    # Multiples of the golden ratio spread evenly over every stretch of the list.
    quantiles = (0.5 + np.arange(n) * (np.sqrt(5) - 1) / 2) % 1
    return [scales[index] for index in np.searchsorted(np.cumsum(weights)[:-1], quantiles)]
