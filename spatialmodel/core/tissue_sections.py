"""Notice sections that lie on top of each other, which one graph would wire together."""

import re

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from .errors import InputError

_SECTION_NAME = re.compile(r"(section|slice|slide|sample|library|batch|orig.ident)(.?(id|name))?", re.I)
_WINDOW = 1_500
_FEWEST = 30


def require_one_section(coordinates: np.ndarray, obs: pd.DataFrame, in_obs: np.ndarray) -> None:
    """Refuse locations that are several overlapping sections. `in_obs` are their rows in `obs`."""
    if sign := _repeats(coordinates) or _overlap(coordinates, obs, in_obs):
        raise InputError(
            f"These look like several sections on top of each other: {sign}. Give section_key "
            "(--section-key), the obs column that tells them apart; a constant column means one section."
        )


def _repeats(coordinates: np.ndarray) -> str | None:
    sizes = pd.util.hash_pandas_object(pd.DataFrame(coordinates), index=False).value_counts(sort=False)
    repeated = int((sizes > 1).sum())
    return f"{repeated:,} of {len(sizes):,} positions repeat" if repeated > max(len(sizes) / 3, 3) else None


def _overlap(coordinates: np.ndarray, obs: pd.DataFrame, in_obs: np.ndarray) -> str | None:
    # A window at the centre is enough to see an overlap, and does not depend on order or rotation.
    remoteness = ((coordinates - coordinates.mean(axis=0)) ** 2).sum(axis=1)
    last = min(_WINDOW, len(remoteness)) - 1
    rows = np.flatnonzero(remoteness <= np.partition(remoteness, last)[last])
    rows = rows[np.unique(coordinates[rows], axis=0, return_index=True)[1]]
    if len(rows) < _FEWEST:
        return None
    points, rows = coordinates[rows], in_obs[rows]
    distance, neighbours = (part[:, 1:] for part in KDTree(points).query(points, k=_FEWEST))
    for name, column in obs.items():
        groups = pd.factorize(column.iloc[rows].astype(object).astype(str))[0]
        if _separates(groups, distance, neighbours, named=_is_named_as_sections(str(name), column, in_obs)):
            return f"the groups of obs[{name!r}] overlap"
    # One in nine random points has a neighbour three times closer than the next.
    if np.sum(3 * distance[:, 0] < distance[:, 1]) > max(0.4 * len(points), 2 * _FEWEST):
        return "most locations have a twin beside them"
    if {"array_row", "array_col"} <= set(obs.columns):
        sizes = obs.iloc[rows].value_counts(["array_row", "array_col"])
        if (sizes > 1).sum() > len(sizes) / 3:
            return "obs['array_row'] and obs['array_col'] repeat"
    if _interleaved_lattices(points, distance, neighbours):
        return "the locations form two or more interleaved lattices"
    return None


def _is_named_as_sections(name: str, column: pd.Series, rows: np.ndarray) -> bool:
    if not _SECTION_NAME.fullmatch(name):
        return False
    # A batch can be a covariate within one section, unless its rows were concatenated.
    return "batch" not in name.lower() or bool((np.diff(pd.factorize(column.iloc[rows])[0]) >= 0).all())


def _separates(groups: np.ndarray, distance: np.ndarray, neighbours: np.ndarray, *, named: bool) -> bool:
    """Whether groups are mixed in space as sections are, and cell types are not.

    Spots and cells keep their distance within a section, but not between sections. So the closest pairs
    of all are nearly always from different groups.
    """
    alike = groups[neighbours[:, :6]] == groups[:, None]
    closest = distance[:, 0] <= np.quantile(distance[:, 0], 0.1)
    if alike.mean() > 0.85 or alike.mean() < 0.05:
        return False
    crowded = distance[closest, 0].mean() < 0.45 * np.median(distance[:, 3])
    expected = alike.mean() * closest.sum()
    return bool(crowded and (named or (expected >= 20 and alike[closest, 0].sum() < expected / 10)))


def _interleaved_lattices(points: np.ndarray, distance: np.ndarray, neighbours: np.ndarray) -> bool:
    """Whether many points have a lattice's ring of neighbours, and a stranger well inside it.

    On a lattice, each neighbour has its mirror image on the other side. A point of another lattice does not.
    """
    mirrors = 2 * points[:, None] - points[neighbours]
    tolerance = 0.1 * np.median(distance[:, 3])
    mirrored = np.isfinite(KDTree(points).query(mirrors, distance_upper_bound=tolerance)[0])
    mirrored &= distance > 2 * tolerance  # Closer than that, a point passes for its twin's mirror image.
    ring = np.sort(np.where(mirrored, distance, np.inf), axis=1)
    invaded = np.isfinite(ring[:, 3]) & (ring[:, 3] < 1.1 * ring[:, 0]) & (distance[:, 0] < 0.75 * ring[:, 0])
    if not invaded.any():
        return False
    radii = ring[invaded, 0]
    return bool(np.sum(np.abs(radii / np.median(radii) - 1) < 0.07) > max(len(points) / 3, _FEWEST))
