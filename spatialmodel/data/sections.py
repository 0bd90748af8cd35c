"""Notice sections that lie on top of each other, which one graph would wire together."""

import re

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..core.errors import InputError

_SECTION_NAME = re.compile(
    r"(section|slice|slide|sample|library|orig.ident|animal|mouse|rat|embryo|donor|patient|subject|specimen"
    r"|individual|replicate|bregma|puck|roi)(.?(id|name|number|no))?",
    re.IGNORECASE,
)
# These can vary within one section, unless its rows were concatenated by them.
_COVARIATE_NAME = re.compile(
    r"(.*[_. ])?(batch|condition|treatment|genotype|sex|age|stage|time.?point|experiment|data.?set|run)"
    r"(.?id)?",
    re.IGNORECASE,
)
# Cells in the optical planes of one section overlap too.
_PLANE_NAME = re.compile(r"(z|optical|focal).?(plane|level|index|stack)", re.IGNORECASE)
_BARCODE = re.compile(r"^[ACGT]{16}-(\d+)$")
_WINDOW = 1_500
_FEWEST = 30


def require_one_section(coordinates: np.ndarray, obs: pd.DataFrame, in_obs: np.ndarray) -> None:
    """Refuse locations that are several overlapping sections. `in_obs` are their rows in `obs`."""
    if sign := _repeats(coordinates) or _overlap(coordinates, obs, in_obs):
        raise InputError(
            f"These look like several sections on top of each other: {sign}. Give section_key "
            "(--section-key), the obs column that tells them apart; a constant column means one section."
        )


def libraries_in_barcodes(ids: pd.Index) -> pd.Series | None:
    """The number that `spaceranger aggr` puts after each barcode, if there are several."""
    if not _BARCODE.match(str(ids[0])):
        return None
    numbers = pd.Series(ids.str.extract(_BARCODE.pattern, expand=False))
    return numbers.astype(int) if numbers.notna().all() and numbers.nunique() > 1 else None


def require_fields_apart(coordinates: np.ndarray, fields: np.ndarray) -> None:
    """Refuse positions that start again in each field of view."""
    if are_stacked(coordinates, fields):
        raise InputError(
            "The fields of view lie on top of each other, so these are positions within each field, or on "
            "several slides. Put the positions on the slide in obsm['spatial'], or give section_key "
            "(--section-key): the column that names the slides or, to keep them apart, the fields."
        )


def are_stacked(coordinates: np.ndarray, fields: np.ndarray) -> bool:
    """Whether a location's nearest neighbour is often in another field, and nearer than on a lattice."""
    rows = _central(coordinates)
    if len(rows) < _FEWEST:
        return False
    distance, neighbours = KDTree(coordinates[rows]).query(coordinates[rows], k=9)
    is_crowded = np.quantile(distance[:, 1], 0.1) <= 0.45 * np.median(distance[:, -1]) / np.sqrt(2)
    # Of two locations at one position, either may come first.
    is_alike = (fields[rows][neighbours[:, :2]] == fields[rows][:, None]).all(axis=1)
    return bool(is_crowded and is_alike.mean() < 0.7)


def _central(coordinates: np.ndarray) -> np.ndarray:
    """A window at the centre is enough to see an overlap, and does not depend on order or rotation."""
    remoteness = ((coordinates - coordinates.mean(axis=0)) ** 2).sum(axis=1)
    last = min(_WINDOW, len(remoteness)) - 1
    return np.flatnonzero(remoteness <= np.partition(remoteness, last)[last])


def _repeats(coordinates: np.ndarray) -> str | None:
    sizes = pd.util.hash_pandas_object(pd.DataFrame(coordinates), index=False).value_counts(sort=False)
    repeated = int((sizes > 1).sum())
    return f"{repeated:,} of {len(sizes):,} positions repeat" if repeated > max(len(sizes) / 3, 3) else None


def _overlap(coordinates: np.ndarray, obs: pd.DataFrame, in_obs: np.ndarray) -> str | None:
    rows = _central(coordinates)
    rows = rows[np.unique(coordinates[rows], axis=0, return_index=True)[1]]
    if len(rows) < _FEWEST:
        return None
    points = coordinates[rows]
    rows = in_obs[rows]
    distance, neighbours = (part[:, 1:] for part in KDTree(points).query(points, k=_FEWEST))
    closest = distance[:, 0] <= np.quantile(distance[:, 0], 0.1)
    is_crowded = distance[closest, 0].mean() < 0.45 * np.median(distance[:, 3])
    for name, column in obs.items():
        if not is_crowded or _PLANE_NAME.fullmatch(str(name)):
            continue
        groups = pd.factorize(column.iloc[rows].astype(object).astype(str))[0]
        if _separates(groups, closest, neighbours, named=_is_named_as_sections(str(name), column, in_obs)):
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
    if _COVARIATE_NAME.fullmatch(name):
        return bool((np.diff(pd.factorize(column.iloc[rows])[0]) >= 0).all())
    return bool(_SECTION_NAME.fullmatch(name))


def _separates(groups: np.ndarray, closest: np.ndarray, neighbours: np.ndarray, *, named: bool) -> bool:
    """Whether groups are mixed in space as sections are, and cell types are not.

    Spots and cells keep their distance within a section, but not between sections. So the closest pairs
    of all are nearly always from different groups.
    """
    alike = groups[neighbours[:, :6]] == groups[:, None]
    if alike.mean() > 0.85 or alike.mean() < (0.005 if named else 0.05):
        return False
    expected = alike.mean() * closest.sum()
    return bool(named or (expected >= 20 and alike[closest, 0].sum() < expected / 10))


def _interleaved_lattices(points: np.ndarray, distance: np.ndarray, neighbours: np.ndarray) -> bool:
    """Whether many points have a lattice's ring of neighbours, and a stranger well inside it.

    On a lattice, each neighbour has its mirror image on the other side. A point of another lattice does not.
    """
    tree = KDTree(points)
    tolerance = 0.1 * np.median(distance[:, 3])

    def mirrored_distances(rows: np.ndarray, n_neighbours: int) -> np.ndarray:
        mirrors = 2 * points[rows, None] - points[neighbours[rows, :n_neighbours]]
        mirrored = np.isfinite(tree.query(mirrors, distance_upper_bound=tolerance)[0])
        own = distance[rows, :n_neighbours]
        # Closer than that, a point passes for its twin's mirror image.
        return np.where(mirrored & (own > 2 * tolerance), own, np.inf)

    # Only these can have a stranger nearest to them, and on a single lattice they are few.
    rows = np.flatnonzero(np.isinf(mirrored_distances(np.arange(len(points)), 1)))
    ring = np.sort(mirrored_distances(rows, neighbours.shape[1]), axis=1)
    invaded = np.isfinite(ring[:, 3]) & (ring[:, 3] < 1.1 * ring[:, 0])
    invaded &= distance[rows, 0] < 0.75 * ring[:, 0]
    if not invaded.any():
        return False
    radii = ring[invaded, 0]
    return bool(np.sum(np.abs(radii / np.median(radii) - 1) < 0.07) > max(len(points) / 3, _FEWEST))
