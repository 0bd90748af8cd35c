"""Reads from a table the values that are to be drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import InputError, listing
from ...core.interfaces import DataProfile, View
from ...core.runtime import Runtime
from ...data.genes import unique_names
from ...data.tissue import Tissue
from .defaults import DEFAULTS


class Values(NamedTuple):
    """What `SpotValues` returns."""

    #: Locations × maps, with NaN where there is no value.
    numbers: np.ndarray
    names: list[str]
    #: Whether each map marks one label.
    are_labels: bool = False


@dataclass(frozen=True)
class SpotValues(DataProfile):
    """An entry of `obsm`, a column of `obs`, or else the expression of some `genes`, as `Values`."""

    name: ClassVar[str] = "spot_values"
    key: str = "modules"
    genes: Sequence[str] | None = None
    max_maps: int = DEFAULTS.max_maps

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Values]:
        if tissue.whole is None:
            return View(self._of_table(tissue))
        values = self._of_table(tissue.whole)
        return View(values._replace(numbers=tissue.own_rows(values.numbers)))

    def _of_table(self, tissue: Tissue) -> Values:
        if self.genes is not None:
            genes = list(dict.fromkeys(self.genes))
            self._require_few(len(genes))
            return _expression(tissue, genes)
        if self.key in tissue.table.obsm:
            return self._numbers(pd.DataFrame(tissue.obsm(self.key)))
        column = tissue.obs(self.key)
        if column.dtype.kind == "f":
            return self._numbers(column.to_frame())
        labels = pd.Categorical(column)
        # A label has the same channel, and the same number, in every part of a cohort.
        if not tissue.is_part:
            labels = labels.remove_unused_categories()
        self._require_few(len(labels.categories))
        marks = np.where(labels.codes[:, None] < 0, np.nan, np.eye(len(labels.categories))[labels.codes])
        return Values(marks, list(unique_names(labels.categories)), are_labels=True)

    def _numbers(self, frame: pd.DataFrame) -> Values:
        self._require_few(frame.shape[1])
        try:
            numbers = frame.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.key!r} must hold numbers only: {error}.") from None
        return Values(numbers, list(unique_names(frame.columns)))

    def _require_few(self, n_maps: int) -> None:
        if not 0 < n_maps <= self.max_maps:
            raise InputError(
                f"{self.key!r} holds {n_maps:,} maps, and from 1 to {self.max_maps:,} can be drawn."
            )


def _expression(tissue: Tissue, genes: list[str]) -> Values:
    """The logarithm of one plus the counts, at the median library size."""
    columns = tissue.locate_genes(genes)
    if (columns < 0).any():
        raise InputError(f"The table has no gene {listing(np.array(genes, object)[columns < 0])}.")
    if not (shared := tissue.shared_genes[columns]).all():
        names = listing(tissue.genes[columns[~shared]])
        raise InputError(f"These are not genes that every section measured: {names}.")
    depth = tissue.counts.only(tissue.shared_genes).margins.location_totals
    scale = np.median(depth[depth > 0]) / np.where(depth > 0, depth, np.nan)
    counts = tissue.counts.select(genes=columns).toarray()
    return Values(np.log1p(counts * scale[:, None]), list(tissue.genes[columns]))
