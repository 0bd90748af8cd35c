"""The connected pieces of domains, such as single lymphoid foci."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.runtime import Runtime
from ..profiles.image import Image
from ..spatial import shapes
from ..spatial.patches import summing
from ..spatial.units import length_factors
from ._domains import default_cell_types
from ._labels import Labelled
from ._results import says_if_stale


@says_if_stale
def domain_pieces(
    data: Any,
    *,
    key: str = "domain",
    cell_types: str | None = None,
    table_key: str | None = None,
    section_key: str | None = None,
) -> pd.DataFrame:
    """List the connected pieces of each domain, with their size, place and make-up.

    The parameters are those of `composition`, but the table need not have cell types.

    Returns
    -------
    `domain`, `section` and:

    `piece`
        Its number in that domain and section, from 1 for the largest. `locations` gives each location's.
    `n_locations`, `area`
        `attrs["unit"]` is the unit of length: µm where the scale is known. A volume has no area.
    `location`, `x`, `y`
        Its location that is nearest to its centre, and that one's coordinates.
    `neighbour`
        The domain that it borders most.
    `share_...`
        Its share of each cell type in `attrs["cell_types"]`.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 20, layout="square", pitch=10)
    >>> data.obs["rim"] = abs(data.obsm["spatial"][:, 0] - 100) > 75
    >>> sm.get.domain_pieces(data, key="rim")[["domain", "piece", "n_locations", "neighbour"]]
      domain  piece  n_locations neighbour
    0  False      1          300      True
    1   True      1           60     False
    2   True      2           40     False
    """
    with Runtime.create().running():
        return described_pieces(Labelled.of(data, key, table_key, section_key), cell_types)


def described_pieces(found: Labelled, cell_types: str | None = None) -> pd.DataFrame:
    piece = found.pieces
    layout = found.layout
    centres = summing(piece, mean=True) @ layout.coordinates
    offsets = pd.Series(np.linalg.norm(layout.coordinates - centres[piece], axis=1))
    middle = offsets.groupby(piece).idxmin().to_numpy()
    factors, unit = length_factors(found.tissue)
    table = pd.DataFrame(
        {
            "domain": found.labels[middle],
            "section": found.tissue.sections[middle],
            "piece": found.piece_numbers[middle],
            "n_locations": np.bincount(piece),
            "area": np.bincount(piece, _areas(found)) * factors[layout.sections[middle]] ** 2,
            "location": found.tissue.table.obs_names[found.rows[middle]],
            **dict(zip("xyz", layout.coordinates[middle].T, strict=False)),
            "neighbour": _commonest_neighbours(found),
        }
    )
    shares = _make_up(found, cell_types or default_cell_types(found))
    table = pd.concat([table, shares.add_prefix("share_")], axis=1).dropna(subset="domain")
    table = table.sort_values(["domain", "section", "piece"], ignore_index=True)
    table = table.astype({"domain": str, "section": str, "neighbour": object})
    table.attrs.update(unit=unit, cell_types=list(shares))
    return table


def _areas(found: Labelled) -> np.ndarray:
    layout = found.layout
    areas = np.full(len(layout.sections), np.nan)
    if layout.coordinates.shape[1] == 2:
        for rows, spacing in zip(layout.members, layout.spacings, strict=True):
            areas[rows] = shapes.location_areas(layout.coordinates[rows], spacing)
    return areas


def _commonest_neighbours(found: Labelled) -> pd.Categorical:
    source, target = found.layout.graph.nonzero()
    border = (found.codes[source] != found.codes[target]) & (found.codes[target] >= 0)
    pairs = pd.DataFrame({"piece": found.pieces[source[border]], "code": found.codes[target[border]]})
    counts = pairs.groupby(["piece", "code"]).size().sort_values(ascending=False, kind="stable")
    most = counts.reset_index("code")["code"].groupby("piece").first()
    codes = most.reindex(range(found.pieces.max() + 1), fill_value=-1)
    return pd.Categorical.from_codes(codes.to_numpy(), found.labels.categories)


def _make_up(found: Labelled, cell_types: str | None) -> pd.DataFrame:
    if cell_types is None:
        return pd.DataFrame()
    # Read as for a transfer, a part of a cohort may have no nuclei at all.
    cells = Image(cell_types).read(found.tissue, xr.Dataset())
    counts = pd.DataFrame(summing(found.pieces) @ cells.counts, columns=list(cells.classes))
    return counts.div(counts.sum(axis=1), axis=0)
