"""Which groups of locations are compared, and what is adjusted for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import InputError, listing
from ...core.interfaces import DataProfile, View
from ...core.limits import MAX_DOMAINS
from ...core.runtime import Runtime
from ...data.labels import MAX_LEVELS, as_list, labelled, read_labels
from ...data.tissue import Tissue


class Contrast(NamedTuple):
    """One group against some others, by code and by name."""

    inside: int
    outside: tuple[int, ...]
    group: str
    reference: str


class Grouping(NamedTuple):
    """Each location's group and covariates, and the contrasts to test."""

    labels: pd.Categorical
    #: The labels' codes, but that a zone is a group of its own.
    codes: np.ndarray
    contrasts: list[Contrast]
    covariates: pd.DataFrame
    #: From `tie_breakers`.
    ties: np.ndarray


@dataclass(frozen=True)
class Groups(DataProfile):
    """Labels, contrasts and covariates from `obs`, as a `Grouping`. `tl.markers` explains the settings."""

    name: ClassVar[str] = "groups"
    groupby: str = "domain"
    groups: Sequence[str] | None = None
    reference: str | None = None
    zones: bool = False
    covariates: Sequence[str] = ()
    section_effects: bool = True

    def usable(self, tissue: Tissue) -> np.ndarray:
        return labelled(tissue, self.groupby)

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Grouping]:
        if self.zones and self.reference is not None:
            raise InputError("Zones are compared with the domains beside them: leave out `reference`.")
        labels = read_labels(tissue, self.groupby, MAX_DOMAINS)
        codes, contrasts = self._zones(tissue, labels) if self.zones else self._domains(labels)
        if self.groups is not None:
            wanted = [str(name) for name in as_list(self.groups)]
            _require_among("groups", wanted, pd.unique(pd.Series([each.group for each in contrasts])))
            contrasts = [contrast for contrast in contrasts if contrast.group in wanted]
        if not contrasts:
            raise InputError(f"There is no group of obs[{self.groupby!r}] left to test.")
        covariates = read_covariates(tissue, self.covariates)
        if self.section_effects:
            covariates[len(covariates.columns)] = tissue.named_sections
        return View(Grouping(labels, codes.astype(np.int32), contrasts, covariates, tie_breakers(tissue)))

    def _domains(self, labels: pd.Categorical) -> tuple[np.ndarray, list[Contrast]]:
        names = list(labels.categories)
        if self.reference is None or (self.reference == "rest" and "rest" not in names):
            others = [tuple(j for j in range(len(names)) if j != k) for k in range(len(names))]
            return labels.codes, [Contrast(k, others[k], name, "rest") for k, name in enumerate(names)]
        base = reference_code(labels, self.reference)
        return labels.codes, [
            Contrast(k, (base,), name, names[base]) for k, name in enumerate(names) if k != base
        ]

    def _zones(self, tissue: Tissue, labels: pd.Categorical) -> tuple[np.ndarray, list[Contrast]]:
        """Make a group of each pair of domains that share a zone, and take it out of both."""
        names = list(labels.categories)
        codes = labels.codes.astype(np.int64)
        other = _runner_up(np.asarray(tissue.obsm(f"{self.groupby}_probability"), float), codes)
        in_zone = tissue.obs(f"{self.groupby}_zone").isin([True]).to_numpy() & (other != codes)
        if not in_zone.any():
            raise InputError(f"obs['{self.groupby}_zone'] marks no interactive zone.")
        pairs, zone = np.unique(
            np.sort([codes[in_zone], other[in_zone]], axis=0), axis=1, return_inverse=True
        )
        codes[in_zone] = len(names) + zone.ravel()
        return codes, [
            Contrast(len(names) + k, (side,), f"zone {names[a]}|{names[b]}", names[side])
            for k, (a, b) in enumerate(pairs.T)
            for side in (a, b)
        ]


def _runner_up(probability: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The likeliest label other than a location's own, or its own if no other is possible."""
    # The labels may have been renamed or merged since the fit: match each column to the label it leads to.
    probability = np.nan_to_num(probability)
    votes = np.zeros((probability.shape[1], codes.max() + 1))
    np.add.at(votes, (probability.argmax(axis=1), codes), 1)
    merged = probability @ ((votes == votes.max(axis=1, keepdims=True)) & (votes > 0))
    merged[np.arange(len(codes)), codes] = 1e-12
    return merged.argmax(axis=1)


def tie_breakers(tissue: Tissue) -> np.ndarray:
    """A number in [0, 1) that depends on the location's id alone, to break ties whatever the rows' order."""
    return pd.util.hash_array(tissue.locations.to_numpy(dtype=object), categorize=False) / 2.0**64


def reference_code(labels: pd.Categorical, reference: object) -> int:
    _require_among("reference", [str(reference)], labels.categories)
    return list(labels.categories).index(str(reference))


def read_covariates(tissue: Tissue, columns: Sequence[str]) -> pd.DataFrame:
    """Numbers as they are and anything else as a categorical, in columns numbered from 0."""
    frame = pd.DataFrame(index=pd.RangeIndex(len(tissue)))
    for position, column in enumerate(as_list(columns)):
        if pd.api.types.is_numeric_dtype(tissue.obs(column)):
            frame[position] = tissue.obs(column).to_numpy(float, na_value=np.nan)
            missing = ~np.isfinite(frame[position].to_numpy())
        else:
            frame[position] = read_labels(tissue, column, MAX_LEVELS)
            missing = ~labelled(tissue, column)
        if missing.any():
            raise InputError(f"The covariate {column!r} is missing at {listing(tissue.locations[missing])}.")
    return frame


def _require_among(argument: str, wanted: list[str], names: Sequence[str]) -> None:
    if unknown := [name for name in wanted if name not in list(names)]:
        raise InputError(
            f"{argument}: no group is called {listing(unknown)}. There are {listing(names, most=30)}."
        )
