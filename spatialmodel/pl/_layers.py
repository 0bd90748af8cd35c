"""Finds what a name stands for, and gives it the colours and title that suit it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from .. import get
from ..core.errors import InputError, listing
from ..data.tissue import Tissue
from ..display.colours import DIVERGING, EXPRESSION, SEQUENTIAL, share_limits, symmetric_limit
from ..display.expression import UNIT, depths, gene_limits, scaled_log, usual_depth
from ..display.labels import labels_of
from ..get._locations import maps_of
from ..get._naming import module_order
from ..get._results import result_of
from ..results import slots
from ..results.compositions import holds_shares
from ..results.kinds import keys_of_kind
from ._draw import Layer, label_layer, value_layer
from ._results import chosen_modules

_GENES_IN_TITLE = 4


def named_layer(tissue: Tissue, name: str, cmap: Any) -> Layer:
    """A column of `obs`, or else a result's map, a gene, or another column of `obsm`."""
    if tissue.has_column(name):
        column = tissue.obs(name)
        if not pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column):
            return label_layer(name, labels_of(tissue, name))
        return _number_layer(name, column.to_numpy(np.float64, na_value=np.nan), cmap)
    is_gene = tissue.table.n_vars and tissue.locate_genes([name])[0] >= 0
    if name in (maps := _maps(tissue)) and (not is_gene or maps[name][0] in slots.stored_keys(tissue.table)):
        return _map_layer(tissue, name, *maps[name], cmap)
    if is_gene:
        return gene_layers(tissue, [name], cmap or EXPRESSION)[0]
    known = [*tissue.table.obs, *maps, *tissue.symbols]
    raise InputError(f"No column of obs, result or gene is called {name!r}.{_nearest(name, known)}")


def _map_layer(tissue: Tissue, name: str, key: str, position: int, cmap: Any) -> Layer:
    column = tissue.obsm(key).iloc[:, position]
    if key in keys_of_kind(tissue.table, "modules"):
        return module_layers(tissue, key, column.name, cmap or DIVERGING)[0]
    values = column.to_numpy(np.float64, na_value=np.nan)
    if holds_shares(tissue.table, key):
        return value_layer(name, values, cmap or EXPRESSION, share_limits(values))
    return _number_layer(name, values, cmap)


def _maps(tissue: Tissue) -> dict[str, tuple[str, int]]:
    """The entry of `obsm` and the position there of each name. The first to have a name keeps it.

    The results' values come first, by their columns in `get.locations` and then by their own labels.
    """
    table = tissue.table
    frames = [key for key in tissue.obsm_keys if isinstance(table.obsm[key], pd.DataFrame)]
    results = [key for key in slots.stored_keys(table) if key in frames]
    named: list[tuple[str, Iterable[str]]] = [(key, maps_of(table, key)) for key in results]
    named += [(key, [name.removeprefix(f"{key}_") for name in names]) for key, names in named]
    owners = slots.owners(table)
    named += [
        (key, table.obsm[key].columns)
        for key in frames
        if ("obsm", key) not in owners and all(map(pd.api.types.is_numeric_dtype, table.obsm[key].dtypes))
    ]
    return {name: (key, position) for key, names in named[::-1] for position, name in enumerate(names)}


def _number_layer(title: str, values: np.ndarray, cmap: Any) -> Layer:
    finite = values[np.isfinite(values)]
    limits = (finite.min(), finite.max()) if finite.size else (0, 1)
    return value_layer(title, values, cmap or SEQUENTIAL, limits)


def module_layers(
    tissue: Tissue, key: str, modules: str | Sequence[str] | None, cmap: Any, transform: str | None = "scaled"
) -> list[Layer]:
    """Each module's title has its leading genes, with an arrow on those that fall, and any doubt."""
    maps = get.module_maps(tissue, transform, key=key)
    estimates = result_of(tissue, key, "modules").estimates
    orders = dict(zip(maps, module_order(estimates, tissue), strict=True))
    layers = []
    for name in chosen_modules(list(maps), modules):
        own = estimates.sel(module=name)
        leading = orders[name][:_GENES_IN_TITLE]
        arrows = np.where(own["loading"].to_numpy()[leading] < 0, "↓", "")
        genes = ", ".join(gene + arrow for gene, arrow in zip(tissue.symbols[leading], arrows, strict=True))
        status = str(own["status"].item()) if "status" in own else "ok"
        values = maps[name].to_numpy()
        limit = symmetric_limit(values)
        title = name if status in ("ok", "not assessed") else f"{name} ({status})"
        layer = value_layer(title, values, cmap, (-limit, limit), "z-score" if transform == "scaled" else "")
        layers.append(replace(layer, subtitle=genes))
    return layers


def gene_positions(tissue: Tissue, names: list[str]) -> np.ndarray:
    """Where genes are in the table. An unknown one is refused with the nearest names."""
    positions = tissue.locate_genes(names)
    if (positions < 0).any():
        unknown = str(names[positions.argmin()])
        known = tissue.genes.union(tissue.symbols.unique())
        raise InputError(f"No gene is called {unknown!r}.{_nearest(unknown, known)}")
    return positions


def gene_layers(tissue: Tissue, names: list[str], cmap: Any, *, normalise: bool = True) -> list[Layer]:
    positions = gene_positions(tissue, names)
    is_own_name = tissue.genes[positions] == names
    titles = np.where(is_own_name, tissue.table.var_names[positions], tissue.symbols[positions])
    maps = tissue.all_counts.select(genes=positions).toarray().T
    if normalise and (totals := depths(tissue)).any():
        maps = scaled_log(maps, totals, usual_depth(totals))
    maps[~tissue.measured[:, positions][tissue.named_sections.codes].T] = np.nan
    unit = UNIT if normalise else "counts"
    return [
        replace(value_layer(name, values, cmap, gene_limits(values), unit), counts=values)
        for name, values in zip(titles, maps, strict=True)
    ]


def _nearest(name: str, known: Iterable[str]) -> str:
    near = get_close_matches(str(name), list(map(str, known)))
    return f" The nearest are {listing(near)}." if near else ""
