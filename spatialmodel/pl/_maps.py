"""Maps of labels and values over the image."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, Unpack

import numpy as np
import pandas as pd

from .. import get
from ..core.errors import InputError, listing
from ..data.tissue import Tissue
from ..display.colours import CONFIDENCE, CONFIDENCE_RANGE, DIVERGING, EXPRESSION, SEQUENTIAL, symmetric_limit
from ..display.expression import UNIT, depths, gene_limits, scaled_log, usual_depth
from ..display.labels import labels_of, zone_labels
from ..display.panels import panels_of
from ..get._results import result_with
from ..results.inheritance import tissue_of
from ._axes import Drawn
from ._draw import Layer, MapOptions, draw, label_layer, value_layer
from ._results import chosen_modules, shows_if_stale


@shows_if_stale
def spatial(
    data: Any, color: str | Sequence[str], *, cmap: Any = SEQUENTIAL, **options: Unpack[MapOptions]
) -> Drawn:
    """Map columns of `obs`, with a panel for each column and section. Every map takes these options.

    The image is upright and y runs down. Past 20,000 locations, a panel is one raster instead of dots.
    Labels take their colours from `uns[f"{color}_colors"]` where that is set, as in scanpy.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    color
        One or more `obs` columns.
    cmap
        The colour map for numbers.
    image
        True for the finest image under the section, or an image's name, or False.
    alpha
        The opacity: 0.8 over an image, and 1 otherwise.
    size
        The dots' diameter, relative to one at which neighbours nearly touch.
    section
        Draw only this section.
    ncols
        The most panels in a row.
    table_key, section_key
        As in `spatialmodel.fit`. By default, sections are those of the fit.
    ax
        The axes to draw on: one for each panel.

    Returns
    -------
    The `Axes`, or a flat array of them if there are several panels.

    Examples
    --------
    >>> ax = sm.pl.spatial(sm.datasets.tissue(200, 40), "true_domain")
    """

    def layer(tissue: Tissue, column: str) -> Layer:
        values = tissue.obs(column)
        if not pd.api.types.is_numeric_dtype(values) or pd.api.types.is_bool_dtype(values):
            return label_layer(column, labels_of(tissue, column))
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        finite = numbers[np.isfinite(numbers)]
        return value_layer(column, numbers, cmap, (finite.min(), finite.max()) if finite.size else (0, 1))

    return _map(data, None, options, lambda tissue: [layer(tissue, column) for column in _names(color)])


@shows_if_stale
def domains(data: Any, *, key: str = "domain", **options: Unpack[MapOptions]) -> Drawn:
    """Map the domains stored under `key`. The options are those of `spatial`.

    Examples
    --------
    >>> section = sm.datasets.tissue(200, 40, n_domains=2, fold_change=5)
    >>> fit = sm.tl.domains(section, 2)
    >>> ax = sm.pl.domains(section)
    """
    return _map(data, key, options, lambda tissue: [label_layer(key, labels_of(tissue, key))])


@shows_if_stale
def confidence(
    data: Any, *, key: str = "domain", cmap: Any = CONFIDENCE, **options: Unpack[MapOptions]
) -> Drawn:
    """Map the probability of each location's domain, from 0.5 or less to 1. Options are as in `spatial`.

    Examples
    --------
    >>> section = sm.datasets.tissue(200, 40, n_domains=2, fold_change=5)
    >>> fit = sm.tl.domains(section, 2)
    >>> ax = sm.pl.confidence(section)
    """

    def layers(tissue: Tissue) -> list[Layer]:
        values = result_with(tissue, key, "confidence").estimates["confidence"].to_numpy()
        return [value_layer("confidence", values, cmap, CONFIDENCE_RANGE)]

    return _map(data, key, options, layers)


@shows_if_stale
def zones(data: Any, *, key: str = "domain", **options: Unpack[MapOptions]) -> Drawn:
    """Map the interactive zones in black, among the domains. The options are those of `spatial`.

    Examples
    --------
    >>> section = sm.datasets.tissue(200, 40, n_domains=2, fold_change=5)
    >>> fit = sm.tl.domains(section, 2)
    >>> ax = sm.pl.zones(section)
    """

    def layers(tissue: Tissue) -> list[Layer]:
        zone = result_with(tissue, key, "zones").estimates["zone"]
        return [label_layer("interactive zones", zone_labels(labels_of(tissue, key), zone))]

    return _map(data, key, options, layers)


@shows_if_stale
def modules(
    data: Any,
    modules: str | Sequence[str] | None = None,
    *,
    transform: str | None = "scaled",
    key: str = "modules",
    cmap: Any = DIVERGING,
    **options: Unpack[MapOptions],
) -> Drawn:
    """Map gene modules, each on a scale centred on zero. The options are those of `spatial`.

    Parameters
    ----------
    modules
        The names of the modules to draw; all by default.
    transform
        `"scaled"`, `"signed_log"` or None, as in `spatialmodel.get.module_maps`.

    Examples
    --------
    >>> section = sm.datasets.tissue(200, 40, n_domains=2, fold_change=5)
    >>> fit = sm.tl.modules(section, 1)
    >>> ax = sm.pl.modules(section, "module_1")
    """

    def layers(tissue: Tissue) -> list[Layer]:
        maps = get.module_maps(tissue, transform, key=key)
        chosen = {name: maps[name].to_numpy() for name in chosen_modules(list(maps.columns), modules)}
        limits = {name: symmetric_limit(values) for name, values in chosen.items()}
        return [value_layer(name, chosen[name], cmap, (-limit, limit)) for name, limit in limits.items()]

    return _map(data, key, options, layers)


def genes(
    data: Any,
    genes: str | Sequence[str],
    *,
    normalise: bool = True,
    layer: str | None = None,
    cmap: Any = EXPRESSION,
    **options: Unpack[MapOptions],
) -> Drawn:
    """Map genes, from pale for no count to dark. The options are those of `spatial`.

    Where few of many locations have a count, those are drawn larger and on top. A section whose panel
    lacks the gene is grey.

    Parameters
    ----------
    genes
        One or more names.
    normalise
        Show log(1 + counts), scaled to the median location's total. With False, the counts themselves.
    layer
        The layer that holds raw counts, if `X` does not.

    Examples
    --------
    >>> axes = sm.pl.genes(sm.datasets.tissue(200, 40), ["gene0", "gene1"])
    """

    def layers(tissue: Tissue) -> list[Layer]:
        tissue = replace(tissue, layer=layer)
        names = _names(genes)
        positions = _gene_positions(tissue, names)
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

    return _map(data, None, options, layers)


def _map(data: Any, key: str | None, options: MapOptions, layers: Callable[[Tissue], list[Layer]]) -> Drawn:
    if unknown := options.keys() - MapOptions.__annotations__.keys():
        raise TypeError(
            f"Unknown option {listing(unknown)}. Maps take {listing(MapOptions.__annotations__)}."
        )
    tissue = tissue_of(data, key, options.get("table_key"), options.get("section_key"))
    drawn = layers(tissue)
    return draw(
        panels_of(tissue, image=options.get("image", True), section=options.get("section")), drawn, options
    )


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _gene_positions(tissue: Tissue, names: list[str]) -> np.ndarray:
    positions = tissue.locate_genes(names)
    if (positions < 0).any():
        unknown = str(names[positions.argmin()])
        near = get_close_matches(unknown, tissue.genes.union(tissue.symbols.unique()))
        raise InputError(
            f"No gene is called {unknown!r}." + (f" The nearest are {listing(near)}." if near else "")
        )
    return positions
