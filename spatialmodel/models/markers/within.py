"""Tests within each cell type: the cells of one type are tested as a table of their own."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from ...core.errors import InputError, listing
from ...core.fit import Fit
from ...core.interfaces import DataProfile, View
from ...core.runtime import Runtime
from ...data.labels import MAX_LEVELS, as_list, label_text, labelled, read_labels, text_categories
from ...data.tissue import Tissue
from ...spatial.fragments import tissue_pieces
from ...spatial.layout import Layout
from .defaults import DEFAULTS
from .spillover import Surroundings

#: An `obs` column of cell types, or one and some of its labels.
Within = str | tuple[str, Sequence[str]] | None
#: Stands for all cells together among the types. No label is blank.
ALL_CELLS = ""


def column_of(within: Within) -> str | None:
    if within is None or isinstance(within, str):
        return within
    if not (isinstance(within, tuple | list) and len(within) == 2 and isinstance(within[0], str)):
        raise InputError(
            "within is a column of cell types, or a column and some of its labels, such as "
            f"('cell_type', ['T cells']). It is not {within!r}."
        )
    return within[0]


@dataclass(frozen=True)
class CellTypes(DataProfile):
    """Each location's type, as a categorical of those to test. The view is None without `within`."""

    name: ClassVar[str] = "within_types"
    within: Within = None

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Any]:
        if (column := column_of(self.within)) is None:
            return View(None)
        types = read_labels(tissue, column, MAX_LEVELS)
        sizes = types[labelled(tissue, column)].remove_unused_categories().value_counts()
        if isinstance(self.within, tuple | list):
            wanted = [label_text(name) for name in as_list(self.within[1])]
            known = text_categories((tissue.whole or tissue).labels(column))
            if (unknown := [name for name in wanted if name not in known]) and not tissue.is_part:
                raise InputError(
                    f"within: obs[{column!r}] has no {listing(unknown)}. It has {listing(known, most=30)}."
                )
            sizes = sizes[sizes.index.isin(wanted)]
        is_large = sizes >= DEFAULTS.min_cells_of_type
        if not tissue.is_part:
            if not is_large.any():
                raise InputError(
                    f"No type of obs[{column!r}] has {DEFAULTS.min_cells_of_type} cells to test."
                )
            if not is_large.all():
                runtime.note(f"Too few cells to test within them: {listing(sizes.index[~is_large])}.")
        return View(types.set_categories(list(sizes.index[is_large])))


def by_type(views: Mapping[str, Any], own: str, fitted: bool) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each type's views. `own` names the view of what is tested: groups, or a column.

    If that was `fitted`, all cells together come first: they all drew it, so they show how far a gene could.
    """
    types = views["types"]
    layout = views["layout"]
    around = surroundings_of(views)
    # The gaps between the clusters of one type separate no tissue.
    pieces = layout and tissue_pieces(layout)
    if fitted:
        yield ALL_CELLS, {**views, "pieces": pieces, "surroundings": None}
    for code, name in enumerate(types.categories):
        mask = types.codes == code
        counts = views["counts"].subset(mask)
        part = {
            own: views[own].subset(mask),
            "counts": counts,
            "surroundings": around and around.subset(mask),
        }
        part["layout"] = layout and Layout.of(layout.coordinates[mask], counts.sections)
        part["pieces"] = layout and np.unique(pieces[mask], return_inverse=True)[1]
        yield name, part


def pieces_of(views: Mapping[str, Any]) -> np.ndarray:
    return views["pieces"] if "pieces" in views else tissue_pieces(views["layout"])


def surroundings_of(views: Mapping[str, Any]) -> Surroundings | None:
    if "surroundings" in views:
        return views["surroundings"]
    return Surroundings.of(views["cells"], views["layout"]) if "cells" in views else None


def as_groups(sums: Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """A part's sums by type, as groups of its fit. Not every type's name could be a group's."""
    return {
        "sums" if name == ALL_CELLS else f"sums_{number}": own.assign_attrs(within=name)
        for number, (name, own) in enumerate(sums.items())
    }


def added_by_type(
    parts: Iterable[Fit], add: Callable[[xr.Dataset | None, xr.Dataset], xr.Dataset]
) -> dict[str, xr.Dataset]:
    """The sums of all the parts, which are read once. A part may lack types."""
    totals: dict[str, xr.Dataset] = {}
    for part in parts:
        for sums in (part[group] for group in part.tree.children if group.startswith("sums")):
            name = sums.attrs.get("within", ALL_CELLS)
            totals[name] = add(totals.get(name), sums)
    return totals


def require_types(names: Iterable[str], within: Within) -> None:
    """Refuse a cohort in which no part had the types to test."""
    tested = set(names) - {ALL_CELLS}
    wanted = as_list(within[1]) if isinstance(within, tuple | list) else []
    if (unknown := [name for name in map(label_text, wanted) if name not in tested]) or not tested:
        raise InputError(
            f"within: no section has {DEFAULTS.min_cells_of_type} cells of "
            f"{listing(unknown) if unknown else 'one type'} in obs[{column_of(within)!r}]."
        )


class NotesByType:
    """Gathers the types' notes, so that one which several share is told once."""

    def __init__(self) -> None:
        self._types: defaultdict[str, list[str]] = defaultdict(list)

    def of(self, name: str) -> Callable[[str], None]:
        return lambda message: self._types[message].append(name)

    def tell(self, note: Callable[[str], None]) -> None:
        for message, names in self._types.items():
            note(f"Within {listing(names)}: {message}")
