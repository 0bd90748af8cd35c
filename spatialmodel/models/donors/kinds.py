"""The kinds of result that tests between donors give. A dropped donor makes either stale."""

from collections.abc import Sequence
from typing import ClassVar

import xarray as xr

from ...results.inputs import Relabelling
from ...results.kinds import ResultKind, with_names
from ...results.slots import Stored
from ..markers.kinds import Markers


class Abundance(ResultKind):
    """Tests of one number for each donor: a share, a level or a share of contacts."""

    name = "abundance"
    required = ("effect", "padj", "by_donor")
    survives_subsetting = False
    getter = "abundance"
    has_location_table = False

    def named_after(self, result: Stored, edit: Relabelling) -> Sequence[str]:
        coords = {
            "groupby": ("group", "measured"),
            "within": ("within", "sample_within"),
            "condition": ("condition", "reference", "sample_condition"),
            "donor": ("sample_donor",),
        }
        model = result.settings["model"]
        return [coord for role, own in coords.items() if model[role] == edit.column for coord in own]

    def follow(self, result: Stored, edit: Relabelling) -> xr.Dataset | None:
        estimates = super().follow(result, edit)
        if estimates is None or edit.column != result.settings["model"]["condition"]:
            return estimates
        names = edit.new_names or {}
        return estimates.assign_attrs(conditions=[names.get(name, name) for name in estimates.conditions])


class PseudobulkTests(Markers):
    """Tests of a condition on every gene within each group."""

    name = "pseudobulk"
    #: Earlier formats lack them.
    optional: ClassVar = {"donors": ("by_donor", "shown_contrast", "sizes")}
    survives_subsetting = False

    def named_after(self, result: Stored, edit: Relabelling) -> Sequence[str]:
        model = result.settings["model"]
        coords = [f"sample_{role}" for role in ("condition", "donor") if model[role] == edit.column]
        return [*super().named_after(result, edit), *filter(result.estimates.coords.__contains__, coords)]

    def follow(self, result: Stored, edit: Relabelling) -> xr.Dataset | None:
        estimates = super().follow(result, edit)
        if estimates is None or edit.column != result.settings["model"]["condition"]:
            return estimates
        names = edit.new_names or {}
        pairs = {
            pair: " vs ".join(names.get(side, side) for side in pair.split(" vs "))
            for pair in estimates["reference"].to_numpy()
        }
        conditions = [names.get(name, name) for name in estimates.attrs.get("conditions", ())]
        return with_names(estimates, ["reference"], pairs).assign_attrs(conditions=conditions)
