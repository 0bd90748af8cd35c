"""Finds out whether a column of labels was fitted to the table's own counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from ...core import slots
from ...core.interfaces import DataProfile, View
from ...core.runtime import Runtime
from ...core.tissue import Tissue

#: A column is a copy of fitted labels when they predict it this well, after renaming and merging.
_AGREEMENT = 0.99


@dataclass(frozen=True)
class LabelOrigin(DataProfile):
    """Marks the genes whose counts shaped the labels in `groupby`, by the fits that the table stores."""

    name: ClassVar[str] = "label_origin"
    groupby: str = "domain"

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[np.ndarray]:
        keys = [key for key in slots.stored_keys(tissue.table) if key in tissue.table.obs]
        labels, genes = tissue.obs(self.groupby), np.zeros(len(tissue.genes), bool)
        for key in [self.groupby] if self.groupby in keys else keys:
            if key == self.groupby or any(_predicts(each, labels) for each in _versions(tissue, key)):
                result = slots.stored(tissue.table, key)
                genes |= _genes_read(tissue.table, result) | _genes_deconvolved(tissue.table, result)
        return View(genes)


def _versions(tissue: Tissue, key: str) -> Iterator[pd.Series]:
    """A fit's labels as they are now, and as they were before any edit."""
    yield tissue.obs(key)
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
    """A composition from `pp.deconvolve` carries the counts of its topic model's genes into the labels."""
    key = result.settings["model"].get("composition")
    profiles = table.varm.get(f"{'composition' if key == 'auto' else key}_profiles")
    if profiles is None or not result.estimates.attrs.get("image_weight"):
        return False
    return np.isfinite(np.asarray(profiles, float)).any(axis=1)


def _predicts(fitted: pd.Series, labels: pd.Series) -> bool:
    pairs = pd.DataFrame({"fitted": pd.factorize(fitted)[0], "label": pd.factorize(labels)[0]})
    together = pairs[pairs["fitted"] >= 0].value_counts()
    wrong = together.sum() - together.groupby(level="fitted").max().sum()
    # Measured against guessing the commonest label, so that a rare group is no copy of everything.
    return bool(
        len(together) and wrong <= (1 - _AGREEMENT) * (len(pairs) - np.bincount(pairs["label"]).max())
    )
