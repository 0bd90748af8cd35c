"""Finds out whether a column of `obs` was fitted to the table's own counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core.interfaces import DataProfile, View
from ...core.runtime import Runtime
from ...data.counts import Counts
from ...data.library_sizes import uncut
from ...data.reads import recorded_reads
from ...data.tissue import Tissue
from ...results import slots
from .defaults import DEFAULTS

#: The status of an axis that is only the strongest of many patchy patterns.
PATCHINESS = "mere patchiness"


@dataclass(frozen=True)
class LabelOrigin(DataProfile):
    """Marks the genes whose counts shaped the column `groupby`, by the fits that the table stores."""

    name: ClassVar[str] = "label_origin"
    groupby: str = "domain"

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[np.ndarray]:
        return View(_genes_behind(tissue, self.groupby))


class Examined(NamedTuple):
    """The genes that a test fits: the table's own, and any others that show what holds the labels."""

    counts: Counts
    #: The genes that the labels were fitted to.
    fitted: np.ndarray
    #: The table's genes among them.
    own: np.ndarray | slice


@dataclass(frozen=True)
class CutAway(DataProfile):
    """Takes back from `raw` the genes behind `groupby`, if the table has since lost most of them.

    Without them, the few that are left would seem to have drawn the labels alone. The view is an `Examined`,
    or None.
    """

    name: ClassVar[str] = "cut_away"
    groupby: str = "domain"

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Any]:
        names = [
            gene
            for result in _results_behind(tissue, self.groupby)
            if "genes_read" in result.estimates
            for gene in result.estimates["genes_read"].to_numpy()
        ]
        if not names or (wide := uncut(tissue)) is tissue:
            return View(None)
        columns = np.arange(len(wide.genes))
        fitted = np.isin(columns, wide.locate_genes(dict.fromkeys(names)))
        own = wide.locate_genes(tissue.gene_labels)
        if (own < 0).any() or 2 * fitted[own].sum() >= fitted.sum():
            return View(None)
        return View(Examined(wide.counts.only(fitted | np.isin(columns, own)), fitted, own))


def is_patchy_axis(tissue: Tissue, column: str) -> bool:
    """Whether the column is an axis that `tl.axis` found to be mere patchiness, or a copy of one."""
    statuses = (
        slots.stored(tissue.table, key).estimates.attrs.get("status") for key in _sources(tissue, column)
    )
    return PATCHINESS in statuses


def _sources(tissue: Tissue, column: str) -> list[str]:
    """The keys of the stored results that wrote the column, or of which it is a copy."""
    keys = [key for key in slots.stored_keys(tissue.table) if key in tissue.table.obs]
    if column in keys:
        return [column]
    if (typed := column.removesuffix("_label")) in slots.stored_keys(tissue.table):
        return [typed]
    with recorded_reads():  # The results that are only compared with the column are no inputs.
        return [key for key in keys if _is_copy(tissue, key, tissue.obs(column))]


def _genes_behind(tissue: Tissue, column: str) -> np.ndarray:
    genes = np.zeros(len(tissue.genes), bool)
    for result in _results_behind(tissue, column):
        genes |= _genes_read(tissue.table, result) | _genes_deconvolved(tissue.table, result)
    return genes


def _results_behind(tissue: Tissue, column: str) -> Iterator[slots.Stored]:
    """The results that made the column and, for a distance, those that made its labels."""
    for key in _sources(tissue, column):
        result = slots.stored(tissue.table, key)
        yield result
        labels = result.settings["model"].get("groupby")
        if slots.kind_in(result.settings) == "distance" and labels != column and labels in tissue.table.obs:
            yield from _results_behind(tissue, labels)


def _is_copy(tissue: Tissue, key: str, column: pd.Series) -> bool:
    """Whether `column` is a fit's labels, renamed or merged, or a fit's numbers on another scale."""
    fitted = tissue.obs(key)
    if not pd.api.types.is_float_dtype(fitted):
        return any(_predicts(version, column) for version in _versions(tissue, key))
    if not pd.api.types.is_float_dtype(column) or min(fitted.nunique(), column.nunique()) < 2:
        return False
    return abs(fitted.corr(column, method="spearman")) > DEFAULTS.copy_agreement


def _versions(tissue: Tissue, key: str) -> Iterator[pd.Series]:
    """A fit's labels as they are now, as they were before any edit, and at the finest cut of their tree."""
    yield tissue.obs(key)
    if f"{key}_leaf" in tissue.table.obs:
        yield tissue.obs(f"{key}_leaf")
    if f"{key}_probability" in tissue.table.obsm:
        probability = np.asarray(tissue.obsm(f"{key}_probability"), float)
        yield pd.Series(probability.argmax(axis=1)).where(np.isfinite(probability[:, 0]))


def _genes_read(table: Any, result: slots.Stored) -> np.ndarray | bool:
    estimates, settings = result
    if estimates.attrs.get("from_counts", True):
        return estimates["used"].isin([True]).to_numpy() if "used" in estimates else True
    # scanpy's PCA of this table leaves its loadings behind. Any other embedding may come from anywhere.
    if settings["model"].get("use_rep") == "X_pca" and "PCs" in table.varm:
        return np.count_nonzero(table.varm["PCs"], axis=1) > 0
    return False


def _genes_deconvolved(table: Any, result: slots.Stored) -> np.ndarray | bool:
    """A composition of cell types or topics carries the counts of their genes into the labels."""
    key = result.settings["model"].get("composition")
    key = "composition" if key == "auto" else key
    if not result.estimates.attrs.get("image_weight"):
        return False
    if f"{key}_used" in table.var:
        return table.var[f"{key}_used"].isin([True]).to_numpy()
    profiles = table.varm.get(f"{key}_profiles")
    return profiles is not None and np.isfinite(np.asarray(profiles, float)).any(axis=1)


def _predicts(fitted: pd.Series, labels: pd.Series) -> bool:
    pairs = pd.DataFrame({"fitted": pd.factorize(fitted)[0], "label": pd.factorize(labels)[0]})
    pairs = pairs[pairs["label"] >= 0]
    together = pairs[pairs["fitted"] >= 0].value_counts()
    wrong = together.sum() - together.groupby(level="fitted").max().sum()
    # Measured against guessing the commonest label, so that a rare group is no copy of everything.
    return bool(
        len(together)
        and wrong <= (1 - DEFAULTS.copy_agreement) * (len(pairs) - np.bincount(pairs["label"]).max())
    )
