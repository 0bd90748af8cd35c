"""Keeps upsampled maps in step with the results that they were drawn from."""

from collections.abc import Mapping

from ...data.genes import unique_names
from ...data.tissue import Tissue
from ...results import slots


def drawn_from(tissue: Tissue, key: str) -> list[str]:
    """The keys of the upsampled maps of the results under `key`."""
    table = tissue.table
    keys = (other for other in slots.stored_keys(table) if slots.kind_of(table, other) == "upsampling")
    return [other for other in keys if slots.stored(table, other).settings["model"]["of"] == key]


def rename_maps(tissue: Tissue, key: str, new_names: Mapping[str, str]) -> None:
    """Rename the maps under `key` and their channels. Those that share a name stay apart, numbered."""
    estimates, settings = slots.stored(tissue.table, key)
    names = unique_names(new_names.get(name, name) for name in estimates["map"].to_numpy())
    slots.write(tissue, key, estimates.assign_coords(map=names.to_numpy(object)), settings)
    for raster in set(estimates["raster"].to_numpy()) & set(tissue.names("images")):
        tissue.data.images[raster] = tissue.data.images[raster].assign_coords(c=list(names))


def remove_maps(tissue: Tissue, key: str) -> None:
    """Delete the maps under `key` with their rasters."""
    for raster in slots.stored(tissue.table, key).estimates["raster"].to_numpy():
        for kind, name in (("images", raster), ("labels", raster.replace(key, f"{key}_labels", 1))):
            if name in tissue.names(kind):
                del getattr(tissue.data, kind)[name]
    slots.remove(tissue.table, key)
