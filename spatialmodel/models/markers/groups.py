"""Which groups of locations are compared, and what is adjusted for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from natsort import natsorted

from ...core.errors import InputError, listing
from ...core.interfaces import DataProfile, View
from ...core.limits import MAX_DOMAINS
from ...core.runtime import Runtime
from ...data.labels import MAX_LEVELS, as_list, labelled, read_labels, text_categories
from ...data.tissue import Tissue


class Contrast(NamedTuple):
    """One group against another, or against all others, by name. A part of a cohort may lack either."""

    group: str
    #: None for all others.
    against: str | None

    @property
    def reference(self) -> str:
        return "rest" if self.against is None else self.against

    def sides(self, names: Sequence[str]) -> np.ndarray:
        """For each of the groups `names`: 1 if it is inside, 0 if it is outside, and -1 otherwise."""
        groups = np.array(names, object)
        is_outside = (groups == self.against) | (self.against is None)
        return np.where(groups == self.group, 1, is_outside - 1).astype(np.int8)


#: Stands in where a part of a cohort has none of the groups to test. Its locations still count as outside.
NO_CONTRAST = Contrast("none", "none")


class Grouping(NamedTuple):
    """Each location's group and covariates, and the contrasts to test."""

    labels: pd.Categorical
    #: The labels' codes, but that a zone is a group of its own; and each code's name.
    codes: np.ndarray
    names: list[str]
    contrasts: list[Contrast]
    covariates: pd.DataFrame
    #: From `tie_breakers`.
    ties: np.ndarray
    #: Only in a part of a cohort: the column's categories in their order, with those that it lacks.
    categories: list[str] | None

    def subset(self, mask: np.ndarray) -> "Grouping":
        """Some locations, with the contrasts of the groups that they have."""
        present, codes = np.unique(self.codes[mask], return_inverse=True)
        names = [self.names[code] for code in present]
        part = self._replace(
            labels=self.labels[mask],
            codes=codes.astype(np.int32),
            names=names,
            covariates=self.covariates[mask],
            ties=self.ties[mask],
        )
        return part.testing(self.contrasts)

    def testing(self, contrasts: Sequence[Contrast]) -> "Grouping":
        """With those of the contrasts whose group these locations have."""
        return self._replace(contrasts=[own for own in contrasts if own.group in self.names] or [NO_CONTRAST])

    @property
    def sides(self) -> np.ndarray:
        """Contrasts × groups."""
        return np.array([contrast.sides(self.names) for contrast in self.contrasts])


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
        names = list(labels.categories)
        codes = labels.codes.astype(np.int32)
        categories = None
        if tissue.is_part:
            categories = list(text_categories(tissue.labels(self.groupby)))
        if self.zones:
            codes, contrasts = self._zones(tissue, codes, names)
            names += dict.fromkeys(contrast.group for contrast in contrasts)
        else:
            is_rest = self.reference is None or (
                self.reference == "rest" and "rest" not in (categories or names)
            )
            against = None if is_rest else str(self.reference)
            contrasts = [Contrast(name, against) for name in names if name != against]
        if categories is None:
            self.require_groups(names, [contrast.group for contrast in contrasts])
        if self.groups is not None:
            contrasts = [contrast for contrast in contrasts if contrast.group in self._wanted]
        covariates = read_covariates(tissue, self.covariates)
        if self.section_effects:
            covariates[len(covariates.columns)] = tissue.named_sections
        contrasts = contrasts or [NO_CONTRAST]
        return View(Grouping(labels, codes, names, contrasts, covariates, tie_breakers(tissue), categories))

    def require_groups(self, names: Sequence[str], testable: Sequence[str]) -> None:
        """Refuse settings that name a group which the table, or a whole cohort, lacks."""
        if self.zones and not len(testable):
            raise InputError(f"obs['{self.groupby}_zone'] marks no interactive zone.")
        if self.reference not in (None, "rest"):
            _require_among("reference", [str(self.reference)], names)
        if self.groups is not None:
            _require_among("groups", self._wanted, list(dict.fromkeys(testable)))
        if not (len(testable) if self.groups is None else self._wanted):
            raise InputError(f"There is no group of obs[{self.groupby!r}] left to test.")

    @property
    def _wanted(self) -> list[str]:
        return [str(name) for name in as_list(self.groups)]

    def _zones(
        self, tissue: Tissue, codes: np.ndarray, names: list[str]
    ) -> tuple[np.ndarray, list[Contrast]]:
        """Make a group of each pair of domains that share a zone, and take it out of both."""
        other = _runner_up(np.asarray(tissue.obsm(f"{self.groupby}_probability"), float), codes)
        in_zone = tissue.obs(f"{self.groupby}_zone").isin([True]).to_numpy() & (other != codes)
        sides = np.sort([codes[in_zone], other[in_zone]], axis=0)
        pairs, zone = np.unique(sides, axis=1, return_inverse=True)
        codes[in_zone] = len(names) + zone.ravel()
        return codes, [
            Contrast(f"zone {names[a]}|{names[b]}", names[side]) for a, b in pairs.T for side in (a, b)
        ]


def in_order(contrasts: Collection[Contrast], categories: Collection[Sequence[str]]) -> list[Contrast]:
    """Sort the contrasts of a cohort's parts as one table would. `categories` are those of each part."""
    names = set().union(*categories)
    fullest = max(categories, key=len)
    rank = {name: k for k, name in enumerate(fullest if len(fullest) == len(names) else natsorted(names))}

    def place(contrast: Contrast) -> list[int]:
        if contrast.group in rank:
            return [rank[contrast.group]]
        sides = sorted(rank[other.reference] for other in contrasts if other.group == contrast.group)
        return [*sides, rank[contrast.reference]]

    return sorted(contrasts, key=place)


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
