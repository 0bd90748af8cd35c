"""What a result is: the estimates that it has, and how edits of the table act on it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from ..core.component import Component
from ..core.registry import components
from ..data.tissue import Tissue
from . import slots
from .inputs import Relabelling

if TYPE_CHECKING:
    from ..core.fit import Fit


class ResultKind(Component):
    """A kind of result, which a `Model` names in its `result_kind`. Tables, plots and the report ask it.

    A result whose kind is not registered, or that lacks a required estimate, has this plain kind. It is
    shown by its estimates' dimensions.

    Examples
    --------
    >>> @sm.register
    ... class Census(sm.ResultKind):
    ...     name = "census"
    ...     required = ("n_locations",)
    ...     survives_subsetting = False
    """

    kind: ClassVar[str] = "result_kind"
    name: ClassVar[str] = ""
    #: The estimates that such a result must have.
    required: ClassVar[Collection[str]] = ()
    #: The features that it may have, each with the estimates that make it up.
    optional: ClassVar[Mapping[str, Collection[str]]] = {}
    #: Whether it still holds when locations are dropped.
    survives_subsetting: ClassVar[bool] = True
    #: The function of `sm.get` that gives its table in an output folder, and what that file's name ends in.
    getter: ClassVar[str | None] = None
    file_ending: ClassVar[str | None] = None
    #: Whether its estimates by location get a file of their own there.
    has_location_table: ClassVar[bool] = True
    #: Labels by location that are only numbers, such as those of zones, and run on from section to section.
    numbered: ClassVar[Collection[str]] = ()

    def has(self, estimates: xr.Dataset, feature: str) -> bool:
        """Whether a result has one of the `optional` features."""
        return feature in self.optional and all(name in estimates for name in self.optional[feature])

    def shown_by_location(self, estimates: xr.Dataset) -> xr.Dataset:
        """The estimates that `get.locations` chooses from: `value`, and any with one value for each location.

        Without a location table, the others are taken as a record of what was tested.
        """
        return estimates if self.has_location_table else estimates[[*{"value"} & set(estimates)]]

    def faults(self, estimates: xr.Dataset) -> Iterator[str]:
        """The rules of this kind that a new fit's estimates break, for `sm.testing.check_model`."""
        for name in self.required:
            if name not in estimates:
                yield f"A result of the kind {self.name!r} must have the estimate {name!r}."

    def named_after(self, result: slots.Stored, edit: Relabelling) -> Sequence[str]:
        """The coordinates whose values are labels of the edited column."""
        coords = result.estimates.drop_dims(["location", "gene"], errors="ignore").coords
        return [str(name) for name, coord in coords.items() if set(coord.to_numpy().flat) <= set(edit.former)]

    def follow(self, result: slots.Stored, edit: Relabelling) -> xr.Dataset | None:
        """The estimates after an edit of labels that the result read, or None if that makes it stale.

        By default a renaming is carried into the coordinates of `named_after`, and any other edit is fatal.
        """
        if (names := edit.new_names) is None:
            return None
        return with_names(result.estimates, self.named_after(result, edit), names)

    def renamed(self, tissue: Tissue, key: str, names: Mapping[str, str]) -> xr.Dataset | None:
        """The estimates with the result's own labels renamed and merged. None if it has no labels."""
        return None

    def matched(self, tissue: Tissue, key: str, names: Mapping[str, str], order: Sequence[str]) -> xr.Dataset:
        """The estimates with the labels of another fit, as in `order`. Those without a name go missing."""
        estimates = slots.stored(tissue.table, key).estimates
        names = {label: names.get(label, "") for label in estimates["value"].attrs["categories"]}
        labels = slots.as_categorical(estimates["value"]).map(names, na_action="ignore")
        value = slots.categorical("location", pd.Index(order).get_indexer(labels), order)
        return (self.renamed(tissue, key, names) or estimates).assign(value=value)

    def with_marks(self, tissue: Tissue, key: str, marks: pd.Categorical) -> xr.Dataset:
        """The estimates with the user's own label wherever there is one."""
        estimates = slots.stored(tissue.table, key).estimates
        value = estimates["value"]
        codes = marks.set_categories(value.attrs["categories"]).codes
        return estimates.assign(value=value.copy(data=np.where(codes >= 0, codes, value)))

    def tally(self, tissue: Tissue, key: str) -> pd.DataFrame | None:
        """Sums over a part of a large cohort, for what the cohort's sample could only estimate."""
        return None

    def with_tally(self, tissue: Tissue, key: str, sums: pd.DataFrame) -> xr.Dataset:
        """The estimates of the sample, corrected by the rows of every part's `tally`."""
        return slots.stored(tissue.table, key).estimates

    def input_renamed(self, tissue: Tissue, key: str, column: str, names: Mapping[str, str]) -> None:
        """Carry a renaming of an input into what the result keeps outside the table, such as images."""

    def checked_key(self, tissue: Tissue, key: str) -> str:
        """Where a result that is asked for under `key` goes. A key that cannot take it is refused."""
        slots.require_key(key, tissue.table)
        return key

    def write(self, tissue: Tissue, key: str, fit: "Fit") -> None:
        """Store a fit under a checked key, with whatever it keeps outside the table."""
        slots.write(tissue, key, fit.estimates, fit.settings, fit.inputs)
        if "graph" in fit.tree.children:
            slots.write_graph(tissue, key, fit["graph"])

    def remove(self, tissue: Tissue, key: str) -> None:
        """Delete the result, with whatever it keeps outside the table."""
        slots.remove(tissue.table, key)


def with_names(estimates: xr.Dataset, coords: Sequence[str], names: Mapping[str, str]) -> xr.Dataset:
    """Rename the values of some coordinates."""
    for coord in coords:
        renamed = [names.get(name, name) for name in estimates[coord].to_numpy().tolist()]
        estimates = estimates.assign_coords({coord: (estimates[coord].dims, np.array(renamed, object))})
    return estimates


def kind_named(name: str) -> ResultKind:
    """The registered kind, or else the plain one."""
    classes = (entry.cls for entry in components() if (entry.kind, entry.name) == (ResultKind.kind, name))
    found: Any = next(classes, ResultKind)
    return found()


def kind_at(table: Any, key: str) -> ResultKind:
    """The kind of the results under `key`, as far as the table still has their estimates."""
    kind = kind_named(slots.kind_of(table, key))
    return kind if slots.has_estimates(table, key, kind.required) else ResultKind()


def keys_of_kind(table: Any, name: str) -> list[str]:
    return [key for key in slots.stored_keys(table) if kind_at(table, key).name == name]
