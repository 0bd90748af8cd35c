"""Tables of any column of labels, computed from the labels as they are now."""

from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.errors import InputError
from ..core.runtime import Runtime
from ..models.composition import Shares, estimate_shares, probability_richer
from ..profiles.image import Image
from ..results import slots
from ..results.compositions import holds_shares
from ..results.kinds import kind_at
from ..spatial import shapes
from ..spatial.units import length_factors
from ._labels import Labelled
from ._results import says_if_stale


@says_if_stale
def composition(
    data: Any,
    *,
    key: str = "domain",
    cell_types: str | None = None,
    table_key: str | None = None,
    section_key: str | None = None,
) -> pd.DataFrame:
    """Each domain's share of each cell type, with a 95% interval.

    The interval comes from the spread between six compact blocks of the domain, or between its
    sections where there are more. So it is wide for a type that lies in patches.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    key
        Any `obs` column of labels.
    cell_types
        An `obs` column of cell types, or an `obsm` key of counts by class. By default it is the
        `composition` of the fit, or else `obsm["composition"]`, or else the shares of `sm.tl.cell_types`.
    table_key, section_key
        As in `spatialmodel.fit`. By default, sections are those of the fit.

    Returns
    -------
    `domain`, `cell_type`, `mean`, `lower` and `upper`. They are missing for a domain without cells.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 20, n_domains=2)
    >>> data.obs["kind"] = ["a", "b", "b", "b"] * 100
    >>> sm.get.composition(data, key="true_domain", cell_types="kind")["mean"].round(1).tolist()
    [0.2, 0.8, 0.2, 0.8]
    """
    found = Labelled.of(data, key, table_key, section_key)
    if cell_types is None and (stored := _stored_composition(found)) is not None:
        return stored[["mean", "lower", "upper"]].to_dataframe(["domain", "cell_type"]).reset_index()
    shares, classes = _shares(found, cell_types)
    tables = []
    for domain, own in shares.items():
        lower, upper = own.interval
        columns = {"domain": domain, "cell_type": classes, "mean": own.mean, "lower": lower, "upper": upper}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


@says_if_stale
def enrichment_probability(
    data: Any,
    *,
    key: str = "domain",
    cell_types: str | None = None,
    table_key: str | None = None,
    section_key: str | None = None,
) -> pd.DataFrame:
    """The probability that a cell type has a larger share in one domain than in another.

    It compares the distributions behind the intervals of `composition`, and takes the same parameters.

    Returns
    -------
    `cell_type`, `domain`, `other` and `probability`, for each ordered pair of domains.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 20, n_domains=2)
    >>> data.obs["kind"] = data.obs["true_domain"].map({"domain 1": "a", "domain 2": "b"})
    >>> table = sm.get.enrichment_probability(data, key="true_domain", cell_types="kind")
    >>> table["probability"].round(3).tolist()
    [1.0, 0.0, 0.0, 1.0]
    """
    found = Labelled.of(data, key, table_key, section_key)
    if cell_types is None and (stored := _stored_composition(found)) is not None:
        table = stored["richer"].rename(other_domain="other").transpose("cell_type", ...)
        return table.to_dataframe("probability").reset_index().query("domain != other").reset_index(drop=True)
    shares, classes = _shares(found, cell_types)
    richer = probability_richer(list(shares.values()))
    rows = [
        (name, found.names[first], found.names[second], richer[first, second, k])
        for k, name in enumerate(classes)
        for first, second in permutations(range(len(shares)), 2)
    ]
    return pd.DataFrame(rows, columns=["cell_type", "domain", "other", "probability"])


@says_if_stale
def domain_sections(
    data: Any, *, key: str = "domain", table_key: str | None = None, section_key: str | None = None
) -> pd.DataFrame:
    """Count the locations of any column of labels, as domains × sections.

    Examples
    --------
    >>> sm.get.domain_sections(sm.datasets.tissue(400, 20), key="true_domain")["section"].tolist()
    [100, 100, 100, 100]
    """
    found = Labelled.of(data, key, table_key, section_key)
    sections = found.tissue.named_sections
    columns = pd.Index(sections.categories, dtype=object, name="section")
    return _crossed(found.codes, sections.codes, found.names, columns)


@says_if_stale
def domain_contacts(
    data: Any, *, key: str = "domain", table_key: str | None = None, section_key: str | None = None
) -> pd.DataFrame:
    """Count the pairs of neighbours of any column of labels, as domains × domains.

    The diagonal has the pairs within a domain.

    Examples
    --------
    >>> contacts = sm.get.domain_contacts(sm.datasets.tissue(400, 20), key="true_domain")
    >>> (contacts.loc["domain 1"] > 0).tolist()
    [True, True, False, False]
    """
    found = Labelled.of(data, key, table_key, section_key)
    with Runtime.create().running():
        source, target = found.layout.graph.nonzero()
    pairs = _crossed(
        found.codes[source], found.codes[target], found.names, found.names.rename("other_domain")
    )
    # The graph holds each pair in both directions.
    return pairs // (1 + np.eye(len(pairs), dtype=np.int64))


@says_if_stale
def domain_shapes(
    data: Any, *, key: str = "domain", table_key: str | None = None, section_key: str | None = None
) -> pd.DataFrame:
    """Measure each domain of any column of labels in each section, on a Delaunay triangulation.

    Returns
    -------
    `domain`, `section`, `n_locations`, `area`, `border_length` (with other domains; the tissue's edge is no
    border), `n_pieces`, and `largest_piece`, its share of the locations. `attrs["unit"]` is the unit of
    length: µm where the scale is known.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 20, layout="square", pitch=10)
    >>> data.obs["side"] = data.obsm["spatial"][:, 0] > 50
    >>> sm.get.domain_shapes(data, key="side")[["area", "border_length", "n_pieces"]].round()
          area  border_length  n_pieces
    0  10000.0          190.0         1
    1  30000.0          190.0         1
    """
    found = Labelled.of(data, key, table_key, section_key)
    layout = found.layout
    if layout.coordinates.shape[1] > 2:
        raise InputError("Shapes are measured in a plane, and obsm['spatial'] has three columns that vary.")
    factors, unit = length_factors(found.tissue)
    with Runtime.create().running():
        piece = found.pieces
    tables = []
    for section, rows in enumerate(layout.members):
        points = layout.coordinates[rows]
        spacing = layout.spacings[section]
        triangles = shapes.triangulate(points, spacing)
        area = shapes.location_areas(points, spacing, triangles) * factors[section] ** 2
        border = shapes.border_lengths(points, triangles, found.codes[rows], len(found.names))
        members = pd.DataFrame({"domain": found.labels[rows], "area": area, "piece": piece[rows]})
        by_domain = members.groupby("domain", observed=True)
        columns = {
            "section": layout.section_names[section],
            "n_locations": by_domain.size(),
            "area": by_domain["area"].sum(),
            "border_length": pd.Series(border * factors[section], found.names),
            "n_pieces": by_domain["piece"].nunique(),
            "largest_piece": by_domain["piece"].agg(lambda own: own.value_counts(normalize=True).max()),
        }
        tables.append(pd.DataFrame(columns, by_domain.size().index))
    table = pd.concat(tables).sort_index(kind="stable").reset_index().astype({"domain": str})
    table.attrs["unit"] = unit
    return table


def _stored_composition(found: Labelled) -> xr.Dataset | None:
    """Results of format 1 hold their composition, which stands while their labels are as they were fitted."""
    table = found.tissue.table
    if found.key not in slots.stored_keys(table) or int(table.uns[found.key]["format_version"]) > 1:
        return None
    estimates = slots.stored(table, found.key).estimates
    if not kind_at(table, found.key).has(estimates, "composition"):
        return None
    if estimates["sizes"].sum("section").to_series().to_dict() != found.labels.value_counts().to_dict():
        return None
    return estimates.rename({f"composition_{name}": name for name in ("mean", "lower", "upper", "richer")})


def default_cell_types(found: Labelled) -> str | None:
    """The composition of the fit, or else the nuclei's, or else the shares of `sm.tl.cell_types`."""
    table = found.tissue.table
    if (fitted := found.fitted_with.get("composition")) not in (None, "auto"):
        return fitted if fitted in table.obsm or fitted in table.obs else None
    if "composition" in table.obsm or "composition" in table.obs:
        return "composition"
    return "cell_types" if holds_shares(table, "cell_types") else None


def _shares(found: Labelled, cell_types: str | None) -> tuple[dict[str, Shares], list[str]]:
    """Each domain's shares, and the names of the types."""
    if (cell_types := cell_types or default_cell_types(found)) is None:
        fitted = found.fitted_with.get("composition")
        raise InputError(
            f"The table has no composition called {'composition' if fitted in (None, 'auto') else fitted!r}. "
            "Run sm.pp.composition or sm.tl.cell_types, or give cell_types: an obs column of types, or an "
            "obsm key of counts."
        )
    cells = Image(cell_types).extract(found.tissue, Runtime.current()).value
    coordinates = found.tissue.coordinates
    sections = found.tissue.named_sections.codes
    members = pd.Series(found.codes).groupby(found.codes).indices
    shares = {}
    for code, name in enumerate(found.names):
        rows = members[code]
        shares[name] = estimate_shares(cells.counts[rows], coordinates[rows], sections[rows])
    return shares, list(cells.classes)


def _crossed(rows: np.ndarray, columns: np.ndarray, index: pd.Index, names: pd.Index) -> pd.DataFrame:
    """Count pairs of codes, but for those with a missing one."""
    known = (rows >= 0) & (columns >= 0)
    counts = np.bincount(rows[known] * len(names) + columns[known], minlength=len(index) * len(names))
    return pd.DataFrame(counts.reshape(len(index), len(names)), index, names)
