"""Maps of cell types."""

from collections.abc import Sequence
from typing import Any, Unpack

from ..core.errors import require_choice
from ..data.tissue import Tissue
from ..display.colours import EXPRESSION, share_limits
from ..display.labels import labels_of
from ..get._results import result_of
from ..results.compositions import CELL_TYPES
from ._axes import Drawn
from ._draw import Layer, MapOptions, label_layer, value_layer
from ._maps import draw_map
from ._results import name_list, plot


@plot
def cell_types(
    data: Any,
    types: str | Sequence[str] | None = None,
    *,
    key: str = "cell_types",
    cmap: Any = EXPRESSION,
    **options: Unpack[MapOptions],
) -> Drawn:
    """Map each location's leading cell type, or the shares of some types. Options are as in `spatial`.

    `composition` draws each domain's make-up.

    Parameters
    ----------
    types
        The types whose shares get a panel each. "unknown" is the share that fits no type. If a type has
        that name too, both are drawn.

    Examples
    --------
    >>> data = sm.datasets.tissue(300, 60, n_domains=3)
    >>> fit = sm.tl.cell_types(data, data.copy(), "true_domain")
    >>> ax = sm.pl.cell_types(data)
    >>> axes = sm.pl.cell_types(data, ["domain 1", "unknown"])
    """

    def layers(tissue: Tissue) -> list[Layer]:
        estimates = result_of(tissue, key, CELL_TYPES).estimates
        if types is None:
            return [label_layer("leading cell type", labels_of(tissue, f"{key}_label"))]
        shares = dict(zip(estimates["type"].to_numpy(), estimates["value"].to_numpy().T, strict=True))
        unit = "share of cells" if "precision" in estimates else "probability"
        panels = []
        for name in name_list(types):
            require_choice("Each type", name, dict.fromkeys(["unknown", *shares]))
            if name in shares:
                panels.append((name, shares[name]))
            if name == "unknown":
                panels.append(("fits no type" if name in shares else name, estimates["unknown"].to_numpy()))
        return [value_layer(title, values, cmap, share_limits(values), unit) for title, values in panels]

    return draw_map(data, key, options, layers)
