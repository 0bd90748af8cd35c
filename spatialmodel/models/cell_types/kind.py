"""The kinds of result: shares of named types, and a composition that was deconvolved from the counts."""

from dataclasses import replace
from typing import ClassVar

import xarray as xr

from ...core.fit import Fit
from ...data.tissue import Tissue
from ...results import slots
from ...results.compositions import CELL_TYPES, DECONVOLUTION, remove_composition, require_composition_key
from ...results.kinds import ResultKind


class CellTypes(ResultKind):
    name = CELL_TYPES
    getter = "cell_types"
    required = ("value", "label", "unknown")
    optional: ClassVar = {"mixtures": ("precision",)}
    has_location_table = False

    def shown_by_location(self, estimates: xr.Dataset) -> xr.Dataset:
        """Cells are many, so each gets only the probability of its own type."""
        if self.has(estimates, "mixtures") or "value" not in estimates:
            return estimates
        return estimates.drop_vars("value").assign(probability=estimates["value"].max("type", skipna=False))


class Deconvolution(ResultKind):
    name = DECONVOLUTION
    required = ("value", "proportions")

    def checked_key(self, tissue: Tissue, key: str) -> str:
        require_composition_key(key, tissue.table)
        return key

    def write(self, tissue: Tissue, key: str, fit: Fit) -> None:
        """Replace any composition under `key`. A location that was left out has no nuclei."""
        tree = fit.tree.copy()
        tree["estimates"] = fit.estimates.assign(value=fit.estimates["value"].fillna(0))
        slots.aligned_with(fit.estimates, tissue)  # Other locations are refused before anything is lost.
        remove_composition(tissue.table, key)
        super().write(tissue, key, replace(fit, tree=tree))
