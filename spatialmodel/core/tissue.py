"""The only code that knows how SpatialData and AnnData are laid out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .counts import Counts
from .errors import InputError, listing


def unique_names(names: Iterable[Any]) -> pd.Index:
    """Text names, with a suffix on each repeat of an earlier one."""
    index = pd.Index(names).astype(str).astype(object)
    while not index.is_unique:
        repeat = index.to_series().groupby(level=0).cumcount().to_numpy()
        index = index.where(repeat == 0, index + "#" + repeat.astype(str).astype(object))
    return index


@dataclass(frozen=True)
class Tissue:
    """One table and its geometry, in the table's order. Each part is read and checked at first use."""

    data: Any
    table: Any
    layer: str | None = None
    section_key: str | None = None
    #: The table's rows that this tissue covers (None: all). Every array below has only these.
    rows: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        data: Any,
        *,
        table_key: str | None = None,
        layer: str | None = None,
        section_key: str | None = None,
    ) -> "Tissue":
        """Wrap a SpatialData or an AnnData. A `Tissue` is returned as it is."""
        if isinstance(data, Tissue):
            return data
        table = data
        if hasattr(data, "tables"):
            if table_key is None and len(data.tables) == 1:
                (table_key,) = data.tables
            if table_key not in data.tables:
                raise InputError(f"Choose a table with table_key: {listing(data.tables)}.")
            table = data.tables[table_key]
        if not hasattr(table, "obs_names"):
            raise InputError(f"Expected a SpatialData or an AnnData, not {type(data).__name__}.")
        if table.n_obs == 0:
            raise InputError("The table has no rows.")
        return cls(data, table, layer, section_key)

    def __len__(self) -> int:
        return self.table.n_obs if self.rows is None else len(self.rows)

    def subset(self, mask: np.ndarray) -> "Tissue":
        """The same tissue on fewer rows, without copying the table."""
        return replace(self, rows=self._take(np.arange(self.table.n_obs))[mask])

    def _take(self, values: Any) -> Any:
        if self.rows is None:
            return values
        return values.iloc[self.rows] if hasattr(values, "iloc") else values[self.rows]

    def obs(self, column: str) -> pd.Series:
        """One column of `obs`."""
        if column not in self.table.obs:
            raise InputError(
                f"obs has no column {column!r}. It has {listing(self.table.obs.columns, most=20)}."
            )
        return self._take(self.table.obs[column])

    def obsm(self, key: str) -> Any:
        """One entry of `obsm`: an array, a sparse matrix or a DataFrame."""
        if key not in self.table.obsm:
            raise InputError(f"obsm has no entry {key!r}. It has {listing(self.table.obsm, most=20)}.")
        return self._take(self.table.obsm[key])

    @cached_property
    def locations(self) -> pd.Index:
        """A unique id for each location."""
        return self._take(unique_names(self.table.obs_names))

    @cached_property
    def genes(self) -> pd.Index:
        """A unique name for each gene: its own, with a suffix on repeats."""
        return unique_names(self.table.var_names)

    @cached_property
    def in_tissue(self) -> np.ndarray:
        """False for spots that the platform marked as outside the tissue."""
        if "in_tissue" not in self.table.obs:
            return np.ones(len(self), bool)
        return ~self.obs("in_tissue").astype(str).isin(["0", "0.0", "False"]).to_numpy()

    @cached_property
    def coordinates(self) -> np.ndarray:
        """Locations × 2 or 3, float64."""
        if "spatial" not in self.table.obsm:
            raise InputError("The table has no coordinates: put x and y in obsm['spatial'].")
        coordinates = np.array(self.obsm("spatial"), dtype=np.float64, order="C")
        missing = ~np.isfinite(coordinates).all(axis=1)
        if missing.any():
            raise InputError(
                f"These locations have a missing coordinate: {listing(self.locations[missing])}."
            )
        return coordinates

    @cached_property
    def sections(self) -> pd.Categorical:
        """Each location's section, with text categories that all occur."""
        if self.section_key is None:
            return pd.Categorical.from_codes(np.zeros(len(self), np.int8), ["section"])
        return pd.Categorical(self.obs(self.section_key).astype(str))

    @cached_property
    def counts(self) -> Counts:
        """The raw counts, checked."""
        if self.layer is not None and self.layer not in self.table.layers:
            raise InputError(f"The table has no layer {self.layer!r}. It has {listing(self.table.layers)}.")
        source = self.table.X if self.layer is None else self.table.layers[self.layer]
        if source is None or source.shape[1] == 0:
            raise InputError("The table has no genes.")
        counts = Counts(sp.csr_array(source) if sp.issparse(source) else source, self.rows)
        _ = counts.margins
        return counts
