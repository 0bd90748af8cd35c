"""The locations that loadings are learnt from, when there are too many to use all."""

import numpy as np

from ...spatial.layout import Layout
from .frame import turned

#: The most pitches from one patch to the next. A small section gets three patches across.
PERIOD = 96


def balanced_sample(layout: Layout, mass: np.ndarray, size: int) -> np.ndarray:
    """Mark about `size` locations, as evenly among the sections as their sizes allow.

    They form square patches in rows and columns. Neighbours thus stay together, every part of a section is
    near a patch, and a grid can close the gaps. `mass` is as in `Frame.build`.
    """
    sizes = np.array([len(rows) for rows in layout.members])
    chosen = np.ones(sizes.sum(), bool)
    if sizes.sum() <= size:
        return chosen
    # What the small sections cannot use is shared among the larger ones.
    ascending = np.sort(sizes)
    quota = np.max((size - np.cumsum(ascending) + ascending) / np.arange(len(sizes), 0, -1))
    for rows, pitch in zip(layout.members, layout.pitch, strict=True):
        if len(rows) > quota:
            points = turned(layout.coordinates[rows] / pitch, mass[rows])
            period = min(PERIOD, np.sqrt(len(rows)) / 3)
            from_centre = np.abs(points - period * np.rint(points / period)).max(axis=1)
            chosen[rows] = from_centre <= np.quantile(from_centre, quota / len(rows)) + 1e-6
    return chosen
