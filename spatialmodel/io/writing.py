"""Write tables and stores."""

from __future__ import annotations

import pandas as pd

from spatialmodel.core.staging import staged
from spatialmodel.io.files import PathLike
from spatialmodel.io.numbers import is_number


def write_csv(frame: pd.DataFrame, path: PathLike) -> None:
    """Write `frame`, without its index, as a CSV file in which text stays text.

    A spreadsheet would run a cell such as ``=1+1``, so that is written as ``'=1+1``.
    """
    safe = frame.rename(columns=_as_text)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, frame.iloc[:, position].map(_as_text, na_action="ignore").array)
    with staged(path) as temporary:
        safe.to_csv(temporary, index=False)


def _as_text(cell: object) -> object:
    if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) and not is_number(cell):
        return f"'{cell}"
    return cell
