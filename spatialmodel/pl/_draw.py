"""Draws values by location over the image, a panel for each section."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from scipy import ndimage

from ..core.errors import InputError
from ..data.tissue import Tissue
from ..display.colours import MISSING
from ..display.labels import Labels
from ..display.panels import Panel, panels_of
from ..display.raster import Window, backdrop, tiles
from ._axes import Drawn, add_legend, axes_for, legend_width, plain, returned
from ._scale_bar import add_scale_bar, section_microns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DOTS = 20_000
IMAGE_PIXELS = 1_600
TILE_PIXELS = 1_000
#: A figure with more rows of panels is too tall to save as a picture.
MOST_ROWS = 60
# Among more dots than a Visium slide has, those with a count grow until they cover this share of the map.
_MOST_PLAIN_DOTS = 5_000
_VISIBLE_SHARE = 0.3
_MOST_GROWTH = 2.5
# Paler dots, such as those in the middle of a diverging scale, need a rim to show on paper.
_NEARLY_WHITE = 0.87


class MapOptions(TypedDict, total=False):
    """The options of `spatial`, which every map takes."""

    image: bool | str
    alpha: float | None
    size: float
    section: str | Sequence[str] | None
    scale_bar: bool
    spatial_key: str
    ncols: int
    table_key: str | None
    section_key: str | None
    ax: Any


@dataclass(frozen=True)
class Layer:
    """One thing to map: RGBA colours by row of the table, and how to draw their key beside some axes."""

    title: str
    colours: Callable[[np.ndarray], np.ndarray]
    add_key: Callable[[Axes], object]
    #: A gene's values by row of the table. Where few are above zero, those are drawn larger and on top.
    counts: np.ndarray | None = None
    #: A second line of the title.
    subtitle: str = ""
    #: In inches.
    key_width: float = 0.8


def label_layer(title: str, labels: Labels, *, missing: str = MISSING) -> Layer:
    from matplotlib.colors import to_rgba_array

    lookup = to_rgba_array([*labels.colours, missing])
    present = np.unique(labels.codes[labels.codes >= 0])
    names = [labels.names[k] for k in present]
    colours = [labels.colours[k] for k in present]
    add_key = partial(add_legend, names=names, colours=colours)
    return Layer(title, lambda rows: lookup[labels.codes[rows]], add_key, key_width=legend_width(names))


def value_layer(
    title: str, values: np.ndarray, cmap: Any, limits: tuple[float, float], unit: str = ""
) -> Layer:
    import matplotlib as mpl
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    low, high = limits
    scale = ScalarMappable(
        Normalize(low, high if high > low else low + 1),
        mpl.colormaps.get_cmap(cmap).with_extremes(bad=MISSING),
    )

    def add_key(ax: Axes) -> None:
        # A pointed end says that some values lie beyond it.
        ends = ("neither", "min", "max", "both")[(values < low).any() + 2 * (values > high).any()]
        bar = ax.figure.colorbar(scale, cax=ax.inset_axes((1.03, 0.15, 0.035, 0.7)), label=unit, extend=ends)
        bar.ax.spines[:].set_visible(False)

    return Layer(title, lambda rows: scale.to_rgba(values[rows]), add_key)


def draw(tissue: Tissue, layers: Sequence[Layer], options: MapOptions) -> Drawn:
    """Draw each layer on each panel. The panels of a layer share its colours and key."""
    panels = panels_of(tissue, image=options.get("image", True), section=options.get("section"))
    ncols = options.get("ncols", len(panels) if 1 < len(panels) <= 4 else 4)
    if options.get("ax") is None and len(panels) > 1 and len(layers) * len(panels) > MOST_ROWS * ncols:
        raise InputError(
            f"{len(layers) * len(panels)} panels are too many for a figure of {ncols} columns. Choose some "
            "sections, as in section=['A', 'B'], or raise ncols. The report shows any number."
        )
    key_width = max((layer.key_width for layer in layers), default=0)
    # Where there are several sections, only the last of them has the key.
    size, margin = ((3.8 + key_width, 4.0), 0.0) if len(panels) == 1 else ((3.4, 3.6), key_width)
    axes = axes_for(options.get("ax"), len(layers) * len(panels), size, ncols, margin)
    alpha = options.get("alpha")
    microns = section_microns(tissue, [panel.section for panel in panels])
    for position, panel in enumerate(panels):
        own = axes[position :: len(panels)]
        set_stage(own, panel, panel.bounds)
        opacity = alpha if alpha is not None else 0.8 if panel.pictures else 1.0
        if len(panel.rows) > MOST_DOTS:
            _draw_raster(own, panel, layers, opacity)
        else:
            _draw_dots(own, panel, layers, opacity, options.get("size", 1.0))
        for ax, layer in zip(own, layers, strict=True):
            title = ": ".join(filter(None, [layer.title, panel.title]))
            ax.set_title(plain("\n".join(filter(None, [title, layer.subtitle]))), fontsize="medium")
            if options.get("scale_bar", True):
                add_scale_bar(ax, microns[position])
            if position == len(panels) - 1:
                layer.add_key(ax)
    return returned(axes)


def set_stage(axes: Sequence[Axes], panel: Panel, bounds: np.ndarray, alpha: float = 1) -> None:
    """Show the image, if there is one, with y down and equal scales."""
    window = Window.over(bounds, IMAGE_PIXELS // min(len(axes), 2))
    pixels = backdrop(panel, window) if panel.pictures else None
    for ax in axes:
        if pixels is not None:
            ax.imshow(pixels, extent=window.extent, alpha=alpha)
        ax.set(xlim=bounds[:, 0], ylim=bounds[::-1, 1], aspect="equal", xticks=[], yticks=[])
        ax.spines[:].set_visible(False)


def _draw_dots(
    axes: Sequence[Axes], panel: Panel, layers: Sequence[Layer], alpha: float, size: float
) -> None:
    from matplotlib.collections import EllipseCollection

    for ax, layer in zip(axes, layers, strict=True):
        order = np.arange(len(panel.rows))
        diameters = np.full(len(order), 0.9 * size * panel.spacing.pitch)
        if len(counted := _sparse(panel, layer)):
            order = np.r_[np.delete(order, counted), counted]
            diameters[-len(counted) :] *= _growth(panel, counted)
        colours = layer.colours(panel.rows[order]) * [1, 1, 1, alpha]
        offsets = panel.points[order]
        placing: dict[str, Any] = {"units": "xy", "offsets": offsets, "offset_transform": ax.transData}
        dots = EllipseCollection(diameters, diameters, 0, facecolors=colours, linewidths=0, **placing)
        if not panel.pictures:
            is_white = colours[:, :3].min(axis=1, keepdims=True) > _NEARLY_WHITE
            dots.set(edgecolor=is_white * np.array([0.8, 0.8, 0.8, alpha]), linewidth=0.4)
        ax.add_collection(dots, autolim=False)


def _draw_raster(axes: Sequence[Axes], panel: Panel, layers: Sequence[Layer], alpha: float) -> None:
    window = Window.over(panel.bounds, TILE_PIXELS)
    nearest = tiles(panel, window)
    for ax, layer in zip(axes, layers, strict=True):
        rows = nearest
        if len(counted := _sparse(panel, layer)):
            x, y = ((panel.points[counted] - window.origin) // window.step).astype(int).T
            ranks = np.full(nearest.shape, -1)
            ranks[y.clip(0, window.height - 1), x.clip(0, window.width - 1)] = np.arange(len(counted))
            side = _growth(panel, counted) * max(panel.spacing.pitch / window.step, 1)
            ranks = ndimage.maximum_filter(ranks, round(side))
            rows = np.where(ranks < 0, nearest, panel.rows[counted][ranks])
        colours = layer.colours(rows)
        colours[..., 3] *= alpha * (rows >= 0)
        ax.imshow(np.rint(255 * colours).astype(np.uint8), extent=window.extent)


def _sparse(panel: Panel, layer: Layer) -> np.ndarray:
    """The panel's locations that have a count, lowest first, if they are too few and small to be seen."""
    if layer.counts is None or len(panel.rows) <= _MOST_PLAIN_DOTS:
        return np.empty(0, int)
    counts = layer.counts[panel.rows]
    counted = np.flatnonzero(counts > 0)
    is_sparse = len(counted) < _VISIBLE_SHARE * len(counts)
    return counted[np.argsort(counts[counted], kind="stable")] if is_sparse else np.empty(0, int)


def _growth(panel: Panel, counted: np.ndarray) -> float:
    return min(np.sqrt(_VISIBLE_SHARE * len(panel.rows) / len(counted)), _MOST_GROWTH)
