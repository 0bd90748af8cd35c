"""The kind of result whose maps are rasters beside the table."""

from collections.abc import Mapping, Sequence

from ...data.genes import unique_names
from ...data.tissue import Tissue
from ...results import slots
from ...results.inputs import Relabelling
from ...results.kinds import ResultKind


class UpsampledMaps(ResultKind):
    name = "upsampling"
    required = ("raster", "status")

    def named_after(self, result: slots.Stored, edit: Relabelling) -> Sequence[str]:
        return ()  # The maps are named like their rasters' channels.

    def input_renamed(self, tissue: Tissue, key: str, column: str, names: Mapping[str, str]) -> None:
        """Rename the maps and their channels. Those that share a name stay apart, numbered."""
        estimates, settings = slots.stored(tissue.table, key)
        if settings["model"]["of"] != column:
            return
        maps = unique_names(names.get(name, name) for name in estimates["map"].to_numpy())
        slots.rewrite(tissue, key, estimates.assign_coords(map=maps.to_numpy(object)))
        for raster in set(estimates["raster"].to_numpy()) & set(tissue.names("images")):
            tissue.data.images[raster] = tissue.data.images[raster].assign_coords(c=list(maps))

    def remove(self, tissue: Tissue, key: str) -> None:
        for raster in slots.stored(tissue.table, key).estimates["raster"].to_numpy():
            for kind, name in (("images", raster), ("labels", raster.replace(key, f"{key}_labels", 1))):
                if name in tissue.names(kind):
                    del getattr(tissue.data, kind)[name]
        super().remove(tissue, key)
