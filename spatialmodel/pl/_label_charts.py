"""Charts of any column of labels: what its domains hold, what they touch, and their shapes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import get
from ..data.tissue import Tissue
from ..display.colours import MISSING, SEQUENTIAL
from ..display.labels import labels_of
from ._axes import Drawn, axes_for, name_rows, plain, returned, text_width, tidy
from ._results import plot

# In inches.
_COLUMN_WIDTH = 0.9


@plot
def composition(
    data: Any,
    *,
    key: str = "domain",
    cell_types: str | None = None,
    table_key: str | None = None,
    section_key: str | None = None,
    ax: Any = None,
) -> Drawn:
    """Show each cell type's share of each domain, with the 95% intervals of `spatialmodel.get.composition`.

    There is a row for each type and a column for each domain. All bars have one scale.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 20)
    >>> data.obs["kind"] = ["a", "b", "b", "b"] * 100
    >>> ax = sm.pl.composition(data, key="true_domain", cell_types="kind")
    """
    table = get.composition(
        data, key=key, cell_types=cell_types, table_key=table_key, section_key=section_key
    )
    domains = table["domain"].unique()
    types = table["cell_type"].unique()
    colours = colours_of(Tissue.of(data, table_key=table_key), key, domains)
    size = (1 + text_width(types) + _COLUMN_WIDTH * max(len(domains), 3), 1.1 + 0.24 * len(types))
    (own,) = axes_for(ax, 1, size)
    # A column has room for the longest bar, and for its number before it.
    pitch = 1.7 * np.nan_to_num(table["upper"].max(), nan=1)
    rows = np.arange(len(types))
    for position, (_, shares) in enumerate(table.groupby("domain", sort=False)):
        left = position * pitch
        own.barh(rows, shares["mean"], 0.75, left=left, color=colours[position])
        own.hlines(rows, left + shares["lower"], left + shares["upper"], color="black", linewidth=0.8)
        own.axvline(left, color=MISSING, linewidth=0.8, zorder=0)
        for row, share in enumerate(shares["mean"]):
            if share >= 0.005:
                own.text(left, row, f"{share:.0%} ", ha="right", va="center", size="x-small")
    name_rows(own, types)
    is_long = text_width(domains) > _COLUMN_WIDTH
    slant: dict[str, Any] = {"rotation": 35 * is_long, "ha": "left", "rotation_mode": "anchor"}
    own.xaxis.tick_top()
    own.set_xticks(pitch * np.arange(len(domains)), [plain(name) for name in domains], **slant)
    own.set(xlim=(-0.4 * pitch, (len(domains) - 0.4) * pitch), xlabel=plain(f"share of cells in each {key}"))
    own.tick_params(length=0)
    own.spines[:].set_visible(False)
    return own


@plot
def domain_contacts(
    data: Any,
    *,
    key: str = "domain",
    table_key: str | None = None,
    section_key: str | None = None,
    ax: Any = None,
) -> Drawn:
    """Show what each domain borders: a row divides its contacts among the other domains.

    Examples
    --------
    >>> ax = sm.pl.domain_contacts(sm.datasets.tissue(400, 20), key="true_domain")
    """
    contacts = get.domain_contacts(data, key=key, table_key=table_key, section_key=section_key)
    between = contacts.mask(np.eye(len(contacts), dtype=bool))
    side = 1.6 + 0.3 * len(contacts) + text_width(contacts)
    (own,) = axes_for(ax, 1, (side + 1, side))
    picture = own.imshow(between.div(between.sum(axis=1), axis=0), SEQUENTIAL, vmin=0, vmax=1)
    own.figure.colorbar(picture, ax=own, label="share of the row's border")
    own.set_xticks(
        range(len(contacts)), [plain(name) for name in contacts], rotation=90 * (text_width(contacts) > 0.25)
    )
    name_rows(own, contacts.index)
    tidy(own, xlabel="neighbour", ylabel=key)
    return own


@plot
def domain_shapes(
    data: Any,
    *,
    key: str = "domain",
    table_key: str | None = None,
    section_key: str | None = None,
    ax: Any = None,
) -> Drawn:
    """Show each domain's area, border length and number of pieces, with a point for each section.

    Examples
    --------
    >>> axes = sm.pl.domain_shapes(sm.datasets.tissue(400, 20), key="true_domain")
    """
    table = get.domain_shapes(data, key=key, table_key=table_key, section_key=section_key)
    unit = table.attrs["unit"]
    if unit == "µm":
        unit = "mm"
        table = table.assign(area=table["area"] / 1e6, border_length=table["border_length"] / 1e3)
    titles = {"area": f"area ({unit}²)", "border_length": f"border ({unit})", "n_pieces": "pieces"}
    rows, domains = table["domain"].factorize()
    colours = colours_of(Tissue.of(data, table_key=table_key), key, domains)
    axes = axes_for(ax, len(titles), (2.8 + text_width(domains), 1 + 0.3 * len(domains)))
    for own, (column, title) in zip(axes, titles.items(), strict=True):
        own.scatter(table[column], rows, c=[colours[row] for row in rows])
        own.set_xlim(0, 1.08 * table[column].max() or 1)
        name_rows(own, domains)
        tidy(own, xlabel=title)
    return returned(axes)


def colours_of(tissue: Tissue, key: str, names: Iterable[str]) -> list[str]:
    """The colours that these labels have on the maps."""
    labels = labels_of(tissue, key)
    # Missing values turn a column of whole numbers into floats.
    known = dict(zip([name.removesuffix(".0") for name in labels.names], labels.colours, strict=True))
    return [known.get(name.removesuffix(".0"), MISSING) for name in names]
