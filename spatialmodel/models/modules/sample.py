"""The locations that loadings are learnt from, when there are too many to use all."""

import numpy as np

from ...spatial.layout import Layout
from .defaults import ModuleDefaults
from .frame import turned


def balanced_sample(layout: Layout, mass: np.ndarray, defaults: ModuleDefaults) -> np.ndarray:
    """Mark about `sample_size` locations, as evenly among the sections as their sizes allow.

    They form square patches in rows and columns. Neighbours thus stay together, every part of a section is
    near a patch, and a grid can close the gaps. Round patches at random places, as those of `sample_patches`,
    would leave few rows or columns empty. `mass` is as in `Frame.build`.
    """
    size = defaults.sample_size
    sizes = np.array([len(rows) for rows in layout.members])
    chosen = np.ones(sizes.sum(), bool)
    if sizes.sum() <= size:
        return chosen
    # What the small sections cannot use is shared among the larger ones.
    ascending = np.sort(sizes)
    quota = np.max((size - np.cumsum(ascending) + ascending) / np.arange(len(sizes), 0, -1))
    for rows, pitch in zip(layout.members, layout.pitch, strict=True):
        if len(rows) > quota:
            points = turned(layout.coordinates[rows] / pitch, mass[rows], defaults.grid.n_turns)
            period = min(defaults.sample_period, np.sqrt(len(rows)) / defaults.sample_patches_across)
            from_centre = np.abs(points - period * np.rint(points / period)).max(axis=1)
            chosen[rows] = from_centre <= np.quantile(from_centre, quota / len(rows)) + 1e-6
    return chosen
