"""Where a table keeps its raw counts: in X, in a layer or in raw."""

from typing import Any

from ..core.errors import InputError, listing
from .counts import Counts, looks_like_counts
from .genes import unique_names

_RAW = "raw"
_RAW_PLACE = "raw (layer='raw', or --layer raw)"


def layer_names(table: Any) -> list[str]:
    """What `layer` may be, besides "X"."""
    return [*filter(None, table.layers), *([] if table.raw is None else [_RAW])]


def matrix_of(table: Any, layer: str | None) -> Any:
    """X or a layer. Unless a layer has that name, "raw" gives the table's own genes from `table.raw`."""
    if layer is None or layer in table.layers:
        return table.X if layer is None else table.layers[layer]
    if layer == "X":
        return table.X
    if layer != _RAW or table.raw is None:
        raise InputError(f"The table has no layer {layer!r}. It has {listing(table.layers)}.")
    genes = unique_names(table.var_names)
    stored = unique_names(table.raw.var_names)
    if stored.equals(genes):
        return table.raw.X
    if ((columns := stored.get_indexer(genes)) < 0).any():
        raise InputError(f"The table's raw lacks the genes {listing(genes[columns < 0])}.")
    return Counts.of(table.raw.X).select(genes=columns)


def where_counts_are(table: Any, layer: str | None) -> str:
    """A sentence for a message that names the other matrices which hold counts, if any do."""
    matrices = {f"layer={name!r}": matrix for name, matrix in table.layers.items() if name is not None}
    matrices["X (layer=None)"] = table.X
    if table.raw is not None:
        matrices[_RAW_PLACE] = table.raw.X
    used = "X (layer=None)" if layer in (None, "X") else f"layer={layer!r}"
    matrices.pop(used if used in matrices else _RAW_PLACE)
    places = [place for place, matrix in matrices.items() if looks_like_counts(matrix)]
    return f" Counts are in {' or '.join(places)}." if places else ""
