"""Reads the column of marks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import InputError, listing
from ...core.interfaces import DataProfile, View
from ...core.limits import MAX_DOMAINS
from ...core.runtime import Runtime
from ...data.tissue import Tissue
from ..domains.profiles import given_labels


@dataclass(frozen=True)
class MarkedLabels(DataProfile):
    """The marks, as a categorical. A transfer reads them only in a part of the cohort that was fitted."""

    column: str

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Any]:
        sections = tissue.sections.categories.to_numpy(dtype=object)
        if learnt is not None:
            is_own = tissue.is_part and self.column in tissue.table.obs
            if not (is_own and np.isin(sections, learnt["section"]).all()):
                return View(None, learnt)
            return View(given_labels(tissue, self.column).set_categories(learnt["label"].data), learnt)

        marks = given_labels(tissue, self.column)
        whole = given_labels(tissue.whole or tissue, self.column)
        if len(whole.categories) > MAX_DOMAINS:
            raise InputError(
                f"obs[{self.column!r}] has {len(whole.categories):,} different values, and the limit is "
                f"{MAX_DOMAINS}. Is it a column of marks?"
            )
        if len(lost := whole.categories.difference(marks.categories)):
            raise InputError(
                f"Every mark of {listing(lost)} is on a location that is empty or outside the tissue. "
                "Mark others, or remove that class."
            )
        if len(marks.categories) < 2:
            found = f"marks only {listing(marks.categories)}" if len(marks.categories) else "has no marks"
            raise InputError(f"obs[{self.column!r}] {found}. Mark locations of at least two classes.")
        if n_lost := np.count_nonzero(whole.codes >= 0) - np.count_nonzero(marks.codes >= 0):
            runtime.note(
                f"{n_lost:,} marks are on locations that are empty or outside the tissue, and were not used."
            )
        if (marks.codes >= 0).all():
            runtime.note(
                f"Every location has a mark in obs[{self.column!r}], so none was left to label. If one of "
                f"{listing(marks.categories)} stands for no mark, make it missing."
            )
        if len(alike := marks.categories[marks.categories.str.casefold().duplicated(keep=False)]):
            runtime.note(f"The classes {listing(alike)} differ only in case, and were kept apart.", "doubt")
        return View(
            marks, xr.Dataset(coords={"label": marks.categories.to_numpy(dtype=object), "section": sections})
        )
