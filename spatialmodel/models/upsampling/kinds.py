"""The kinds of result whose maps are rasters beside the table."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from ...core.fit import Fit
from ...data.genes import unique_names
from ...data.tissue import Tissue
from ...results import slots
from ...results.inputs import Relabelling
from ...results.kinds import ResultKind
from . import rasters


def are_labels(estimates: xr.Dataset, settings: Mapping[str, Any]) -> bool:
    """Whether each map marks one label. Earlier formats say so in their settings."""
    return bool({**settings, **estimates.attrs}["are_labels"])


class _Rasters(ResultKind):
    required: ClassVar[Collection[str]] = ("raster",)
    #: Every key ends in this, by which the rasters are told from photographs.
    ending: ClassVar[str]

    def checked_key(self, tissue: Tissue, key: str) -> str:
        slots.require_key(key)
        key = super().checked_key(tissue, re.sub("_(upsampled|predicted)$", "", key) + self.ending)
        if hasattr(tissue.data, "images"):
            rasters.require_free(tissue.data, key, rasters.suffixes(tissue).values())
        return key

    def write(self, tissue: Tissue, key: str, fit: Fit) -> None:
        """The fit's `raster` estimate takes the elements' names. An AnnData gets the table's part alone."""
        drawn = fit.tree[rasters.RASTERS].children if rasters.RASTERS in fit.tree.children else {}
        groups = [fit[f"{rasters.RASTERS}/{position}"] for position in range(len(drawn))]
        ends = [group.attrs["suffix"] for group in groups]
        if takes_rasters := hasattr(tissue.data, "images"):
            rasters.require_free(tissue.data, key, ends)  # The fit may have been given other sections.
        if groups:
            names = np.array([f"{key}{end}" for end in ends], object)
            fit.tree["estimates"] = fit.estimates.assign(raster=("section", names))
        super().write(tissue, key, fit)
        maps = fit.estimates["map"].to_numpy().tolist()
        labels = are_labels(fit.estimates, fit.settings)
        for group in groups if takes_rasters else ():
            rasters.write_elements(tissue.data, key, group, maps, labels=labels)

    def remove(self, tissue: Tissue, key: str) -> None:
        for raster in slots.stored(tissue.table, key).estimates["raster"].to_numpy():
            for kind, name in (("images", raster), ("labels", raster.replace(key, f"{key}_labels", 1))):
                if name in tissue.names(kind):
                    del getattr(tissue.data, kind)[name]
        super().remove(tissue, key)


class PredictedMaps(_Rasters):
    name = "prediction"
    ending = "_predicted"


class UpsampledMaps(_Rasters):
    name = "upsampling"
    ending = "_upsampled"
    required = ("raster", "status")

    def named_after(self, result: slots.Stored, edit: Relabelling) -> Sequence[str]:
        return ()  # The maps are named like their rasters' channels.

    def input_renamed(self, tissue: Tissue, key: str, column: str, names: Mapping[str, str]) -> None:
        """Rename the maps and their channels. Those that share a name stay apart, numbered."""
        estimates, settings = slots.stored(tissue.table, key)
        if settings["model"]["of"] != column:
            return
        former = estimates["map"].to_numpy()
        maps = unique_names(names.get(name, name) for name in former)
        slots.rewrite(tissue, key, estimates.assign_coords(map=maps.to_numpy(object)))
        renamed = dict(zip(former, maps, strict=True))
        for raster in set(estimates["raster"].to_numpy()) & set(tissue.names("images")):
            image = tissue.data.images[raster]
            channels = [renamed.get(name, name) for name in image["c"].to_numpy()]
            tissue.data.images[raster] = image.assign_coords(c=channels)
