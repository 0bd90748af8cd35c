"""Any further measurement of each location, such as proteins or the appearance of the image."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ..core.errors import InputError, listing, require_choice
from ..core.interfaces import DataProfile, View
from ..core.runtime import Runtime
from ..data.tissue import Tissue

MAX_COLUMNS = 4_096
#: The mean of fewer columns is their signal rather than the location's library size, so it stays.
_FEWEST_CENTRED = 5


@dataclass(frozen=True)
class Modality(DataProfile):
    """An `obsm` entry as locations × columns, each with mean 0 and variance 1.

    Counts are first turned into centred log ratios. A missing value gets its column's mean.
    In a transfer to a table without the entry, the view is None.

    Parameters
    ----------
    key
        The entry of `obsm`.
    adds_domains
        Whether a region that stands out in this alone may become a domain. If not, it only moves borders,
        as suits an image, in which glass, folds and edges stand out. By default, all may but what
        `sm.pp.appearance` wrote, as its record in `uns` shows.
    """

    name: ClassVar[str] = "modality"
    key: str = "appearance"
    adds_domains: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.key, str):
            raise InputError(f"A modality is named by an obsm key, not a {type(self.key).__name__}.")
        require_choice("adds_domains", self.adds_domains, (None, True, False))

    def may_add_domains(self, tissue: Tissue) -> bool:
        """`adds_domains`, or else its default for this table."""
        return self.key not in tissue.appearances if self.adds_domains is None else self.adds_domains

    def extract(
        self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None
    ) -> View[np.ndarray | None]:
        if learnt is not None and self.key not in tissue.table.obsm:
            return View(None, learnt)
        values = numbers_in(tissue, self.key, MAX_COLUMNS + 1).astype(np.float32)
        if values.shape[1] > MAX_COLUMNS:
            raise InputError(f"obsm[{self.key!r}] has over {MAX_COLUMNS:,} columns. Reduce it first.")
        if (wrong := np.isinf(values).any(axis=1)).any():
            raise InputError(f"obsm[{self.key!r}] has infinite values at {listing(tissue.locations[wrong])}.")
        if np.isnan(values).all():
            raise InputError(f"obsm[{self.key!r}] holds only missing values.")
        given = tissue.table.obsm[self.key]
        names = [str(name) for name in (given if isinstance(given, pd.DataFrame) else range(values.shape[1]))]
        if learnt is not None:
            values = self._in_order(values, names, list(learnt["column"].to_numpy()))
        present = values[~np.isnan(values)]
        is_counts = bool(
            (present >= 0).all() and (present % 1 == 0).all() if learnt is None else learnt["counts"]
        )
        if is_counts:
            values = _log_ratios(values)
        if learnt is None:
            known = np.ma.masked_invalid(values)
            variables = {
                "mean": ("column", known.mean(axis=0, dtype=np.float64).filled(0).astype(np.float32)),
                "deviation": ("column", known.std(axis=0, dtype=np.float64).filled(0).astype(np.float32)),
                "counts": is_counts,
            }
            learnt = xr.Dataset(variables, {"column": np.array(names, dtype=object)})
        deviation = learnt["deviation"].to_numpy()
        values = (values - learnt["mean"].to_numpy()) / np.where(deviation > 0, deviation, np.inf)
        return View(np.nan_to_num(values).astype(np.float32), learnt)

    def _in_order(self, values: np.ndarray, names: list[str], fitted: list[str]) -> np.ndarray:
        if names == fitted:
            return values
        if sorted(names) != sorted(fitted):
            raise InputError(
                f"obsm[{self.key!r}] has the columns {listing(names)}; the fit had {listing(fitted)}."
            )
        return values[:, [names.index(name) for name in fitted]]


def numbers_in(tissue: Tissue, key: str, most: int) -> np.ndarray:
    """The first columns of an `obsm` entry, as a dense array of float64."""
    value = tissue.obsm(key)
    if value.ndim != 2 or value.shape[1] == 0:
        raise InputError(f"obsm[{key!r}] must be locations × columns, not of the shape {value.shape}.")
    try:
        if isinstance(value, pd.DataFrame):
            value = value.to_numpy(np.float64, na_value=np.nan)
        if sp.issparse(value):
            value = sp.csr_array(value)[:, :most].toarray()
        return np.array(value[:, :most], np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"obsm[{key!r}] must hold numbers only: {error}.") from None


def _log_ratios(counts: np.ndarray) -> np.ndarray:
    logs = np.log1p(np.maximum(counts, 0))
    return logs - logs.mean(axis=1, keepdims=True) if counts.shape[1] >= _FEWEST_CENTRED else logs
