"""A later step reads the sections, batches and layer of the results that it builds on."""

from collections.abc import Iterable
from typing import Any

from ..data.layers import layer_names
from ..data.tissue import Tissue
from . import slots


def inherited(tissue: Tissue, columns: Iterable[str | None]) -> Tissue:
    """Fill in what the user left unset, from the results that wrote these entries of `obs` or `obsm`.

    A table has one set of sections, so failing those they are any other map's.
    """
    table = tissue.table
    own, others = _settings(table, columns)
    section_keys = (settings.get("section_key") for settings in own + others)
    section_key = tissue.section_key or next((name for name in section_keys if name in table.obs), None)
    layers = (settings.get("layer") for settings in own)
    layer = tissue.layer or next((name for name in layers if name in layer_names(table)), None)
    return tissue.reading(layer, section_key)


def tissue_of(data: Any, key: str | None, table_key: str | None, section_key: str | None) -> Tissue:
    """Wrap the data as the result called `key` saw it."""
    return inherited(Tissue.of(data, table_key=table_key, section_key=section_key), [key])


def fitted_batch_key(table: Any, *columns: str | None) -> str | None:
    """The column of batches that the results behind `columns` were given or, failing that, any other map."""
    own, others = _settings(table, columns)
    keys = (settings["model"].get("batch_key") for settings in own + others)
    return next((name for name in keys if name in table.obs), None)


def _settings(table: Any, columns: Iterable[str | None]) -> tuple[list[Any], list[Any]]:
    """The settings of the results that wrote `columns`, and of every result that is a map."""
    owners = {name: owner for (slot, name), owner in slots.owners(table).items() if slot in ("obs", "obsm")}
    own = [owners[column] for column in columns if column in owners]
    maps = [key for key in slots.stored_keys(table) if key in owners]
    return [slots.settings_of(table, key) for key in own], [slots.settings_of(table, key) for key in maps]
