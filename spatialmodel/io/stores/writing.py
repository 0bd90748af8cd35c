"""Write tables and stores. Each write is built aside and swapped in, so a failure loses nothing."""

import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData

from ...core.errors import InputError
from ...core.staging import staged
from ...data.tissue import Tissue, choose_table
from ..assembly import assemble, scenes_of
from ..files import PathLike, reading
from ..names import storable, without_slashes
from ..text.numbers import is_number
from . import opening
from .h5ad_writing import write_h5ad
from .origin import came_from
from .store_writing import not_ours, refusals, reopen_counts, reopen_elements, replace_store, write_mode

_FLAGS = pd.Index(["FALSE", "TRUE"])
_FORMULA = re.compile(r"\0\s*[=+@-]")  # Each cell follows a null character.


def write(data: Any, path: PathLike, *, table_key: str | None = None) -> None:
    """Save a SpatialData or an AnnData, with its results.

    If the write fails or is killed, what was at `path` stays whole.

    Parameters
    ----------
    data
        What to save.
    path
        An `.h5ad` file, which takes one table, or a `.zarr` SpatialData store. An existing one is
        replaced only if `write` made it or `data` came from it. In the second case a store keeps its zarr
        version and the elements that `data` lacks.
    table_key
        For an h5ad file, the table of a SpatialData that has several.

    Examples
    --------
    >>> sm.write(sm.datasets.tissue(100, 20), "section.h5ad")
    >>> sm.read("section.h5ad")["table"].shape
    (100, 20)
    """
    target = Path(path).expanduser().resolve()
    if not isinstance(data, AnnData) and not hasattr(data, "tables"):
        raise InputError(f"Expected a SpatialData or an AnnData, not {type(data).__name__}.")
    suffix = Path(path).suffix.lower()
    if suffix not in (".h5ad", ".zarr"):
        raise InputError(f"The name of {path} must end in .zarr or .h5ad.")
    with opening.quiet_libraries():
        if suffix == ".h5ad":
            _write_h5ad(Tissue.of(data, table_key=table_key), target)
        else:
            _write_zarr(data, target)


def write_table(sdata: Any, table_key: str | None = None, path: PathLike | None = None) -> None:
    """Write one table back into a SpatialData store, in the store's own zarr version.

    The other elements are not rewritten, so this is quick beside large images.

    Parameters
    ----------
    sdata
        The SpatialData that holds the table.
    table_key
        The table, if there are several. A stored table of that name is replaced.
    path
        The store. By default, the one that `sdata` was read from.

    Examples
    --------
    >>> sm.write(sm.datasets.tissue(100, 20), "section.zarr")
    >>> sdata = sm.read("section.zarr")
    >>> sdata["table"].obs["checked"] = True
    >>> sm.io.write_table(sdata)
    """
    from spatialdata import SpatialData

    name = choose_table(sdata, table_key)
    store = path or sdata.path
    if store is None or not opening.is_spatialdata(target := Path(store).expanduser().resolve()):
        raise InputError(f"There is no SpatialData store to write the table into: the path is {store}.")
    with opening.quiet_libraries():
        alone = SpatialData(tables={name: storable(sdata.tables[name])})
        replace_store(alone, target, update=True)
        reopen_counts(sdata.tables[name], opening.stored_tables(target)[name])


def write_csv(frame: pd.DataFrame, path: PathLike) -> None:
    """Write `frame` as a CSV file in which text stays text.

    An index of ids, such as that of `obs`, becomes the first column, called `id` if it has no name.
    Row numbers are left out.

    A spreadsheet would run a cell such as ``=1+1``, so that is written as ``'=1+1``.

    Examples
    --------
    >>> import pandas
    >>> sm.io.write_csv(pandas.DataFrame({"gene": ["=1+1"]}), "genes.csv")
    >>> pandas.read_csv("genes.csv")["gene"][0]
    "'=1+1"
    """
    with staged(path) as temporary:
        _without_formulas(_with_ids(frame)).to_csv(temporary, index=False)


def write_long_csv(frame: pd.DataFrame, path: PathLike) -> None:
    """As `write_csv`, but several times as fast on many numbers. All text is quoted."""
    import pyarrow.csv

    frame = _with_ids(frame)
    # R would read Arrow's own "true" and "false" as text.
    flags = frame.select_dtypes(bool).astype(np.int8)
    frame = frame.assign(**{name: pd.Categorical.from_codes(flags[name], _FLAGS) for name in flags})
    with staged(path) as temporary:
        table = pyarrow.Table.from_pandas(_without_formulas(frame), preserve_index=False, nthreads=1)
        pyarrow.csv.write_csv(table, temporary)


def _without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    safe = frame.rename(columns=_as_text)
    for position, (_, cells) in enumerate(frame.items()):
        if _may_hold_formulas(cells):
            safe.isetitem(position, cells.map(_as_text, na_action="ignore").array)
    return safe


def _with_ids(frame: pd.DataFrame) -> pd.DataFrame:
    index = frame.index
    are_row_numbers = index.name is None and (index.empty or pd.api.types.is_integer_dtype(index))
    if are_row_numbers or set(index.names) <= set(frame.columns):
        return frame
    return frame.reset_index(names=[name or "id" for name in index.names], allow_duplicates=True)


def _may_hold_formulas(cells: pd.Series) -> bool:
    """One search of a whole column of text spares a look at each of its cells."""
    if pd.api.types.infer_dtype(cells) != "string":
        return not pd.api.types.is_numeric_dtype(cells)
    return _FORMULA.search("\0" + cells.str.cat(sep="\0")) is not None


def _as_text(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(f"\0{cell}") and not is_number(cell):
        return f"'{cell}"
    return cell


def _write_h5ad(tissue: Tissue, target: Path) -> None:
    table = storable(tissue.table, without_slashes)
    if "spatial" not in table.obsm and tissue.data is not tissue.table and tissue.regions is not None:
        table.obsm["spatial"] = tissue.coordinates
    existed = target.exists() and not (target.is_file() and target.stat().st_size == 0)
    is_ours = not existed or _is_ours(target)
    if not is_ours:
        _require_origin(table, target)
    with staged(target) as temporary, refusals(target):
        write_h5ad(table, temporary, written_by="spatialmodel" if is_ours else None)
        opening.read_h5ad(temporary, backed=True)
    if existed:
        with h5py.File(target) as file:
            reopen_counts(tissue.table, file)


def _is_ours(target: Path) -> bool:
    if not (target.is_file() and h5py.is_hdf5(target)):
        raise InputError(f"{target} exists and is not an h5ad file, so it was not replaced.")
    with reading(target, "a file to replace"), h5py.File(target) as file:
        return bool(file.attrs.get("written_by") == "spatialmodel")


def _require_origin(table: AnnData, target: Path) -> None:
    with reading(target, "a file to replace"), h5py.File(target) as file:
        if not (opening.is_table(file) and came_from(table, opening.lazy_table(file))):
            raise not_ours(target)


def _write_zarr(data: Any, target: Path) -> None:
    from spatialdata import SpatialData

    mode = write_mode(data, target)
    if isinstance(data, AnnData):
        tables = {"table": data}
        sdata = assemble(data, scenes_of(Tissue.of(data)))
    else:
        tables = dict(data.tables)
        elements = {kind: dict(getattr(data, kind)) for kind in opening.SPATIAL_KINDS}
        copies = {name: storable(table) for name, table in tables.items()}
        sdata = SpatialData(**elements, tables=copies, attrs=dict(data.attrs))
    replace_store(sdata, target, update=mode == "update")
    if mode != "create":
        stored = opening.stored_tables(target)
        for name, table in tables.items():
            reopen_counts(table, stored[name])
        if not isinstance(data, AnnData):
            reopen_elements(data, target)
