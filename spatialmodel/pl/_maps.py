"""Maps of labels and values over the image."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import pandas as pd

from ..core.errors import InputError, listing
from ..data.tissue import Tissue
from ..display.colours import CONFIDENCE, CONFIDENCE_RANGE, DIVERGING, EXPRESSION
from ..display.labels import labels_of, zone_labels
from ..get._results import result_with
from ..results.inheritance import tissue_of
from ._axes import Drawn
from ._draw import Layer, MapOptions, draw, label_layer, value_layer
from ._layers import gene_layers, module_layers, named_layer
from ._results import name_list, plot


@plot
def spatial(
    data: Any, color: str | Sequence[str], *, cmap: Any = None, **options: Unpack[MapOptions]
) -> Drawn:
    """Map any result, column or gene, with a panel for each and each section. Every map takes these options.

    The image is upright and y runs down. Past 20,000 locations, a panel is one raster instead of dots.
    Labels take their colours from `uns[f"{color}_colors"]` where that is set, as in scanpy.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    color
        One or more names: of a column of `obs`, a module such as "module_1", a cell type, a gene set,
        any other column of a DataFrame in `obsm`, or a gene.
    cmap
        The colour map for numbers. By default, one that suits each.
    image
        True for the finest image under the section, or an image's name, or False.
    alpha
        The opacity: 0.8 over an image, and 1 otherwise.
    size
        The dots' diameter, relative to one at which neighbours nearly touch.
    section
        Draw only this section, or these.
    scale_bar
        Whether to draw one. It is in micrometres where the section's scale is known.
    spatial_key
        The entry of `obsm` that holds the coordinates. As in squidpy, another than "spatial" is drawn on
        the images of `uns[spatial_key]`, if there are any.
    ncols
        The most panels in a row.
    table_key, section_key
        As in `spatialmodel.fit`. By default, sections are those of the fit.
    ax
        The axes to draw on: one for each panel.
    show, save
        Whether to open the figure; and a path to save it at, such as "domains.pdf". All plots take these.

    Returns
    -------
    The `Axes`, or a flat array of them if there are several panels.

    Examples
    --------
    >>> ax = sm.pl.spatial(sm.datasets.tissue(200, 40), "true_domain")
    """
    return draw_map(
        data, None, options, lambda tissue: [named_layer(tissue, own, cmap) for own in name_list(color)]
    )


@plot
def domains(data: Any, *, key: str = "domain", **options: Unpack[MapOptions]) -> Drawn:
    """Map the domains stored under `key`. The options are those of `spatial`.

    Examples
    --------
    >>> section = sm.datasets.tissue(200, 40, n_domains=2, fold_change=5)
    >>> fit = sm.tl.domains(section, 2)
    >>> ax = sm.pl.domains(section)
    """
    return draw_map(data, key, options, lambda tissue: [label_layer(key, labels_of(tissue, key))])


@plot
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

    return draw_map(data, key, options, layers)


@plot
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

    return draw_map(data, key, options, layers)


@plot
def modules(
    data: Any,
    modules: str | Sequence[str] | None = None,
    *,
    transform: str | None = "scaled",
    key: str = "modules",
    cmap: Any = DIVERGING,
    **options: Unpack[MapOptions],
) -> Drawn:
    """Map gene modules on a scale centred on zero, under their leading genes. Options are as in `spatial`.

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
    return draw_map(data, key, options, lambda tissue: module_layers(tissue, key, modules, cmap, transform))


@plot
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
        return gene_layers(replace(tissue, layer=layer), name_list(genes), cmap, normalise=normalise)

    return draw_map(data, None, options, layers)


def draw_map(
    data: Any, key: str | None, options: MapOptions, layers: Callable[[Tissue], list[Layer]]
) -> Drawn:
    """Draw the `layers` of a table, whose sections are those of the result `key` unless the options say."""
    if unknown := options.keys() - MapOptions.__annotations__.keys():
        raise TypeError(
            f"Unknown option {listing(unknown)}. Maps take {listing(MapOptions.__annotations__)}."
        )
    tissue = tissue_of(data, key, options.get("table_key"), options.get("section_key"))
    return draw(_placed(tissue, options.get("spatial_key", "spatial")), layers(tissue), options)


def _placed(tissue: Tissue, spatial_key: str) -> Tissue:
    """The same rows and sections at other coordinates, for which the table's images and scale do not hold."""
    from anndata import AnnData

    if spatial_key == "spatial":
        return tissue
    table = tissue.table
    if spatial_key not in tissue.obsm_keys:
        raise InputError(f"spatial_key must be an entry of obsm: {listing(tissue.obsm_keys, most=20)}.")
    obs = table.obs.filter(["library_id", "in_tissue"]).assign(section=tissue.named_sections)
    uns = {"spatial": table.uns[spatial_key]} if spatial_key in table.uns else {}
    positions = pd.DataFrame(table.obsm[spatial_key]).set_axis(tissue.locations)
    placed = AnnData(obs=obs.set_axis(tissue.locations), obsm={"spatial": positions}, uns=uns)
    return Tissue.of(placed, section_key="section")
