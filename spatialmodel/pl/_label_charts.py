"""Charts of any column of labels: what its domains hold, what they touch, and their shapes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import get
from ..data.tissue import Tissue
from ..display.colours import MISSING, SEQUENTIAL
from ..display.labels import labels_of
from ._axes import Drawn, add_legend, axes_for, name_rows, plain, returned, tidy
from ._results import shows_if_stale


@shows_if_stale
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
    thickness = 0.8 / len(domains)
    (own,) = axes_for(ax, 1, (5.5, 1 + len(types) * (0.2 + 0.1 * len(domains))))
    for position, (_, shares) in enumerate(table.groupby("domain", sort=False)):
        rows = np.arange(len(types)) - 0.4 + (position + 0.5) * thickness
        own.barh(rows, shares["mean"], thickness, color=colours[position])
        own.hlines(rows, shares["lower"], shares["upper"], color="black", linewidth=1)
    name_rows(own, types)
    add_legend(own, list(domains), colours, key)
    tidy(own, xlabel="share of the domain's cells")
    return own


@shows_if_stale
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
    side = 1.8 + 0.3 * len(contacts)
    (own,) = axes_for(ax, 1, (side + 1, side))
    picture = own.imshow(between.div(between.sum(axis=1), axis=0), SEQUENTIAL, vmin=0, vmax=1)
    own.figure.colorbar(picture, ax=own, label="share of the row's border")
    own.set_xticks(range(len(contacts)), [plain(name) for name in contacts], rotation=90)
    name_rows(own, contacts.index)
    tidy(own, xlabel="neighbour", ylabel=key)
    return own


@shows_if_stale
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
    titles = {"area": f"area ({unit}²)", "border_length": f"border ({unit})", "n_pieces": "pieces"}
    rows, domains = table["domain"].factorize()
    colours = colours_of(Tissue.of(data, table_key=table_key), key, domains)
    axes = axes_for(ax, len(titles), (3, 1 + 0.3 * len(domains)))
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
