"""Join several inputs into one table of sections."""

from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from ..core.errors import InputError, listing
from ..data.counts import looks_like_counts
from ..data.genes import MEASURED_KEY, WHOLE_TRANSCRIPTOME, find_genes, infer_measured, unique_names
from ..data.tissue import Tissue
from ..results.notes import tell
from ..spatial.units import microns_per_unit
from .assembly import INSTANCE_KEY, REGION_KEY, Scene
from .gene_union import unite
from .names import element_names

_LEAST_SHARED = 0.1
#: A section that should have this many counts of a gene does not miss it by chance.
_PLENTY = 25
#: So many genes may be absent together for a reason of their own, as those of the Y chromosome are.
_FEW = 9


class _Genes(NamedTuple):
    """The merged table's `var`, and the columns in it of each input's genes."""

    var: pd.DataFrame
    columns: dict[str, np.ndarray]


def merge(
    inputs: dict[str, tuple[Tissue, dict[str, Scene]]], *, are_named: bool = False
) -> tuple[AnnData, dict[str, Scene]]:
    """Stack the tables on every gene and every column of `obs` that any has.

    `obs["library_id"]` names each row's section, and `varm["measured"]` the genes that each section measured.
    A section is named after its input, unless the sections `are_named` already.
    """
    tissues = {name: tissue for name, (tissue, _) in inputs.items()}
    labels = [
        inner if are_named else name if len(own) == 1 else f"{name}-{inner}"
        for name, (_, own) in inputs.items()
        for inner in own
    ]
    sections = element_names(labels)
    scenes = dict(zip(sections, (scene for _, own in inputs.values() for scene in own.values()), strict=True))
    genes, raw_genes = _all_genes(tissues)
    has_in_tissue = any("in_tissue" in tissue.table.obs for tissue in tissues.values())
    free_names = iter(sections)
    tables = []
    scales: dict[str, float] = {}
    for tissue in tissues.values():
        renaming = {inner: next(free_names) for inner in tissue.named_sections.categories}
        scales |= {
            new: scale.microns for old, new in renaming.items() if (scale := microns_per_unit(tissue, old))
        }
        tables.append(_annotations(tissue, renaming, has_in_tissue))
    _align_compositions(tables)
    if len({table.obsm["spatial"].shape[1] for table in tables}) > 1:
        raise InputError("Some inputs have two coordinates and others three.")
    _align_annotations(tables)
    merged = concatenated(tables, uns_merge="same")
    matrices = _stacked({name: tissue.table for name, tissue in tissues.items()}, genes)
    merged = AnnData(
        matrices.X, merged.obs, genes.var, merged.uns, obsm=dict(merged.obsm), layers=_layers(matrices)
    )
    if raw_genes is not None:
        raws = {name: AnnData(raw_of(tissue.table).X) for name, tissue in tissues.items()}
        merged.raw = AnnData(_stacked(raws, raw_genes).X, var=raw_genes.var)
    merged.obs["library_id"] = pd.Categorical(merged.obs["library_id"], sections)
    if not merged.obs_names.is_unique:
        merged.obs_names = [f"{id_}-{section}" for id_, section in merged.obs["library_id"].items()]
    merged.varm[MEASURED_KEY] = pd.DataFrame(
        _measured(tissues, genes, raw_genes).T, genes.var.index, sections
    )
    for tissue in tissues.values():
        for key in set(tissue.appearances) & set(merged.obsm):
            merged.uns[key] = {"encoder": tissue.table.uns[key]["encoder"]}
    if scales:
        is_common = len(scales) == len(sections) and len(set(scales.values())) == 1
        merged.uns["microns_per_unit"] = scales[sections[0]] if is_common else scales
    return merged, scenes


def concatenated(tables: list[AnnData], **options: Any) -> AnnData:
    """`anndata.concat`, which from 0.14 sorts even the categories that all tables have in one order."""
    joined = anndata.concat(tables, **options)
    first = tables[0].obs.select_dtypes("category")
    for name in joined.obs.select_dtypes("category").columns.intersection(first.columns):
        order = first[name].cat.categories
        if set(order) == set(joined.obs[name].cat.categories):
            joined.obs[name] = joined.obs[name].cat.reorder_categories(order.tolist())
    return joined


def raw_of(table: AnnData) -> Any:
    """A table's `raw`. One that has none is still as it was read."""
    return table if table.raw is None else table.raw


def with_columns(obs: pd.DataFrame, dtypes: pd.Series) -> pd.DataFrame:
    """An `obs` with exactly these columns. Those that it lacks are missing values of their type."""
    blanks = {
        name: pd.Series(index=obs.index, dtype=dtype) for name, dtype in dtypes.items() if name not in obs
    }
    return pd.DataFrame(
        {name: (blanks if name in blanks else obs)[name].array for name in dtypes.index}, obs.index
    )


def _align_annotations(tables: list[AnnData]) -> None:
    """Give every table the columns that only some have, in a type that can be missing and be saved."""
    dtypes = {}
    for name in dict.fromkeys(name for table in tables for name in table.obs):
        holders = [table for table in tables if name in table.obs]
        if len(holders) < len(tables):
            kinds = {table.obs[name].dtype.kind for table in holders}
            for table in holders:
                table.obs[name] = _nullable(table.obs[name], kinds)
        dtypes[name] = holders[0].obs[name].dtype
    for table in tables:
        table.obs = with_columns(table.obs, pd.Series(dtypes))


def _nullable(values: pd.Series, kinds: set[str]) -> Any:
    """`kinds` are those of the column's types in all inputs."""
    if kinds == {"b"}:
        return values.astype("boolean").array
    if kinds <= set("biuf"):
        return values.to_numpy(np.float64, na_value=np.nan)
    labels = pd.Categorical(values)
    return labels.rename_categories(unique_names(labels.categories))


def _annotations(tissue: Tissue, sections: dict[str, str], has_in_tissue: bool) -> AnnData:
    """An input's table without its genes."""
    own = tissue.table
    obs = own.obs.drop(columns=[REGION_KEY, INSTANCE_KEY], errors="ignore")
    obs["library_id"] = np.asarray(tissue.named_sections.rename_categories(sections))
    if has_in_tissue:
        obs["in_tissue"] = tissue.in_tissue.astype(np.int8)
    uns = {"spot_diameter": own.uns["spot_diameter"]} if "spot_diameter" in own.uns else {}
    return AnnData(obs=obs, obsm={**own.obsm, "spatial": tissue.coordinates}, uns=uns)


def _all_genes(tissues: dict[str, Tissue]) -> tuple[_Genes, _Genes | None]:
    """The genes of the merged table and, if any input has a `raw`, those of its `raw`, which begin alike."""
    tables = [tissue.table for tissue in tissues.values()]
    listed = [tissue.table.var.assign(is_gene=tissue.is_gene) for tissue in tissues.values()]
    var, positions = unite(listed)
    genes = _Genes(
        var.drop(columns="is_gene") if var["is_gene"].all() else var,
        dict(zip(tissues, positions, strict=True)),
    )
    _require_overlap(tissues, genes.columns)
    if all(table.raw is None for table in tables):
        return genes, None
    raw_var, (_, *positions) = unite([genes.var, *(raw_of(table).var for table in tables)])
    return genes, _Genes(raw_var, dict(zip(tissues, positions, strict=True)))


def _require_overlap(tissues: dict[str, Tissue], columns: dict[str, np.ndarray]) -> None:
    genes = {name: columns[name][tissue.is_gene] for name, tissue in tissues.items()}
    n_shared = len(reduce(np.intersect1d, genes.values()))
    if n_shared < _LEAST_SHARED * min(map(len, genes.values())):
        sizes = ", ".join(f"{name} has {len(own):,}" for name, own in genes.items())
        examples = " and ".join(listing(tissue.genes, 2) for tissue in tissues.values())
        raise InputError(f"The inputs share only {n_shared:,} genes ({sizes}). Their names are {examples}.")


def _layers(table: AnnData) -> dict[str, Any]:
    return {name: layer for name, layer in table.layers.items() if name is not None}


def _stacked(tables: dict[str, AnnData], genes: _Genes) -> AnnData:
    """X and the layers that every input has, with zeros where an input lacks a gene."""
    # The join sorts these names, which then spares a copy.
    names = np.array([f"{column:07}" for column in range(len(genes.var))], object)
    shared = set.intersection(*(set(_layers(table)) for table in tables.values()))
    parts = []
    for name, table in tables.items():
        var = pd.DataFrame(index=names[genes.columns[name]])
        layers = {layer: table.layers[layer] for layer in shared}
        parts.append(AnnData(table.X, table.obs[[]], var, layers=layers))
    stacked = anndata.concat(parts, join="outer", fill_value=0, index_unique="-")
    order = stacked.var_names.get_indexer(names)
    return stacked if (np.diff(order) > 0).all() else stacked[:, order].copy()


def _measured(tissues: dict[str, Tissue], genes: _Genes, raw_genes: _Genes | None) -> np.ndarray:
    """Sections × genes. A panel measured the genes that it lists, and a whole transcriptome the others too.

    The exception is a whole transcriptome whose counts show that it lacks genes, as a set of probes does.
    """
    columns = genes.columns
    is_gene = find_genes(genes.var)
    n_genes = len(is_gene)
    sizes = [len(tissue.named_sections.categories) for tissue in tissues.values()]
    rows = dict(zip(tissues, np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]), strict=True))
    listed = np.zeros((sum(sizes), n_genes), bool)
    measured = listed.copy()
    for name, tissue in tissues.items():
        listed[np.ix_(rows[name], columns[name])] = True
        measured[np.ix_(rows[name], columns[name])] = True
        with suppress(InputError):  # A fit on an embedding needs no counts.
            measured[np.ix_(rows[name], columns[name])] = tissue.measured
        if raw_genes is not None and _has_counts_only_in_raw(tissue.table):
            in_raw = raw_genes.columns[name]
            measured[np.ix_(rows[name], in_raw[in_raw < n_genes])] = True
    is_wide = np.repeat([tissue.is_gene.sum() >= WHOLE_TRANSCRIPTOME for tissue in tissues.values()], sizes)
    if not listed[is_wide].all():
        totals = np.zeros(listed.shape)
        with suppress(InputError):
            for name, tissue in tissues.items():
                own = tissue.counts.totals_by(tissue.named_sections.codes, len(rows[name]))
                totals[np.ix_(rows[name], columns[name])] = own
            is_zero = is_wide[:, None] & ~listed & is_gene & infer_measured(totals)
            is_zero[is_wide] &= ~_of_one_reference(totals[is_wide], listed[is_wide])
            measured |= is_zero
    if not (everywhere := np.all(measured, axis=0)[is_gene]).all():
        tell(
            f"Only {everywhere.sum():,} of the {is_gene.sum():,} genes were measured in every section. "
            "varm['measured'] says which, and the others' zeros are not taken for counts."
        )
    return measured


def _of_one_reference(totals: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """Mark the genes that some sections' reference lacks or spells otherwise, where no id can say so.

    They are plentiful in each of the same sections, and in no list of the others. Biology would leave more
    genes that are scarce in all of those than genes that are absent.
    """
    depths = totals.sum(axis=1, keepdims=True).clip(1)
    rates = totals / depths
    expected = rates.min(axis=0, where=listed, initial=1) * np.where(listed, depths.max(), depths).min(axis=0)
    is_replicated = (listed.sum(axis=0) > 1) & ((~listed).sum(axis=0) > 1)
    divisions, n_absent = np.unique(
        listed[:, is_replicated & (expected > _PLENTY)], axis=1, return_counts=True
    )
    marked = np.zeros(len(expected), bool)
    for listing_them, n_genes in zip(divisions.T[n_absent > _FEW], n_absent[n_absent > _FEW], strict=True):
        least = rates[listing_them].min(axis=0)
        is_low = (least * depths[~listing_them].min() > _PLENTY) & (
            rates[~listing_them].max(axis=0) < least / 10
        )
        if n_genes > 2 * (is_low.sum() - n_genes) + _FEW:
            marked |= (listed == listing_them[:, None]).all(axis=0)
    return marked


def _has_counts_only_in_raw(table: AnnData) -> bool:
    others = [table.X, *_layers(table).values()]
    return table.raw is not None and not any(map(looks_like_counts, others))


def _align_compositions(tables: list[AnnData]) -> None:
    """A cell type that one section lacks, unlike a gene, was looked for and counted zero times."""
    frames = [table.obsm.get("composition") for table in tables]
    if all(isinstance(frame, pd.DataFrame) for frame in frames):
        types = reduce(pd.Index.union, (frame.columns for frame in frames))
        for table, frame in zip(tables, frames, strict=True):
            table.obsm["composition"] = frame.reindex(columns=types, fill_value=0)
    elif len({frame is None for frame in frames}) > 1:
        tell("Only some of the inputs have a composition, so it was left out.")
