"""The kinds of result that tests of genes give."""

from collections.abc import Sequence

import xarray as xr

from ...results.inputs import Relabelling
from ...results.kinds import ResultKind
from ...results.slots import Stored
from .within import column_of


class Markers(ResultKind):
    """Tests of every gene in every group."""

    name = "markers"
    required = ("statistic", "padj", "status")
    getter = "markers"
    has_location_table = False

    def named_after(self, result: Stored, edit: Relabelling) -> Sequence[str]:
        if edit.column == column_of(result.settings["model"].get("within")):
            return ("within",) if "within" in result.estimates.coords else ()
        is_tested = edit.column == result.settings["model"].get("groupby")
        return ("contrast", "group", "reference") if is_tested else ()

    def follow(self, result: Stored, edit: Relabelling) -> xr.Dataset | None:
        # A zone's name is made of two domains' names.
        return None if result.settings["model"].get("zones") else super().follow(result, edit)


class Trends(ResultKind):
    """Tests of every gene along a column, and their curves."""

    name = "trends"
    required = ("padj", "curve", "curve_se")
    getter = "trends"
