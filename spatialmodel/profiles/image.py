"""What the image says about each location: its nuclei, or cells, counted by class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ..core.errors import InputError, listing
from ..core.interfaces import DataProfile, View
from ..core.runtime import Runtime
from ..data.genes import unique_names
from ..data.tissue import Tissue
from ..results.compositions import holds_shares

#: A column with more values holds ids, not classes.
MAX_CLASSES = 1_000
# A transfer needs this share of the nuclei to have classes that the fit knows.
_MIN_KNOWN_SHARE = 0.5


class Composition(NamedTuple):
    """Counts by class. They may be fractional, and a location may have none."""

    #: Locations × classes, float64.
    counts: np.ndarray
    classes: tuple[str, ...]
    #: Whether each location is one cell, of the type that its row marks.
    single_cells: bool = False
    #: Whether the classes were deconvolved from the counts, and so are no evidence of their own.
    from_counts: bool = False


@dataclass(frozen=True)
class Image(DataProfile):
    """Nuclei or cells counted by class at each location, as a `Composition`.

    Parameters
    ----------
    key
        An `obsm` entry of locations × classes, as `sm.pp.composition` writes, or an `obs` column of
        cell types.
    """

    name: ClassVar[str] = "image"
    key: str = "composition"

    def extract(
        self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None
    ) -> View[Composition]:
        return view_of(self.read(tissue, learnt), runtime, learnt)

    def read(self, tissue: Tissue, learnt: xr.Dataset | None) -> Composition:
        """The table's own classes, whatever those of a fit are."""
        if not isinstance(self.key, str):
            raise InputError(
                f"The composition is named by an obsm key or an obs column, not a {type(self.key).__name__}."
            )
        found = _counted(tissue, self.key) if self.key in tissue.table.obsm else _cell_types(tissue, self.key)
        if not found.counts.any() and not (learnt is not None and tissue.is_part):
            raise InputError(f"The composition {self.key!r} is empty: no location has a nucleus or a type.")
        return found


def view_of(found: Composition, runtime: Runtime, learnt: xr.Dataset | None) -> View[Composition]:
    """The composition with a record of its classes, which in a transfer are the fit's."""
    if learnt is not None:
        found = _aligned(found, tuple(map(str, learnt["nucleus_class"].to_numpy())), runtime)
    return View(found, xr.Dataset(coords={"nucleus_class": np.array(found.classes, dtype=object)}))


def class_names(table: Any, key: str) -> tuple[str, ...]:
    """The classes that the columns of `obsm[key]` stand for."""
    value = table.obsm[key]
    record = table.uns.get(key)
    if not isinstance(value, pd.DataFrame):
        return tuple(f"class {i + 1}" for i in range(value.shape[1]))
    recorded = isinstance(record, Mapping) and {"columns", "classes"} <= set(record)
    names = dict(zip(record["columns"], record["classes"], strict=True)) if recorded else {}
    return tuple(unique_names([names.get(column, column) for column in value.columns]))


def is_from_counts(table: Any, key: str) -> bool:
    """Whether genes gave the classes of `obsm[key]`. Only `sm.pp.deconvolve` writes proportions beside it."""
    return f"{key}_proportions" in table.obsm or holds_shares(table, key)


def require_few_classes(n_classes: int, what: str) -> None:
    """Refuse what is more likely a column of ids than of classes."""
    if n_classes > MAX_CLASSES:
        raise InputError(f"{what} has {n_classes:,} classes, past the limit of {MAX_CLASSES:,}.")


def checked_counts(value: Any, what: str, locations: pd.Index, tolerance: float = 0.0) -> np.ndarray:
    """Return locations × classes as float64. A row that is wholly missing has no nuclei."""
    if value.ndim != 2:
        raise InputError(f"{what} must be locations × classes, not of the shape {value.shape}.")
    require_few_classes(value.shape[1], what)
    try:
        if isinstance(value, pd.DataFrame):
            value = value.to_numpy(np.float64, na_value=np.nan)
        counts = np.array(value.toarray() if sp.issparse(value) else value, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold numbers only: {error}.") from None
    counts[np.isnan(counts).all(axis=1)] = 0
    wrong = ~(np.isfinite(counts) & (counts >= -tolerance)).all(axis=1)
    if wrong.any():
        raise InputError(f"{what} has negative, missing or infinite values at {listing(locations[wrong])}.")
    return counts.clip(0)


def _counted(tissue: Tissue, key: str) -> Composition:
    counts = checked_counts(tissue.obsm(key), f"obsm[{key!r}]", tissue.locations)
    table = tissue.table
    if (
        holds_shares(table, key) and f"{key}_precision" in table.obs
    ):  # The cells that a spot's shares are worth.
        counts *= np.nan_to_num(tissue.own_rows(table.obs[f"{key}_precision"]).to_numpy())[:, None]
    return Composition(counts, class_names(table, key), from_counts=is_from_counts(table, key))


def _cell_types(tissue: Tissue, column: str) -> Composition:
    try:
        values = tissue.obs(column)
    except InputError as error:
        raise InputError(
            f"The composition {column!r} is not in obsm, which has {listing(tissue.obsm_keys)}, and {error}"
        ) from None
    if values.dtype.kind == "f" and (values.dropna() % 1).any():
        raise InputError(f"obs[{column!r}] holds measurements, not cell types.")
    types = pd.Categorical(values).remove_unused_categories()
    require_few_classes(len(types.categories), f"obs[{column!r}]")
    counts = (types.codes[:, None] == np.arange(len(types.categories))).astype(np.float64)
    return Composition(counts, tuple(unique_names(types.categories)), single_cells=True)


def _aligned(found: Composition, classes: tuple[str, ...], runtime: Runtime) -> Composition:
    """Put the columns in the order of an earlier fit's classes."""
    counts = pd.DataFrame(found.counts, columns=list(found.classes))
    known = counts.reindex(columns=list(classes), fill_value=0.0).to_numpy(np.float64)
    new = [name for name in found.classes if name not in classes]
    if known.sum() < _MIN_KNOWN_SHARE * found.counts.sum():
        raise InputError(
            f"Most nuclei or cells here have classes that the fit never saw: {listing(new)}. "
            f"Rename them to its own: {listing(classes)}."
        )
    if new:
        runtime.note(f"The fit never saw the classes {listing(new)}. They were left out.")
    return found._replace(counts=np.array(known, order="C"), classes=classes)
