"""Where a table keeps its nuclei by class. They were counted or given, or else are a model's result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from . import slots

#: The kind of result that is a composition.
DECONVOLUTION = "deconvolution"
#: The kind that holds shares of cells, and can serve as one.
CELL_TYPES = "cell_types"


def holds_shares(table: Any, key: str) -> bool:
    """Whether `obsm[key]` is the shares of `sm.tl.cell_types`."""
    return key in slots.stored_keys(table) and slots.kind_of(table, key) == CELL_TYPES


def require_composition_key(key: str, table: Any) -> None:
    """Refuse a key that cannot be saved, or under which something else is kept."""
    slots.require_key(key)
    if key in slots.stored_keys(table):
        is_free = slots.kind_of(table, key) == DECONVOLUTION
    elif key in table.uns:
        is_free = isinstance(table.uns[key], Mapping) and "classes" in table.uns[key]
    else:
        is_free = key == "composition" or key not in table.obsm
    if not is_free:
        raise InputError(f"The table already holds other data under {key!r}. Choose another key_added.")


def remove_composition(table: Any, key: str) -> None:
    """Delete the composition under `key`, with what came with it."""
    slots.remove(table, key)
    table.obsm.pop(key, None)
    if table.uns.pop(key, None) is not None:
        table.obsm.pop(f"{key}_proportions", None)
        table.varm.pop(f"{key}_profiles", None)


def write_composition(
    table: Any, key: str, counts: np.ndarray, classes: Sequence[str], notes: Sequence[str]
) -> None:
    """Replace the composition under `key` by one that no model made."""
    remove_composition(table, key)
    columns = slots.column_names(classes)
    table.obsm[key] = pd.DataFrame(counts, table.obs_names, columns)
    record = {"classes": classes, "columns": columns, "notes": notes}
    table.uns[key] = {name: np.array(values, dtype=object) for name, values in record.items() if values}
