"""Reads a numeric column, and cuts it into bins, so that a gene's trend needs only its sums in each."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import rankdata

from ....core.errors import InputError
from ....core.interfaces import DataProfile, View
from ....core.runtime import Runtime
from ....data.tissue import Tissue
from ....results import slots
from ..groups import tie_breakers
from ..origin import is_patchy_axis
from .defaults import DEFAULTS


class Bins(NamedTuple):
    """Consecutive ranges of a column. Only in a transfer, or within a cell type, can one be empty."""

    #: Each location's bin.
    code: np.ndarray
    #: Each bin's mean value, and its mean place from 0 to 1.
    centre: np.ndarray
    place: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, n_bins: int) -> "Bins":
        """A value's place is halfway between its rank and its size.

        By size alone a long tail would take most bins, and by rank alone a sparse stretch would get none.
        """
        low, high = np.quantile(values, [DEFAULTS.tail, 1 - DEFAULTS.tail])
        size = np.clip((values - low) / (high - low or 1), 0, 1)
        place = (size + (rankdata(values) - 0.5) / len(values)) / 2
        code = np.unique((place * n_bins).astype(np.int32), return_inverse=True)[1].astype(np.int32)
        n = np.bincount(code)
        return cls(code, np.bincount(code, values) / n, np.bincount(code, place) / n)

    def learnt(self, values: np.ndarray) -> xr.Dataset:
        """The bins of `values`, for `like`. Each boundary lies halfway between two bins' nearest values."""
        by_bin = pd.Series(values).groupby(self.code)
        boundaries = (by_bin.max().to_numpy()[:-1] + by_bin.min().to_numpy()[1:]) / 2
        return xr.Dataset({"place": ("bin", self.place), "boundaries": ("boundary", boundaries)})

    @classmethod
    def like(cls, learnt: xr.Dataset, values: np.ndarray) -> "Bins":
        """Put other values into the same bins. The first and the last have no outer end."""
        code = np.searchsorted(learnt["boundaries"].to_numpy(), values).astype(np.int32)
        return cls.filled(code, values, learnt["place"].to_numpy())

    @classmethod
    def filled(cls, code: np.ndarray, values: np.ndarray, place: np.ndarray) -> "Bins":
        return cls(code, pd.Series(values).groupby(code).mean().reindex(range(len(place))).to_numpy(), place)


class Column(NamedTuple):
    """The bins of a column, its values, their unit if it is known, and the locations' `tie_breakers`."""

    bins: Bins
    values: np.ndarray
    unit: str
    ties: np.ndarray
    #: Whether it is an axis that was found to be mere patchiness.
    is_patchy: bool

    def subset(self, mask: np.ndarray) -> "Column":
        bins = Bins.filled(self.bins.code[mask], self.values[mask], self.bins.place)
        return self._replace(bins=bins, values=self.values[mask], ties=self.ties[mask])


@dataclass(frozen=True)
class Along(DataProfile):
    """A numeric column of `obs`, as a `Column`. Tests `by_type` are many, and get few bins."""

    name: ClassVar[str] = "along"
    along: str = "axis"
    by_type: bool = False

    def usable(self, tissue: Tissue) -> np.ndarray:
        return np.isfinite(read_numbers(tissue, self.along))

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Column]:
        values = read_numbers(tissue, self.along)
        unit = unit_of(tissue, self.along)
        if learnt is None:
            share = 0 if self.by_type else DEFAULTS.shared_bins // len(tissue.named_sections.categories)
            most = np.clip(share, DEFAULTS.bins_of_many, DEFAULTS.max_bins)
            bins = Bins.of(values, int(np.clip(np.sqrt(len(values)), DEFAULTS.min_bins, most)))
            learnt = bins.learnt(values).assign_attrs(unit=unit)
        elif unit and learnt.attrs["unit"] not in ("", unit):
            raise InputError(
                f"obs[{self.along!r}] is in {unit}, and the fit's bins are in {learnt.attrs['unit']}. "
                "Run sm.tl.trends on this table."
            )
        else:
            bins = Bins.like(learnt, values)
        column = Column(bins, values, unit, tie_breakers(tissue), is_patchy_axis(tissue, self.along))
        return View(column, learnt)


def read_numbers(tissue: Tissue, column: str) -> np.ndarray:
    values = tissue.obs(column)
    if not pd.api.types.is_numeric_dtype(values):
        raise InputError(f"obs[{column!r}] must hold numbers, and its type is {values.dtype}.")
    return values.to_numpy(float, na_value=np.nan)


def unit_of(tissue: Tissue, column: str) -> str:
    """The unit that the result which wrote `column` recorded, or nothing."""
    if column not in slots.stored_keys(tissue.table):
        return ""
    return str(slots.stored(tissue.table, column).estimates.attrs.get("unit") or "")
