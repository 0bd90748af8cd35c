"""Makes the tables of the parts, of the sample and of the whole cohort agree in their layout."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ...data.tissue import PART_KEY, Tissue
from ...io.assembly import assemble, scenes_of
from ...io.conforming import blank_like
from ...io.merging import concatenated, merge
from ...io.stores.opening import quiet_libraries
from ...io.stores.writing import write
from ...results import slots
from ...results.inputs import USED, snapshot
from .parts import rows_of

#: The entries of `uns` that differ between the parts.
OF_A_PART = "spatialdata_attrs", PART_KEY


def save_elements(data: Any, names: Collection[str], path: Path) -> None:
    """Write some elements as a store, unless there are none."""
    from spatialdata import SpatialData

    if names:
        with quiet_libraries():
            write(SpatialData.init_from_elements({name: data[name] for name in names}), path)


def joined_samples(samples: Mapping[str, AnnData], prepared: Collection[str], *, of_one_table: bool) -> Any:
    """The parts' samples as one table, which decides the cohort's genes, ids and columns.

    `prepared` are the entries of `obsm` that the run added, such as the appearance.
    """
    parts = list(samples.values())
    with quiet_libraries():
        if of_one_table:
            table = concatenated(parts, merge="first", pairwise=True)
            table.uns = dict(parts[0].uns)
            if annotated := table.uns.get("spatialdata_attrs"):
                regions = table.obs[annotated["region_key"]].astype(str).unique().tolist()
                table.uns["spatialdata_attrs"] = {**annotated, "region": regions}
        else:
            for part in parts:
                del part.uns["spatialdata_attrs"]
                part.uns[PART_KEY] = part.obs["library_id"].iloc[0]
            added = [{key: part.obsm.pop(key) for key in prepared if key in part.obsm} for part in parts]
            tissues = {name: Tissue.of(part) for name, part in samples.items()}
            inputs = {name: (tissue, scenes_of(tissue)) for name, tissue in tissues.items()}
            table = assemble(*merge(inputs, are_named=True), named=True)["table"]
            for part in parts:
                table.uns = {**part.uns, **table.uns}
            for key in prepared:
                table.obsm[key] = _stacked([own.get(key) for own in added], parts, table.obs_names)
    table.uns[PART_KEY] = ""
    return table


def _stacked(entries: Sequence[Any], parts: Sequence[AnnData], ids: pd.Index) -> Any:
    """A part without the entry, as it has no image, gets missing values. A class that it lacks gets 0."""
    present = [entry for entry in entries if entry is not None]
    first = present[0]
    if isinstance(first, pd.DataFrame):
        columns = list(dict.fromkeys(name for entry in present for name in entry))
        entries = [None if own is None else own.reindex(columns=columns, fill_value=0) for own in entries]
        first = first.reindex(columns=columns)
    pairs = zip(entries, parts, strict=True)
    values = np.vstack([blank_like(first, part.obs_names) if own is None else own for own, part in pairs])
    return pd.DataFrame(values, ids, first.columns) if isinstance(first, pd.DataFrame) else values


def first_rows(table: AnnData) -> AnnData:
    """A row of each section and region."""
    names = ["library_id", table.uns.get("spatialdata_attrs", {}).get("region_key")]
    columns = table.obs.filter(items=list(dict.fromkeys(names)))
    with quiet_libraries():
        return rows_of(table, ~columns.assign(_=0).duplicated().to_numpy())


def write_blank(table: AnnData, key: str, model: AnnData) -> None:
    """Give a table the result that `model` has under `key`, with missing values by location."""
    tissue = Tissue.of(table)
    estimates, settings = slots.stored(model, key)
    if "location" in estimates.dims:
        fill = {name: slots.missing_value(variable) for name, variable in estimates.items()}
        none = estimates.isel(location=[]).assign_coords(location=np.empty(0, object))
        estimates = none.reindex(location=tissue.locations.to_numpy(object), fill_value=fill)
    copy = None
    if (inputs := slots.stored_inputs(model, key)) is not None:
        reads = {place: inputs.frame[name].dtype == "category" for name, place in inputs.places.items()}
        copy = snapshot(tissue, reads, np.zeros(table.n_obs, bool) if USED in inputs.frame else None)
    slots.write(tissue, key, slots.with_own_ids(estimates, tissue), settings, copy)
