"""Charts along a numeric column: genes' curves, and the means of modules and cell types."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import get
from ..core.errors import InputError, require_integer
from ..data.tissue import Tissue
from ..display.colours import RAISED, SEQUENTIAL, label_colours
from ..get._trends import chosen_genes, ranking, stored_trends
from ..models.markers.table import CRITICAL
from ..models.markers.trends.curves import SHAPES
from ._axes import Drawn, add_legend, axes_for, legend_width, name_rows, plain, returned, text_width, tidy
from ._results import plot

#: A heat map with more rows leaves their names out.
_NAMED_ROWS = 60
_MOST_LINES = 7


@plot
def trends(
    data: Any,
    genes: str | Sequence[str] | None = None,
    *,
    n_genes: int = 8,
    within: str | None = None,
    key: str = "trends",
    table_key: str | None = None,
    ax: Any = None,
) -> Drawn:
    """Show the curves of `tl.trends`, a panel for each gene, with pointwise 95% bands.

    Parameters
    ----------
    genes
        The genes to draw; by default the `n_genes` with the smallest p-values.
    within
        The cell type, after tests within several.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> data.obs["height"] = data.obsm["spatial"][:, 1]
    >>> fit = sm.tl.trends(data, "height")
    >>> len(sm.pl.trends(data, n_genes=2))
    2
    """
    require_integer("n_genes", n_genes, 1)
    tissue = Tissue.of(data, table_key=table_key)
    estimates = stored_trends(tissue, key, within)
    columns = ranking(estimates)[:n_genes] if genes is None else chosen_genes(tissue, estimates, genes)
    positions = estimates["positions"].to_numpy()
    axes = axes_for(ax, len(columns), (2.8, 2.2))
    for own, column in zip(axes, columns, strict=True):
        gene = estimates.isel(gene=column)
        curve = gene["curve"].to_numpy()
        reach = CRITICAL * gene["curve_se"].to_numpy()
        own.axhline(0, color="black", linewidth=0.8)
        own.fill_between(positions, curve - reach, curve + reach, color=RAISED, alpha=0.2, linewidth=0)
        own.plot(positions, curve, color=RAISED)
        padj = gene["padj"].item()
        verdict = "not tested" if np.isnan(padj) else f"padj {padj:.1g}"
        title = f"{gene['gene'].item()} ({verdict})"
        tidy(own, title=title, xlabel=_axis_label(estimates.attrs), ylabel="log₂ fold change")
    return returned(axes)


@plot
def trend_heatmap(
    data: Any,
    genes: str | Sequence[str] | None = None,
    *,
    n_genes: int = 40,
    within: str | None = None,
    key: str = "trends",
    table_key: str | None = None,
    ax: Any = None,
) -> Drawn:
    """Show the curves of `tl.trends` as rows, ordered by their peaks and each scaled from 0 to 1.

    Parameters
    ----------
    genes
        The genes to draw. By default, up to `n_genes` with `padj` below 0.05: in turn the clearest that rise,
        that fall, and that peak in each sixth of the column.
    within
        The cell type, after tests within several.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> data.obs["height"] = data.obsm["spatial"][:, 1]
    >>> fit = sm.tl.trends(data, "height")
    >>> ax = sm.pl.trend_heatmap(data, data.var_names[:10])
    """
    require_integer("n_genes", n_genes, 1)
    tissue = Tissue.of(data, table_key=table_key)
    estimates = stored_trends(tissue, key, within)
    positions = estimates["positions"].to_numpy()
    columns = chosen_genes(tissue, estimates, genes)
    if not len(columns):
        raise InputError("No gene has a significant trend. Name the genes to draw.")
    if genes is None:
        found = estimates.isel(gene=columns)
        shape = found["shape"].to_numpy()
        sixth = 6 * np.searchsorted(positions[1:], found["peak"].to_numpy()) // len(positions)
        kind = np.where(shape == SHAPES.index("peaked"), len(SHAPES) + sixth, shape)
        turn = pd.Series(kind).groupby(kind).cumcount().to_numpy()
        columns = columns[np.argsort(turn, kind="stable")[:n_genes]]
    shown = estimates.isel(gene=columns).sortby("peak")
    rates = 2.0 ** shown["curve"].to_numpy()
    scaled = (rates - rates.min(axis=1, keepdims=True)) / np.maximum(
        np.ptp(rates, axis=1, keepdims=True), 1e-12
    )
    (own,) = axes_for(ax, 1, (5, 1.2 + 0.15 * min(len(columns), _NAMED_ROWS)))
    edges = np.r_[positions[0], (positions[1:] + positions[:-1]) / 2, positions[-1]]
    mesh = own.pcolormesh(edges, np.arange(len(columns) + 1) - 0.5, scaled, cmap=SEQUENTIAL, rasterized=True)
    own.figure.colorbar(
        mesh, ax=own, label="lowest to highest", ticks=[0, 1], shrink=0.4 if len(columns) > 15 else 1
    )
    name_rows(own, shown["gene"].to_numpy(), style="italic", size=8)
    if len(columns) > _NAMED_ROWS:
        own.set_yticks([])
    tidy(own, xlabel=_axis_label(estimates.attrs))
    return own


@plot
def along(
    data: Any,
    along: str,
    key: str = "modules",
    *,
    n_bins: int = 20,
    table_key: str | None = None,
    ax: Any = None,
) -> Drawn:
    """Show modules, cell types or other values along a numeric column, as the binned means of `get.along`.

    Up to seven are lines on one scale. More get a row each, in the order of their peaks and on a scale of
    its own, whose ends stand beside it.

    Parameters
    ----------
    along
        The `obs` column of numbers.
    key
        An `obsm` entry, such as "modules" or "composition", or an `obs` column. Labels give their shares.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> data.obs["height"] = data.obsm["spatial"][:, 1]
    >>> len(sm.pl.along(data, "height", "true_domain").lines)
    3
    """
    tissue = Tissue.of(data, table_key=table_key)
    means = get.along(tissue, along, key, n_bins=n_bins)
    names = means["name"].unique().tolist()
    colours = label_colours(tissue.table, key, names)
    lines = [line for _, line in means.groupby("name", sort=False)]
    if len(names) > _MOST_LINES:
        (own,) = axes_for(ax, 1, (5.5 + text_width(names), 1 + 0.3 * len(names)))
        _draw_rows(own, lines, colours)
        own.set_title(plain(f"mean of {key}"), fontsize="medium")
    else:
        (own,) = axes_for(ax, 1, (4.7 + legend_width(names), 3))
        for line, colour in zip(lines, colours, strict=True):
            own.plot(line["position"], line["mean"], color=colour, marker=".")
        add_legend(own, names, colours)
        tidy(own, ylabel=f"mean of {key}")
    tidy(own, xlabel=_axis_label(means.attrs))
    return own


def _draw_rows(ax: Any, lines: Sequence[pd.DataFrame], colours: Sequence[str]) -> None:
    """Each curve is filled from zero, so that one which hardly changes looks flat."""
    order = np.argsort([line["mean"].argmax() for line in lines], kind="stable")
    ends = []
    for row, index in enumerate(order):
        position, mean = lines[index][["position", "mean"]].to_numpy().T
        low, high = min(mean.min(), 0), max(mean.max(), 0)
        heights = row + 0.42 - 0.84 * (np.r_[0, mean] - low) / (high - low or 1)
        ax.fill_between(position, heights[0], heights[1:], color=colours[index], linewidth=0)
        ax.plot(position, heights[1:], color="black", linewidth=0.6)
        ends.append(f"{low:.2g} to {high:.2g}")
    name_rows(ax, [lines[index]["name"].iloc[0] for index in order])
    ax.margins(x=0)
    scales = ax.secondary_yaxis("right")
    scales.set_ticks(range(len(ends)), ends, size="small")
    scales.tick_params(length=0)
    scales.spines[:].set_visible(False)


def _axis_label(attrs: Mapping[Any, Any]) -> str:
    return f"{attrs['along']} ({attrs['unit']})" if attrs["unit"] else str(attrs["along"])
