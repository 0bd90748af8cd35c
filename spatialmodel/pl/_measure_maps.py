"""Maps and charts of distances, axes and signatures."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from .. import get
from ..data.tissue import Tissue
from ..display.colours import DIVERGING, MISSING, SEQUENTIAL, symmetric_limit
from ..get._results import result_of
from ..results.kinds import kind_at
from ._axes import Drawn, axes_for, name_rows, text_width, tidy
from ._draw import Layer, MapOptions, value_layer
from ._label_charts import colours_of
from ._maps import draw_map
from ._results import chosen, plot


@plot
def axis(data: Any, *, key: str = "axis", cmap: Any = SEQUENTIAL, **options: Unpack[MapOptions]) -> Drawn:
    """Map the axis of `tl.axis`. The options are those of `spatial`.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60)
    >>> fit = sm.tl.axis(data)
    >>> ax = sm.pl.axis(data)
    """

    def layers(tissue: Tissue) -> list[Layer]:
        estimates = result_of(tissue, key, "axis").estimates
        title = f"{key}, {estimates.attrs['explained']:.0%} of the variation"
        return [value_layer(title, estimates["value"].to_numpy(), cmap, (0, 1))]

    return draw_map(data, key, options, layers)


@plot
def distance(data: Any, *, key: str = "distance", cmap: Any = "RdBu", **options: Unpack[MapOptions]) -> Drawn:
    """Map the distance of `tl.distance`, red inside and blue outside. The options are those of `spatial`.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 20)
    >>> fit = sm.tl.distance(data, "domain 2", "true_domain")
    >>> ax = sm.pl.distance(data)
    """

    def layers(tissue: Tissue) -> list[Layer]:
        estimates = result_of(tissue, key, "distance").estimates
        values = estimates["value"].to_numpy()
        limit = symmetric_limit(values)
        return [value_layer(key, values, cmap, (-limit, limit), estimates.attrs["unit"])]

    return draw_map(data, key, options, layers)


@plot
def signature(
    data: Any,
    sets: str | Sequence[str] | None = None,
    *,
    sd: bool = False,
    key: str = "signature",
    cmap: Any = DIVERGING,
    **options: Unpack[MapOptions],
) -> Drawn:
    """Map the gene sets of `tl.signature`, on a scale centred on their average. Options are as in `spatial`.

    Parameters
    ----------
    sets
        The names of the sets to draw; all by default.
    sd
        Draw each map's standard deviation beside it.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 200)
    >>> fit = sm.tl.signature(data, ["gene0", "gene1", "gene2"])
    >>> len(sm.pl.signature(data, sd=True))
    2
    """

    def layers(tissue: Tissue) -> list[Layer]:
        estimates = result_of(tissue, key, "signature").estimates
        drawn = []
        for name in chosen("gene set", estimates["signature"].to_numpy(), sets):
            own = estimates.sel(signature=name)
            # A level of zero has no logarithm.
            logs = np.log2(own["value"].to_numpy().clip(1 / 16))
            limit = max(symmetric_limit(logs), 0.25)
            drawn.append(value_layer(name, logs, cmap, (-limit, limit), "log2 of the level"))
            if sd:
                spread = own["sd"].to_numpy()
                drawn.append(value_layer(f"{name}, sd", spread, SEQUENTIAL, (0, symmetric_limit(spread))))
        return drawn

    return draw_map(data, key, options, layers)


@plot
def order(
    data: Any, groupby: str | None = None, *, key: str = "axis", table_key: str | None = None, ax: Any = None
) -> Drawn:
    """Show where domains or cell types lie along an axis, or a distance (`key="distance"`).

    A point is a group's median and a line its middle half, as in `get.axis` and `get.distance`.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 20)
    >>> fit = sm.tl.distance(data, "domain 2", "true_domain")
    >>> ax = sm.pl.order(data, key="distance")
    """
    tissue = Tissue.of(data, table_key=table_key)
    result_of(tissue, key, "axis", "distance")
    kind = kind_at(tissue.table, key).name
    table = (get.axis if kind == "axis" else get.distance)(tissue, groupby, key=key)
    column = table.attrs["groupby"]
    colours = [MISSING] if column is None else colours_of(tissue, column, table["group"])
    (own,) = axes_for(ax, 1, (4 + text_width(table["group"]), 1 + 0.3 * len(table)))
    own.hlines(table.index, table["lower"], table["upper"], colors=colours, linewidth=4)
    own.scatter(table["median"], table.index, color="black", s=16, zorder=3)
    if kind == "distance":
        own.axvline(0, color=MISSING, zorder=0)
    name_rows(own, table["group"])
    tidy(own, xlabel=f"{key} ({table.attrs['unit']})" if kind == "distance" else key)
    return own
