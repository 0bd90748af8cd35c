"""Join several inputs into one table of sections."""

from functools import reduce

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from ..core.errors import InputError, listing
from ..core.tissue import Tissue, match_genes
from .assembly import INSTANCE_KEY, REGION_KEY, Scene
from .names import element_names, logger, shallow_copy

_LEAST_SHARED = 0.1


def merge(inputs: dict[str, tuple[Tissue, dict[str, Scene]]]) -> tuple[AnnData, dict[str, Scene]]:
    """Stack the tables on the genes that all have, with each section's name in `obs["library_id"]`."""
    positions = _shared_genes({name: tissue.genes for name, (tissue, _) in inputs.items()})
    first = next(iter(inputs.values()))[0].table
    genes = next(iter(positions.values()))
    has_in_tissue = any("in_tissue" in tissue.table.obs for tissue, _ in inputs.values())
    labels = [
        name if len(own) == 1 else f"{name}-{inner}" for name, (_, own) in inputs.items() for inner in own
    ]
    free_names = iter(element_names(labels))
    tables: list[AnnData] = []
    scenes: dict[str, Scene] = {}
    for name, (tissue, own) in inputs.items():
        sections = {inner: next(free_names) for inner in own}
        scenes |= {sections[inner]: scene for inner, scene in own.items()}
        table = shallow_copy(tissue.table)
        table.raw = None
        table.obs = table.obs.drop(columns=[REGION_KEY, INSTANCE_KEY], errors="ignore")
        table.obs["library_id"] = np.asarray(tissue.named_sections.rename_categories(sections))
        if has_in_tissue:
            table.obs["in_tissue"] = tissue.in_tissue.astype(np.int8)
        table.obsm["spatial"] = tissue.coordinates
        table.uns = {key: table.uns[key] for key in ("spot_diameter", "microns_per_unit") if key in table.uns}
        table.var = pd.DataFrame(index=pd.RangeIndex(table.n_vars).astype(str))
        table = table[:, positions[name]].copy()
        table.var_names = pd.RangeIndex(len(genes)).astype(str)
        tables.append(table)
    _align_compositions(tables)
    if len({table.obsm["spatial"].shape[1] for table in tables}) > 1:
        raise InputError("Some inputs have two coordinates and others three.")
    merged = anndata.concat(tables, uns_merge="same")
    merged.var = first.var.iloc[genes].copy()
    merged.obs["library_id"] = pd.Categorical(merged.obs["library_id"], list(scenes))
    if not merged.obs_names.is_unique:
        merged.obs_names = [f"{id_}-{section}" for id_, section in merged.obs["library_id"].items()]
    return merged, scenes


def _shared_genes(genes: dict[str, pd.Index]) -> dict[str, np.ndarray]:
    """Where each input has the genes that all measured. An unmeasured gene is not a count of zero."""
    wanted = next(iter(genes.values()))
    positions = {name: match_genes(wanted, own) for name, own in genes.items()}
    shared = reduce(np.logical_and, (found >= 0 for found in positions.values()))
    sizes = ", ".join(f"{name} has {len(own):,}" for name, own in genes.items())
    if shared.sum() < _LEAST_SHARED * min(map(len, genes.values())):
        examples = " and ".join(listing(own, 2) for own in genes.values())
        raise InputError(
            f"The inputs share only {shared.sum():,} genes ({sizes}). Their names are {examples}."
        )
    if shared.sum() < max(map(len, genes.values())):
        logger.warning("Kept the %s genes that every input has (%s).", f"{shared.sum():,}", sizes)
    return {name: found[shared] for name, found in positions.items()}


def _align_compositions(tables: list[AnnData]) -> None:
    """A cell type that one section lacks, unlike a gene, was looked for and counted zero times."""
    frames = [table.obsm.get("composition") for table in tables]
    if all(isinstance(frame, pd.DataFrame) for frame in frames):
        types = reduce(pd.Index.union, (frame.columns for frame in frames))
        for table, frame in zip(tables, frames, strict=True):
            table.obsm["composition"] = frame.reindex(columns=types, fill_value=0)
    elif len({frame is None for frame in frames}) > 1:
        logger.warning("Only some of the inputs have a composition, so it was left out.")
