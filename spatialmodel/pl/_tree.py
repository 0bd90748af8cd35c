"""The tree of domains."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import get
from ..data.tissue import Tissue
from ..get._results import result_of
from ..models.domains.kind import n_fitted
from ._axes import axes_for, name_rows, plain, tidy
from ._results import plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@plot
def domain_tree(
    data: Any, *, key: str = "domain", table_key: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the tree of domains. The fitted ones are in bold; `sm.tl.cut_domains` takes any other cut.

    Examples
    --------
    >>> data = sm.datasets.tissue(225, 40, n_domains=3)
    >>> fit = sm.tl.domains(data, 3, inference="icm")
    >>> ax = sm.pl.domain_tree(data)
    """
    tree = get.domain_tree(data, key=key, table_key=table_key).set_index("parent")
    fitted_cut = n_fitted(result_of(Tissue.of(data, table_key=table_key), key, "domains").estimates)
    (ax,) = axes_for(ax, 1, (5, 1.2 + 0.22 * len(tree)))
    leaves: list[str] = []

    def draw(name: str, above_cut: bool) -> tuple[float, float]:
        """Draw a branch, and return the height and row of its root."""
        is_union = name in tree.index and tree.loc[name, "n_domains"] < fitted_cut
        if name in tree.index:
            height = tree.loc[name, "height"]
            left, right = (draw(tree.loc[name, side], is_union) for side in ("left", "right"))
            rows = [left[1], left[1], right[1], right[1]]
            ax.plot([left[0], height, height, right[0]], rows, color="0.15" if is_union else "0.65")
            root = height, (left[1] + right[1]) / 2
        else:
            root = 0.0, len(leaves)
            leaves.append(name)
        if above_cut and not is_union:
            ax.annotate(plain(name), root, (3, 2), textcoords="offset points", weight="bold")
        return root

    if len(tree):
        draw(tree.index[0], True)
    name_rows(ax, leaves)
    tidy(ax, xlabel="Share of the variation that is lost")
    ax.set_xlim(left=0)
    return ax
