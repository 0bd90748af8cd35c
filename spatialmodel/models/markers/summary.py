"""Turns the genes' fits into the table of markers, for one table or for a cohort's parts together."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import listing
from . import table
from .composition import undecided, why_undecided
from .defaults import DEFAULTS
from .genes import Fits
from .groups import Contrast
from .statistics import independent_tests, kept_after_fitting, spatial_tests
from .support import Morans
from .table import Status, tested, with_excluded

_NULLS = {
    "independent": "The gene's mean is the same in the group and in its reference, with locations "
    "independent of each other and the labels taken as given.",
    "given": "The gene differs between the group and its reference no more than its own spatial variation "
    "would make it differ by chance. The labels are taken as given.",
    "fitted": "The gene differs between the group and its reference no more than its own spatial variation "
    "would make it differ by chance, allowing for labels that were fitted to these same counts.",
}


def contrast_coords(contrasts: Sequence[Contrast]) -> dict[str, Any]:
    """Contrasts as a dataset holds them. No label is blank, so that stands for all other groups."""
    return {
        "group": ("contrast", np.array([contrast.group for contrast in contrasts], object)),
        "against": ("contrast", np.array([contrast.against or "" for contrast in contrasts], object)),
    }


def contrasts_of(totals: xr.Dataset) -> list[Contrast]:
    pairs = zip(totals["group"].to_numpy(), totals["against"].to_numpy(), strict=True)
    return [Contrast(group, against or None) for group, against in pairs]


def by_side(totals: xr.Dataset, name: str) -> np.ndarray:
    """Sum a variable whose last axis runs over the groups: inside and outside × its others × contrasts."""
    sides = np.array(
        [contrast.sides(totals["level"].to_numpy().tolist()) for contrast in contrasts_of(totals)]
    )
    return np.array([totals[name].to_numpy() @ (sides == side).T for side in (1, 0)])


def contrast_statuses(totals: xr.Dataset) -> np.ndarray:
    """Why no gene can be tested in a contrast, or OK."""
    is_small = by_side(totals, "n_locations").min(axis=0) < DEFAULTS.min_locations
    is_confounded = totals["n_regressions"].to_numpy() == 0
    return np.select([is_small, is_confounded], [Status.SMALL_GROUP, Status.CONFOUNDED], Status.OK)


def estimates(
    fits: Fits, totals: xr.Dataset, labels: pd.Categorical, note: Callable[[str], None]
) -> xr.Dataset:
    """`fits` are the examined genes' tests, and `totals` what the model summed over the locations."""
    own = totals["own"].to_numpy()
    contrasts = contrasts_of(totals)
    sizes = by_side(totals, "n_locations").astype(np.int64)
    _note_untested(contrasts, contrast_statuses(totals), totals.sizes["level"], note)
    fits["status"][own] = with_excluded(fits["status"][own], totals["excluded"].to_numpy())
    null, tests = _tests(fits, totals, sizes, note)
    status = fits["status"][own]
    effect = fits["effect"][own]
    if totals["lacks_depth"]:
        status[_without_direction(effect, status, totals, note)] = Status.DEPTH_UNKNOWN
    n_measured = by_side(totals, "n_measured")
    shares = by_side(totals, "n_detected")[:, own] / np.where(n_measured > 0, n_measured, np.nan)
    found = table.estimates(
        totals.indexes["gene"],
        [(contrast.group, contrast.reference) for contrast in contrasts],
        labels,
        _NULLS[null],
        status=status,
        effect=effect,
        dispersion=fits["dispersion"][own],
        share_inside=shares[0],
        share_outside=shares[1],
        **{name: values[own] for name, values in tests.items()},
    )
    chance = (totals["squares"] * totals["n_edges"] / totals["n_locations"].sum()).to_numpy()
    morans_i = totals["products"].to_numpy() / np.where(chance > 0, chance, np.nan)
    return found.assign(
        morans_i=("gene", morans_i[own]), n_inside=("contrast", sizes[0]), n_outside=("contrast", sizes[1])
    )


def _tests(
    fits: Fits, totals: xr.Dataset, sizes: np.ndarray, note: Callable[[str], None]
) -> tuple[str, Fits]:
    """The key of the null hypothesis in `_NULLS`, and the tests of it."""
    fitted = totals["fitted"].to_numpy()
    if "field" not in fits:
        return "independent", independent_tests(fits)
    if not fitted.any():
        return "given", spatial_tests(fits, 1.0)
    found = Morans.of(totals).support()
    if found.is_lacking:
        note(
            "Neighbouring locations are no more alike than distant ones, so the groups seem to have been "
            "fitted to noise, and no gene is called a marker."
        )
    kept = kept_after_fitting(fits, fitted, sizes.T, totals["border"].to_numpy(), found)
    return "fitted", spatial_tests(fits, kept)


def _without_direction(
    effect: np.ndarray, status: np.ndarray, totals: xr.Dataset, note: Callable[[str], None]
) -> np.ndarray:
    """Mark the tests that need a depth from outside the table, and say so."""
    deepening = totals["deepening"] / np.maximum(totals["information"], 1e-12)
    marked = undecided(effect, tested(status), deepening.to_numpy())
    if marked.any():
        groups = dict.fromkeys(totals["group"].to_numpy()[marked.any(axis=0)])
        note(why_undecided(f"{marked.any(axis=1).sum()} genes were not tested in {listing(groups)}"))
    return marked


def _note_untested(
    contrasts: Sequence[Contrast], statuses: np.ndarray, n_groups: int, note: Callable[[str], None]
) -> None:
    """One note for the contrasts that share a status and a reference."""
    untested = defaultdict(list)
    for contrast, status in zip(contrasts, statuses, strict=True):
        if status != Status.OK:
            untested[status, contrast.reference].append(contrast.group)
    for (status, reference), groups in untested.items():
        start = f"{listing(groups)} {'was' if len(groups) == 1 else 'were'} not tested against {reference!r}"
        if status == Status.CONFOUNDED:
            note(
                f"{start}: the effect cannot be told from those of the sections or covariates. "
                "Leave them out (section_effects=False), or compare donors with sm.tl.pseudobulk."
            )
        elif n_groups > 1:
            note(f"{start}: each side needs {DEFAULTS.min_locations} locations or more.")
        else:
            note("There is only one group, so no gene was tested.")
