"""Gives each row of a table of tests between donors a point for each donor."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ..display.colours import palette
from .comparisons import Comparison
from .differences import FEWEST_SOUND
from .tables import Column, Points, Table


def with_points(table: Table, comparison: Comparison, names: Mapping[str, str] | None = None) -> Table:
    """`names` are those that the table's columns have in the comparison."""
    values = comparison.values
    if values.empty:
        return table
    keys = comparison.test_columns
    rows = table.frame.rename(columns=names or {}).reindex(columns=keys, fill_value="")
    column = values.groupby(["condition", "donor"], observed=True).ngroup()
    donors = values.groupby(column)[["condition", "donor"]].first()
    levels, row_of_levels = _wide(values, "value", keys, column, rows)
    # The tests within one tissue rest on the same locations.
    sizes, row_of_sizes = _wide(values, "size", [key for key in keys if key != "group"], column, rows)

    if comparison.is_slope:
        heights = donors["condition"]
        conditions = [f"{comparison.model['condition']} {number:g}" for number in heights]
        colours = palette(1) * len(donors)
    else:
        heights = donors["condition"].cat.codes
        conditions = donors["condition"].tolist()
        colours = np.array(palette(len(donors["condition"].cat.categories)))[heights].tolist()
    listed = {"name": donors["donor"].tolist(), "condition": conditions, "colour": colours}
    description = {
        "donors": pd.DataFrame(listed).assign(height=heights.to_numpy(float)).to_dict("records"),
        "sizes": np.nan_to_num(sizes).round().astype(int).tolist(),
        "fewestSound": FEWEST_SOUND,
        "unit": comparison.unit,
        "sizeUnit": comparison.size_unit,
    }
    columns = list(table.columns)
    columns.insert([own.name for own in columns].index("padj") + 1, Column("points", "Each donor", "points"))
    return replace(
        table,
        frame=table.frame.assign(points=row_of_levels, sizes=row_of_sizes),
        columns=columns,
        unsaved=(*table.unsaved, "points", "sizes"),
        points=Points(levels, description),
    )


def _wide(
    values: pd.DataFrame, name: str, keys: list[str], column: pd.Series, rows: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """A row for each of the `keys` that `rows` have, in their order; and which that is, or -1."""
    own = values.groupby(keys, sort=False, observed=True).ngroup().to_numpy()
    wide = np.full((own.max() + 1, column.max() + 1), np.nan)
    wide[own, column] = values[name]
    known = pd.MultiIndex.from_frame(values[keys].iloc[np.unique(own, return_index=True)[1]])
    found = pd.Series(known.get_indexer(pd.MultiIndex.from_frame(rows[keys].astype(object))))
    codes, used = pd.factorize(found.where(found >= 0))
    return wide[used.astype(int)], codes
