"""Every result by location, in one table."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.runtime import Runtime
from ..data.genes import unique_names
from ..data.tissue import Tissue
from ..io.export import original_ids
from ..results import slots
from ..results.inheritance import tissue_of
from ..results.kinds import kind_at, kind_named
from ..results.staleness import why_stale
from ._labels import Labelled
from ._results import says_if_stale


@says_if_stale
def locations(data: Any, *, table_key: str | None = None, section_key: str | None = None) -> pd.DataFrame:
    """One row for each location, with its place and its results. A run writes it as `locations.csv`.

    Results that are out of date are left out, but for domains.

    Returns
    -------
    `location`, `section`, `x`, `y` and, as far as the table has them:

    `domain`, `domain_confidence`, `domain_zone`, `domain_piece`
        The last is the `piece` of `domain_pieces`.
    `module_1`, `module_2`, ...
        The modules' maps.
    `cell_types_label`, `cell_types_...`
        A spot has a column for each type's share. A cell has `cell_types_probability`, that of its label.

    Any other result's columns begin with its key. `cell_id` is the instrument's id, if `location` is not.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 20)
    >>> fit = sm.tl.distance(data, "domain 2", "true_domain")
    >>> list(sm.get.locations(data))
    ['location', 'section', 'x', 'y', 'distance', 'distance_inside']
    """
    tissue = tissue_of(data, None, table_key, section_key)
    with Runtime.create().running():
        return by_location(tissue, labelled_domains(tissue))


def labelled_domains(tissue: Tissue) -> dict[str, Labelled]:
    """Each result of the kind "domains" that gives any location a label."""
    keys = (key for key in slots.stored_keys(tissue.table) if kind_at(tissue.table, key).name == "domains")
    return {key: Labelled.of(tissue, key, None, None) for key in keys if tissue.obs(key).notna().any()}


def by_location(tissue: Tissue, domains: dict[str, Labelled]) -> pd.DataFrame:
    table = tissue.table
    columns: list[tuple[str, Any]] = [("location", table.obs_names), ("section", tissue.named_sections)]
    if "cell_id" in table.obs and not (ids := original_ids(tissue, "cell_id")).equals(table.obs_names):
        columns.append(("cell_id", ids))
    columns += zip("xyz", _coordinates(tissue).T, strict=False)
    for key in sorted(slots.stored_keys(table), key=lambda key: (key not in domains, key)):
        if kind_at(table, key).name == "domains" or why_stale(tissue, key) is None:
            columns += _columns(table, key).items()
        if (found := domains.get(key)) is not None:
            numbers = pd.Series(found.piece_numbers, found.rows, "Int32")[found.codes >= 0]
            columns.append((f"{key}_piece", numbers.reindex(range(table.n_obs)).array))
    names, values = zip(*columns, strict=True)
    return pd.DataFrame(dict(zip(unique_names(names), values, strict=True)))


def maps_of(table: Any, key: str) -> dict[str, np.ndarray]:
    """The columns of a result that has several values for each location, such as `module_1`."""
    return _maps(slots.stored(table, key).estimates, key)


def _maps(estimates: xr.Dataset, key: str) -> dict[str, np.ndarray]:
    value = estimates.get("value")
    if value is None or value.ndim != 2 or value.dims[0] != "location" or "categories" in value.attrs:
        return {}
    labels = map(str, value[value.dims[1]].to_numpy())
    names = [label if label.startswith(f"{key.removesuffix('s')}_") else f"{key}_{label}" for label in labels]
    return dict(zip(names, value.to_numpy().T, strict=True))


def _columns(table: Any, key: str) -> dict[str, Any]:
    kind = kind_named(slots.kind_of(table, key))  # A part of a cohort may lack the required estimates.
    estimates = slots.stored(table, key).estimates
    shown = kind.shown_by_location(estimates)
    names = [str(name) for name, item in shown.items() if item.dims == ("location",)]
    if kind.name == "domains":
        names = [name for name in ("value", "confidence", "zone") if name in names]
    columns = {}
    for name in names:
        column = slots.slot_name(key, name)
        columns[column] = table.obs[column].array if name in estimates else shown[name].to_numpy()
    return columns | _maps(shown, key)


def _coordinates(tissue: Tissue) -> np.ndarray:
    """Spots outside the tissue may have none."""
    if tissue.in_tissue.all():
        return tissue.coordinates
    inside = tissue.subset(tissue.in_tissue).coordinates
    return pd.DataFrame(inside, np.flatnonzero(tissue.in_tissue)).reindex(range(len(tissue))).to_numpy()
