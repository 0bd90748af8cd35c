"""Maps finer than the spots, beside the image that they came from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.errors import InputError, listing
from ..data import elements
from ..data.tissue import Tissue
from ..display.colours import DIVERGING, as_bytes, label_colours, palette, scale_for, symmetric_limit
from ..display.panels import Panel
from ..io.names import element_names
from ..models.upsampling.learning import INTERPOLATED
from ..models.upsampling.scores import by_section
from ..results.kinds import keys_of_kind
from ..results.slots import settings_of, stored, stored_keys
from ..results.staleness import current
from ._axes import Drawn, add_legend, axes_for, plain, returned
from ._draw import set_stage, value_layer
from ._results import chosen, shown_and_saved, stamp
from ._scale_bar import add_scale_bar, element_microns


@shown_and_saved
def upsampled(
    sdata: Any,
    key: str = "modules",
    maps: str | Sequence[str] | None = None,
    *,
    section: str | None = None,
    image: bool = True,
    cmap: Any = None,
    scale_bar: bool = True,
    ncols: int = 4,
    ax: Any = None,
) -> Drawn:
    """Draw the rasters from `sm.tl.upsample`, or from its transfer. Titles say how far to trust each.

    Parameters
    ----------
    sdata
        A SpatialData. It needs no table.
    key
        What was upsampled, such as "modules" or "domain", or a raster's name, such as "modules_predicted".
    maps
        The maps to draw. By default all, and for labels one map of the labels.
    section
        The section to draw, if there are several. By default the first.
    image
        Whether the first panel shows the image.
    cmap
        By default blue to red for maps that lie around zero, and otherwise viridis. A module has the
        scale of its map at the spots.
    scale_bar, ncols, ax
        As in `spatial`.

    Examples
    --------
    >>> sdata = sm.datasets.slide(sm.datasets.tissue(100, 20), microns_per_pixel=2)
    >>> fit = sm.tl.upsample(sdata, "true_domain")
    >>> len(sm.pl.upsampled(sdata, "true_domain"))
    2
    """
    result, end = _find(sdata, key, section)
    raster = sdata.images[result + end]
    pixels = raster.to_numpy()
    names = [str(name) for name in raster["c"].to_numpy()]
    as_labels = maps is None and f"{result}_labels{end}" in sdata.labels
    wanted = chosen("map", names, maps)
    bounds = np.array([[0, 0], pixels.shape[:0:-1]], float)
    pictures = _pictures(sdata, result + end) if image else []
    axes = axes_for(ax, bool(pictures) + (1 if as_labels else len(wanted)), (4.6, 4), ncols)
    for position, own in enumerate(axes):
        shown = [] if position else pictures
        set_stage([own], Panel("", "", np.arange(2), bounds, np.eye(3), shown), bounds)
    if scale_bar:
        add_scale_bar(axes[0], element_microns(sdata, result + end))
    extent = (0, bounds[1, 0], bounds[1, 1], 0)
    holders = (
        Tissue.of(sdata, table_key=name) for name, own in sdata.tables.items() if result in stored_keys(own)
    )
    tissue = next(holders, None)
    if tissue is not None and current(tissue, result).estimates.attrs["stale"]:
        stamp(axes[bool(pictures) :], [result])
    remarks = _remarks(tissue, result, result + end)
    if as_labels:
        colours = _colours(tissue, result, names)
        lookup = np.vstack([np.zeros((1, 4), np.uint8), as_bytes(colours)])
        axes[-1].imshow(lookup[sdata.labels[f"{result}_labels{end}"].to_numpy()], extent=extent)
        smooth = [INTERPOLATED in remarks.get(name, "") for name in names]
        legend = [
            f"{name} ({INTERPOLATED})" if mark else name for name, mark in zip(names, smooth, strict=True)
        ]
        add_legend(axes[-1], legend, colours)
        axes[-1].set_title(plain(result + end))
        return returned(axes)
    for own, name in zip(axes[bool(pictures) :], wanted, strict=True):
        values = pixels[names.index(name)]
        shades, (low, high) = _scale(tissue, result, name, values)
        shades = cmap or shades
        own.imshow(values, cmap=shades, vmin=low, vmax=high, extent=extent)
        own.set_title(plain(name + remarks.get(name, "")))
        value_layer(name, values, shades, (low, high)).add_key(own)
    return returned(axes)


def _find(sdata: Any, key: str, section: str | None) -> tuple[str, str]:
    """The name of the result, and what a section adds to it."""
    rasters = [name for name in getattr(sdata, "images", ()) if name not in elements.photographs(sdata)]
    for result in (f"{key}_upsampled", f"{key}_predicted", key):
        ends = [name.removeprefix(result) for name in rasters if f"{name}_".startswith(f"{result}_")]
        if ends := [end for end in ends if section is None or end in ("", f"_{element_names([section])[0]}")]:
            return result, ends[0]
    raise InputError(f"There is no raster of {key!r}. Run sm.tl.upsample. There are: {listing(rasters)}.")


def _pictures(sdata: Any, raster: str) -> list[elements.Picture]:
    """The levels of the first image under a raster, placed on its pixels."""
    own = elements.systems(sdata.images[raster])
    for name in elements.photographs(sdata):
        if (affine := elements.between(elements.systems(sdata.images[name]), own, name)) is not None:
            levels = elements.levels(sdata.images[name])
            return [elements.Picture(name, pixels, affine @ step) for pixels, step in levels]
    return []


def _remarks(tissue: Tissue | None, result: str, raster: str) -> dict[str, str]:
    if tissue is None:
        return {}
    estimates = stored(tissue.table, result).estimates
    own = np.flatnonzero(estimates["raster"] == raster)
    scores = by_section(estimates).isel(section=own[0]) if len(own) else estimates
    held_out = scores["r_held_out"].to_series()
    if "status" not in scores:
        return {name: f"\npredicted; r = {r:.2f} where learnt" for name, r in held_out.items()}
    status = scores["status"].to_series()
    return {name: f"\n{status[name]}, held-out r = {r:.2f}" for name, r in held_out.items()}


def _source(tissue: Tissue, result: str) -> str:
    return str(settings_of(tissue.table, result)["model"]["of"])


def _colours(tissue: Tissue | None, result: str, names: list[str]) -> list[str]:
    """The colours that the same labels have at the spots."""
    return (
        list(palette(len(names)))
        if tissue is None
        else label_colours(tissue.table, _source(tissue, result), names)
    )


def _scale(
    tissue: Tissue | None, result: str, name: str, values: np.ndarray
) -> tuple[str, tuple[float, float]]:
    """A module has the colours that it has at the spots."""
    if tissue is not None and (source := _source(tissue, result)) in keys_of_kind(tissue.table, "modules"):
        at_spots = stored(tissue.table, source).estimates["value"]
        if name in at_spots["module"]:
            limit = symmetric_limit(at_spots.sel(module=name).to_numpy())
            return DIVERGING, (-limit, limit)
    return scale_for(values)
