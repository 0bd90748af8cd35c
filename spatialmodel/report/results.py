"""Finds a table's results by their recorded kind."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd
import xarray as xr

from .. import get
from ..core.errors import InputError
from ..core.fit import Fit
from ..core.interfaces import Model
from ..data.tissue import Tissue
from ..display.labels import Labels, labels_of
from ..models.domains import SlopeHeuristic
from ..results import slots
from ..results.inheritance import tissue_of
from ..results.kinds import ResultKind, kind_at
from ..results.notes import Note, from_record
from ..results.slots import Stored
from ..results.staleness import current, stale_note, why_stale
from ..spatial.units import microns_per_unit

#: The kinds that have a part of their own. Any other is shown by its dimensions alone.
_WITH_A_PART = (
    "domains",
    "markers",
    "pseudobulk",
    "abundance",
    "axis",
    "distance",
    "signature",
    "trends",
    "upsampling",
    "modules",
    "cell_types",
)
MEASURES = ("axis", "distance", "signature")
_USUAL_KEYS = ("domain", "markers", "modules")


@dataclass(frozen=True)
class Results:
    """A tissue and the current results in its table, with the usual keys first."""

    tissue: Tissue
    stored: dict[str, Stored]
    #: What has changed under each stale result. Of those, only domains are shown, and marked.
    stale: dict[str, str]
    #: Whether they are shown in a report that must name no donor.
    anonymous: bool = False

    @classmethod
    def of(cls, data: Any, table_key: str | None) -> "Results":
        tissue = tissue_of(data, "domain", table_key, None)
        keys = sorted(slots.stored_keys(tissue.table), key=lambda key: (key not in _USUAL_KEYS, key))
        if not keys:
            raise InputError(
                "The table has no results to report. Run sm.tl.domains, markers or modules first."
            )
        stale = {key: cause for key in keys if (cause := why_stale(tissue, key))}
        shown = (key for key in keys if key not in stale or kind_at(tissue.table, key).name == "domains")
        stored = {key: current(tissue, key) for key in shown}
        layers = (slots.settings_of(tissue.table, key).get("layer") for key in [*stored, *stale])
        layer = next((name for name in layers if name is not None and name in tissue.table.layers), None)
        return cls(tissue if layer == tissue.layer else replace(tissue, layer=layer), stored, stale)

    def kind(self, key: str) -> str | None:
        """The kind of a result, or None if the report has no part for it."""
        return name if (name := self._kinds[key].name) in _WITH_A_PART else None

    @cached_property
    def _kinds(self) -> dict[str, ResultKind]:
        """Each look-up reads a result's whole record."""
        return {key: kind_at(self.tissue.table, key) for key in {**self.stored, **self.stale}}

    def has(self, key: str, feature: str) -> bool:
        """Whether a result has one of its kind's optional features."""
        return self._kinds[key].has(self.stored[key].estimates, feature)

    def is_by(self, key: str, model: type[Model]) -> bool:
        """Whether this very model made a result, so that what is known of its method holds."""
        return bool(self.stored[key].settings["model"]["name"] == model.name)

    def keys(self, *kinds: str | None) -> list[str]:
        """The keys of the results of these kinds, kind by kind."""
        return [key for kind in kinds for key in self.stored if self.kind(key) == kind]

    def first(self, kind: str) -> str | None:
        """The key of the result that stands for its kind."""
        return next(iter(self.keys(kind)), None)

    @cached_property
    def notes(self) -> list[str]:
        """Which results are stale, and what the fits noticed about the data."""
        doubts: list[str] = [Note(stale_note(key, cause), "doubt") for key, cause in self.stale.items()]
        return doubts + [note for result in self.stored.values() for note in from_record(result.settings)]

    @cached_property
    def labels(self) -> Labels | None:
        """The domains as the table now has them."""
        key = self.first("domains")
        return None if key is None else labels_of(self.tissue, key)

    @cached_property
    def domains(self) -> pd.DataFrame:
        """`get.domains`, for those that have locations."""
        table = get.domains(self.tissue, key=self.keys("domains")[0])
        return table[table["n_locations"] > 0]

    @cached_property
    def tree(self) -> pd.DataFrame | None:
        """`get.domain_tree`, if the domains' fit made one."""
        if (key := self.first("domains")) is None or not self.has(key, "tree"):
            return None
        merges = get.domain_tree(self.tissue, key=key)
        return merges if len(merges) else None

    @cached_property
    def modules(self) -> pd.DataFrame:
        return get.modules(self.tissue, key=self.keys("modules")[0])

    @cached_property
    def module_genes(self) -> pd.DataFrame:
        """`get.module_genes`, with the names that tell repeated symbols apart."""
        estimates, settings = self.stored[self.keys("modules")[0]]
        named = estimates.drop_dims("location").assign_coords(gene=self.tissue.genes.to_numpy(object))
        return get.module_genes(Fit(xr.DataTree.from_dict({"estimates": named}), settings))

    @cached_property
    def microns(self) -> float | None:
        """The length of a unit of the coordinates, if all sections share one."""
        scale = microns_per_unit(self.tissue)
        return scale.microns if scale else None

    def length(self, value: float, unit: str = "") -> str:
        """A length in words. Unless its `unit` is µm, it is in the coordinates' units."""
        return length(value, 1 if unit == "µm" else self.microns)


def length(value: float, microns: float | None) -> str:
    """Two significant digits, in micrometres where the coordinates' unit is known."""
    rounded = float(f"{value * (microns or 1):.2g}")
    return f"{rounded:,.10g} {'µm' if microns else 'units of the coordinates'}"


def scale_of(learnt: Mapping[str, Any]) -> str:
    """The scale at which domains were fitted, in words."""
    return length(learnt["scale"], 1 if learnt["scale_unit"] == "µm" else None)


def other_criterion(model: Mapping[str, Any]) -> str | None:
    """The rule that chose the number of domains, from the model's settings, unless it is the built-in one."""
    name = model.get("criterion", {}).get("name")
    return None if name == SlopeHeuristic.name else name
