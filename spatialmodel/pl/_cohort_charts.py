"""Charts with one point for each donor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import get
from ..core.runtime import Runtime
from ..data.tissue import Tissue
from ..display.colours import MISSING, palette
from ..get._cohorts import UNITS
from ..get._results import result_of
from ..models.donors.covariates import as_numbers
from ..models.donors.evidence import library_sizes
from ..models.donors.pseudobulk import Donors
from ._axes import Drawn, axes_for, plain, returned, tidy
from ._layers import gene_positions
from ._results import chosen, name_list, plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 12


@plot
def abundance(
    data: Any,
    groups: str | Sequence[str] | None = None,
    *,
    within: str | Sequence[str] | None = None,
    key: str = "abundance",
    ncols: int = 4,
    table_key: str | None = None,
    ax: Any = None,
) -> Drawn:
    """Show each donor's share or level by condition, with a panel for each group and its smallest adjusted p.

    A bar marks a condition's mean, and lines join the points of one donor. A numeric condition is
    the x axis, with a straight line through the points.

    Parameters
    ----------
    groups, within
        Draw only these groups, and only within these domains. Without either, the twelve panels with the
        smallest p-values are drawn.
    key
        The results of `tl.abundance`, `tl.compare_levels` or `tl.compare_contacts`.

    Examples
    --------
    >>> data = sm.datasets.cohort()
    >>> fit = sm.tl.abundance(data, "condition", "donor", "true_domain")
    >>> len(sm.pl.abundance(data))
    4
    """
    tests = get.abundance(data, key=key, table_key=table_key)
    values = get.donor_values(data, key=key, table_key=table_key)
    panel = [column for column in ("within", "group") if column in tests]
    for column, noun, wanted in ("group", "group", groups), ("within", "place of a test", within):
        if wanted is not None:
            names = chosen(noun, tests.get(column, []), wanted)
            tests = tests[tests[column].isin(names)]
    best = tests.groupby(panel, sort=False, as_index=False)[["pvalue", "padj"]].min()
    if groups is None and within is None:
        best = best.sort_values("pvalue", kind="stable").head(_MOST_PANELS).sort_index()
    axes = axes_for(ax, len(best), (_width(values), 2.6), ncols)
    joint = " beside " if tests.attrs["measure"] == "contacts" else " in "
    for own, (_, row) in zip(axes, best.iterrows(), strict=True):
        _draw_donors(own, values[(values[panel] == row[panel]).all(axis=1)])
        title = _title(joint.join(map(_worded, row[panel[::-1]])), row["padj"], values)
        own.set_title(plain(title), fontsize="medium")
        tidy(
            own,
            xlabel=tests["condition"].iloc[0] if _is_slope(values) else "",
            ylabel=UNITS[tests.attrs["measure"]],
        )
    return returned(axes)


@plot
def pseudobulk(
    data: Any,
    genes: str | Sequence[str],
    group: str,
    *,
    key: str = "pseudobulk",
    ncols: int = 4,
    table_key: str | None = None,
    ax: Any = None,
) -> Drawn:
    """Show each donor's counts per million in one group of `tl.pseudobulk`, with a panel for each gene.

    They are scaled by size factors, as in the test.

    Examples
    --------
    >>> data = sm.datasets.cohort()
    >>> fit = sm.tl.pseudobulk(data, "condition", "donor", "true_domain")
    >>> ax = sm.pl.pseudobulk(data, "gene0", "domain 1")
    """
    settings = result_of(Tissue.of(data, table_key=table_key), key, "pseudobulk").settings
    padj = get.markers(data, group, key=key, table_key=table_key).groupby("gene")["padj"].min()
    tissue = Tissue.of(
        data, table_key=table_key, layer=settings["layer"], section_key=settings["section_key"]
    )
    positions = gene_positions(tissue, name_list(genes))
    model = settings["model"]
    profile = Donors(
        model["condition"], model["donor"], model["groupby"], model["covariates"], model.get("weights")
    )
    bulk = profile.extract(tissue.subset(tissue.in_tissue & profile.usable(tissue)), Runtime.current()).value
    samples = bulk.samples.table
    if bulk.samples.quantity and model["reference"] is None:
        samples = samples.assign(condition=as_numbers(samples["condition"].array))
    rows = np.flatnonzero((samples["group"] == str(group)) & bulk.samples.usable)
    totals = library_sizes(bulk.counts, bulk.measured, bulk.uncut, rows).clip(1) if len(rows) else 1
    axes = axes_for(ax, len(positions), (_width(samples), 2.6), ncols)
    for own, position in zip(axes, positions, strict=True):
        values = samples.iloc[rows].assign(value=1e6 * bulk.counts[rows, position] / totals)
        _draw_donors(own, values[bulk.measured[rows, position]])
        gene = tissue.table.var_names[position]
        own.set_title(
            plain(_title(f"{gene} in {_worded(str(group))}", padj[gene], samples)), fontsize="medium"
        )
        tidy(own, xlabel=model["condition"] if _is_slope(samples) else "", ylabel=UNITS["genes"])
    return returned(axes)


def _worded(group: str) -> str:
    """A bare number says too little in a title."""
    return f"group {group}" if group.isdigit() else group


def _is_slope(values: pd.DataFrame) -> bool:
    return not isinstance(values["condition"].dtype, pd.CategoricalDtype)


def _width(values: pd.DataFrame) -> float:
    return 3 if _is_slope(values) else 1.3 + 0.55 * len(values["condition"].cat.categories)


def _title(name: str, padj: float, values: pd.DataFrame) -> str:
    has_several = not _is_slope(values) and len(values["condition"].cat.categories) > 2
    what = "smallest adjusted p" if has_several else "adjusted p"
    return f"{name}\n" + ("not tested" if np.isnan(padj) else f"{what} = {padj:.2g}")


def _draw_donors(ax: Axes, values: pd.DataFrame) -> None:
    """`values` has `donor`, `condition` and `value`."""
    if _is_slope(values):
        _draw_slope(ax, values)
    else:
        _draw_conditions(ax, values)


def _draw_slope(ax: Axes, values: pd.DataFrame) -> None:
    x = values["condition"]
    _join_donors(ax, values, x)
    ax.scatter(x, values["value"], s=22, color=palette(1)[0], clip_on=False)
    if x.nunique() > 1:
        line = np.polynomial.Polynomial.fit(x, values["value"], 1)
        ax.plot(*line.linspace(2), color="black", linewidth=1.2)


def _join_donors(ax: Axes, values: pd.DataFrame, x: pd.Series) -> None:
    for _, own in values.assign(x=x).sort_values("x").groupby("donor", observed=True):
        if len(own) > 1:
            ax.plot(own["x"], own["value"], color=MISSING, linewidth=1, zorder=0)


def _draw_conditions(ax: Axes, values: pd.DataFrame) -> None:
    conditions = values["condition"].cat.categories
    place = values["condition"].cat.codes
    by_condition = values.groupby(place)["value"]
    x = place + 0.4 * ((by_condition.cumcount() + 0.5) / by_condition.transform("size") - 0.5)
    _join_donors(ax, values, x)
    ax.scatter(x, values["value"], s=22, c=np.array(palette(len(conditions)))[place], clip_on=False)
    means = by_condition.mean()
    ax.hlines(means, means.index - 0.3, means.index + 0.3, color="black", linewidth=1.2)
    ax.set_xticks(range(len(conditions)), [plain(name) for name in conditions], rotation=25, ha="right")
    ax.set_xlim(-0.6, len(conditions) - 0.4)
