"""Charts of genes: modules' loadings and markers' effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import get
from ..core.errors import require_integer
from ..data.tissue import Tissue
from ..display.colours import LOWERED, RAISED
from ..get._markers import contrast_columns
from ..get._results import ALPHA
from ..results.slots import kind_of
from ._axes import Drawn, axes_for, name_rows, returned, tidy
from ._results import chosen_modules, plot


@plot
def loadings(
    data: Any,
    modules: str | Sequence[str] | None = None,
    *,
    n_genes: int = 12,
    key: str = "modules",
    table_key: str | None = None,
    ax: Any = None,
) -> Drawn:
    """Show each module's leading genes: red for those that rise with its map, blue for those that fall.

    Parameters
    ----------
    modules
        The names of the modules to draw, a panel each; all by default.
    n_genes
        The most genes in a panel. Only members are shown.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60, n_domains=1, n_modules=1, fold_change=5)
    >>> fit = sm.tl.modules(data, 1)
    >>> sm.pl.loadings(data).get_xlabel()
    'loading'
    """
    tissue = Tissue.of(data, table_key=table_key)
    names = chosen_modules(get.modules(tissue, key=key)["module"].tolist(), modules)
    members = get.module_genes(tissue, n_genes=n_genes, key=key)
    axes = axes_for(ax, len(names), (3, 0.9 + 0.2 * n_genes))
    for own, name in zip(axes, names, strict=True):
        genes = members[members["module"] == name]
        own.barh(
            np.arange(len(genes)), genes["loading"], color=np.where(genes["loading"] > 0, RAISED, LOWERED)
        )
        own.axvline(0, color="black", linewidth=0.8)
        name_rows(own, genes["gene"], style="italic")
        tidy(own, title=name, xlabel="loading")
    return returned(axes)


@plot
def markers(
    data: Any,
    group: str | Sequence[str] | None = None,
    *,
    n_genes: int = 10,
    within: str | None = None,
    key: str = "markers",
    table_key: str | None = None,
    ax: Any = None,
) -> Drawn:
    """Show each group's top genes with effects and 95% intervals. Dots are filled where `padj` < 0.05.

    Parameters
    ----------
    group
        The groups to draw, a panel each; all by default.
    n_genes
        The most genes in a panel.
    within
        After tests within cell types, draw only this type.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> fit = sm.tl.markers(data, "true_domain")
    >>> len(sm.pl.markers(data))
    3
    """
    require_integer("n_genes", n_genes, 1)
    table = get.markers(data, group, within=within, key=key, table_key=table_key)
    is_between_donors = kind_of(Tissue.of(data, table_key=table_key).table, key) == "pseudobulk"
    contrasts = table.groupby(contrast_columns(table), sort=False)
    axes = axes_for(ax, contrasts.ngroups, (3, 0.9 + 0.2 * n_genes))
    for own, ((*cell_type, name, reference), tests) in zip(axes, contrasts, strict=True):
        top = tests.dropna(subset="pvalue").head(n_genes)
        rows = np.arange(len(top))
        own.hlines(rows, top["lower"], top["upper"], color=RAISED, linewidth=1)
        faces = np.where(top["padj"] < ALPHA, RAISED, "white")
        own.scatter(top["log2_fold_change"], rows, facecolors=faces.tolist(), edgecolors=RAISED, zorder=3)
        own.axvline(0, color="black", linewidth=0.8)
        name_rows(own, top["gene"], style="italic")
        contrast = f"{name}: {reference}" if is_between_donors else f"{name} vs {reference}"
        tidy(own, title=": ".join([*cell_type, contrast]), xlabel="log₂ fold change")
    return returned(axes)
