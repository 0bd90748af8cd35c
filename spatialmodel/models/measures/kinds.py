"""The kinds of result that are one number for each location."""

from collections import defaultdict

import xarray as xr

from ...results.inputs import Relabelling
from ...results.kinds import ResultKind
from ...results.slots import Stored


class Axis(ResultKind):
    name = "axis"
    required = ("value",)
    getter = "axis"


class SignatureLevels(ResultKind):
    name = "signature"
    required = ("value", "sd")
    optional = {"status": ("status",)}  # noqa: RUF012


class Distance(ResultKind):
    name = "distance"
    required = ("value",)
    getter = "distance"

    def follow(self, result: Stored, edit: Relabelling) -> xr.Dataset | None:
        """Labels may be merged and divided at will, as long as none comes to lie on both sides."""
        model = result.settings["model"]
        if edit.column != model["groupby"]:
            return super().follow(result, edit)
        sides = defaultdict(set)
        for then, now in edit.pairs:
            sides[now].add(None if then is None else then in model["to"])
        is_kept = sides.pop(None, {None}) == {None} and all(
            own in ({True}, {False}) for own in sides.values()
        )
        inside = sorted(str(name) for name, own in sides.items() if own == {True})
        return result.estimates.assign_attrs(to=inside) if is_kept else None


def measured_to(result: Stored) -> list[str]:
    """The groups to whose border a distance was measured, under their present names."""
    return list(result.estimates.attrs.get("to", result.settings["model"]["to"]))
