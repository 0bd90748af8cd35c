"""Sums each donor's counts within each group and condition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ...core.errors import InputError
from ...core.interfaces import DataProfile, View
from ...core.limits import MAX_DOMAINS, require_memory
from ...core.runtime import Runtime
from ...core.tissue import Tissue
from .groups import MAX_LEVELS, as_list, labelled, read_covariates, read_labels, reference_code


class Samples(NamedTuple):
    """One row for each group, condition and donor that occur together."""

    #: The categoricals `group`, `condition` and `donor`, and `n_locations`.
    table: pd.DataFrame
    covariates: pd.DataFrame
    #: Samples × genes: the summed counts, and the number of locations that have any.
    counts: np.ndarray
    detections: np.ndarray
    genes: pd.Index
    reference: str
    #: Each location's group.
    labels: pd.Categorical


@dataclass(frozen=True)
class Donors(DataProfile):
    """Pseudobulk counts, as `Samples`. `tl.pseudobulk` explains the settings."""

    name: ClassVar[str] = "donors"
    condition: str = "condition"
    donor: str = "donor"
    groupby: str = "domain"
    reference: str | None = None
    covariates: Sequence[str] = ()

    def usable(self, tissue: Tissue) -> np.ndarray:
        known = [labelled(tissue, column) for column in (self.groupby, self.condition, self.donor)]
        return np.all(known, axis=0) & (tissue.counts.margins.location_totals > 0)

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Samples]:
        condition = read_labels(tissue, self.condition, MAX_LEVELS)
        if len(condition.categories) < 2:
            raise InputError(
                f"obs[{self.condition!r}] has one condition only, so there is nothing to compare."
            )
        base = 0 if self.reference is None else reference_code(condition, self.reference)
        keys = pd.DataFrame(
            {
                "group": read_labels(tissue, self.groupby, MAX_DOMAINS),
                "condition": condition,
                "donor": read_labels(tissue, self.donor, len(tissue)),
            }
        )
        grouped = keys.groupby(list(keys), observed=True)
        sample, table = grouped.ngroup().to_numpy(), grouped.size().reset_index(name="n_locations")
        covariates = read_covariates(tissue, self.covariates).groupby(sample)
        for name, n_values in zip(as_list(self.covariates), covariates.nunique().max(), strict=True):
            if n_values > 1:
                raise InputError(f"The covariate {name!r} varies within a donor and condition.")
        counts, detections = _sums(tissue, sample, len(table))
        return View(
            Samples(
                table,
                covariates.first(),
                counts,
                detections,
                tissue.genes,
                condition.categories[base],
                keys["group"].array,
            )
        )


def _sums(tissue: Tissue, sample: np.ndarray, n_samples: int) -> np.ndarray:
    require_memory(32.0 * n_samples * len(tissue.genes), f"Summing {n_samples:,} samples")
    sums = np.zeros((2, n_samples, len(tissue.genes)))
    for span, block in tissue.counts.blocks():
        present, member = np.unique(sample[span], return_inverse=True)
        members = sp.csr_array((np.ones(len(member)), (member, np.arange(len(member)))))
        sums[0, present] += (members @ block).toarray()
        sums[1, present] += (members @ block.sign()).toarray()
    return sums
