"""The last stage: each part writes its own rows of the cohort's store."""

from pathlib import Path

import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from ...core.staging import duplicate
from ...io.stores.opening import SPATIAL_KINDS
from ...io.stores.stacking import close, elements_in, lay_out, write_rows
from ...report.sections import Known
from .. import outputs
from ..analysis import Workers
from . import scratch, tables
from .work import Part, Work, facts_in, with_elements

_STORE = "result.zarr"


def lay_out_store(work: Work, template: AnnData, numbered: list[str], folder: Path) -> None:
    """What each part has numbered for itself in the columns `numbered`, such as zones, is numbered on."""
    extents = [scratch.load(part.analysed, "extent") for part in work.parts]
    numbers: list[dict[str, pd.Index]] = [{} for _ in extents]
    for column in numbered:
        first = 1
        for part, extent, own in zip(work.parts, extents, numbers, strict=True):
            stop = first + part.outcome["n_labels"].get(column, 0)
            own[column] = extent.categories[f"obs/{column}"] = pd.RangeIndex(first, stop).astype(str)
            first = stop
    stores = [part.analysed / "elements.zarr" for part in work.parts]
    stores += [part.prepared / "elements.zarr" for part in work.parts]
    elements = [element for store in stores for element in elements_in(store)]
    for place in work.prepared:
        elements += elements_in(place / "rest.zarr", (*SPATIAL_KINDS, "tables"))
    attrs = scratch.load(next(iter(work.prepared)), "attrs")
    stack = lay_out(template, work.parts[0].facts["table"], attrs, extents, elements, folder / _STORE)
    scratch.save(stack, folder, "stack")
    for index, own in enumerate(numbers):
        scratch.save(own, folder, f"numbers-{index}")


def store_part(work: Work, index: int, folder: Path, workers: Workers) -> None:
    table = _finished_table(work, work.parts[index])
    for column, numbers in scratch.load(work.joined, f"numbers-{index}").items():
        table.obs[column] = table.obs[column].cat.remove_unused_categories().cat.rename_categories(numbers)
    rest = write_rows(
        scratch.load(work.joined, "stack"), work.joined / _STORE, index, table, folder / "chunks"
    )
    scratch.save(rest, folder, "rest")


def join_tables(work: Work, folder: Path, workers: Workers) -> None:
    (folder / "outputs").mkdir()
    outputs.join_by_location([part.analysed / "outputs" for part in work.parts], folder / "outputs")


def close_store(work: Work, folder: Path, workers: Workers) -> None:
    store = folder / "outputs" / _STORE
    duplicate(work.joined / _STORE, store)
    rest = (piece for part in work.parts for piece in scratch.load(part.written, "rest"))
    close(scratch.load(work.joined, "stack"), store, (part.written / "chunks" for part in work.parts), rest)


def finished(work: Work, part: Part) -> Known:
    """A part with all its results and elements, once the cohort is joined."""
    data = with_elements(_finished_table(work, part), part.prepared, part.analysed)
    return Known(data, scratch.load(part.analysed, "pieces"))


def _finished_table(work: Work, part: Part) -> AnnData:
    """With the part's own results by location, and the cohort's others."""
    results = scratch.load(part.analysed, "results")
    template = scratch.load(work.joined, "template")
    for key in facts_in(work.joined)["keys"]:
        if key not in part.outcome["keys"].values():
            tables.write_blank(results, key, template)
    table = work.table(part)
    table.obs = results.obs
    table.obsm = results.obsm
    table.obsp = {name: sp.csr_matrix((table.n_obs,) * 2) for name in template.obsp} | dict(results.obsp)
    table.var = template.var
    table.varm = template.varm
    table.uns = {**template.uns, **{key: table.uns[key] for key in tables.OF_A_PART if key in table.uns}}
    return table
