"""Turns the genes' fits into the table of markers, for one table or for a cohort's parts together."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import InputError, listing
from .composition import undecided, why_undecided
from .defaults import DEFAULTS
from .genes import Fits
from .groups import NO_CONTRAST, Contrast
from .spillover import note_spillover, spilt
from .statistics import independent_tests, kept_after_fitting, spatial_tests
from .support import Morans
from .table import Status, tested, with_excluded
from .table import estimates as laid_out
from .within import ALL_CELLS, NotesByType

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


class Tested(NamedTuple):
    """The examined genes' tests, and what the model summed over the locations."""

    fits: Fits
    totals: xr.Dataset


def estimates(found: Tested, labels: pd.Categorical, note: Callable[[str], None]) -> xr.Dataset:
    """The table of tests of all the locations."""
    totals = found.totals
    _note_untested(contrasts_of(totals), contrast_statuses(totals), totals.sizes["level"], note)
    table = _table(found, _kept(found, note), labels, note)
    note_spillover(table["status"].to_numpy(), note)
    chance = (totals["squares"] * totals["n_edges"] / totals["n_locations"].sum()).to_numpy()
    morans_i = totals["products"].to_numpy() / np.where(chance > 0, chance, np.nan)
    return table.assign(morans_i=("gene", morans_i[totals["own"]]))


def estimates_by_type(
    types: Mapping[str, Tested], labels: pd.Categorical, note: Callable[[str], None]
) -> xr.Dataset:
    """One table of all the types' contrasts. Fitted labels are judged by the tests of `ALL_CELLS`."""
    kept = None
    if (whole := types.get(ALL_CELLS)) and (shares := _kept(whole, note)) is not None:
        kept = dict(zip(contrasts_of(whole.totals), shares[whole.totals["own"]].T, strict=True))
    notes = NotesByType()
    tables = []
    for name, found in types.items():
        if name != ALL_CELLS and NO_CONTRAST not in (contrasts := contrasts_of(found.totals)):
            own = None if kept is None else np.column_stack([kept[contrast] for contrast in contrasts])
            table = _table(found, own, labels, notes.of(name))
            names = np.full(len(contrasts), name, object)
            tables.append(
                table.assign_coords(
                    contrast=names + ": " + table["contrast"].data, within=("contrast", names)
                )
            )
    notes.tell(note)
    if not tables:
        raise InputError("No cell type has cells in the groups to test.")
    joined = xr.concat(
        tables, "contrast", data_vars="minimal", coords="minimal", compat="override", join="exact"
    )
    note_spillover(joined["status"].to_numpy(), note)
    return joined


def _table(
    found: Tested, kept: np.ndarray | None, labels: pd.Categorical, note: Callable[[str], None]
) -> xr.Dataset:
    """`kept` is the share of each statistic that fitted labels leave. It is None for given ones."""
    fits, totals = found
    own = totals["own"].to_numpy()
    sizes = by_side(totals, "n_locations").astype(np.int64)
    if "field" in fits:
        null = "given" if kept is None else "fitted"
        tests = spatial_tests(fits, 1.0 if kept is None else kept)
    else:
        null = "independent"
        tests = independent_tests(fits)
    status = with_excluded(fits["status"][own], totals["excluded"].to_numpy())
    effect = fits["effect"][own]
    if totals["lacks_depth"]:
        status[_without_direction(effect, status, totals, note)] = Status.DEPTH_UNKNOWN
    status[tested(status) & spilt(totals["spillover"].to_numpy(), tests["pvalue"][own])] = (
        Status.FROM_NEIGHBOURS
    )
    n_measured = by_side(totals, "n_measured")
    shares = by_side(totals, "n_detected")[:, own] / np.where(n_measured > 0, n_measured, np.nan)
    return laid_out(
        totals.indexes["gene"],
        [(contrast.group, contrast.reference) for contrast in contrasts_of(totals)],
        labels,
        _NULLS[null],
        status=status,
        effect=effect,
        dispersion=fits["dispersion"][own],
        share_inside=shares[0],
        share_outside=shares[1],
        **{name: values[own] for name, values in tests.items()},
    ).assign(n_inside=("contrast", sizes[0]), n_outside=("contrast", sizes[1]))


def _kept(found: Tested, note: Callable[[str], None]) -> np.ndarray | None:
    """Examined genes × contrasts: the share of each statistic that the fitting of the labels leaves."""
    fits, totals = found
    fitted = totals["fitted"].to_numpy()
    if "field" not in fits or not fitted.any():
        return None
    support = Morans.of(totals).support()
    if support.is_lacking:
        note(
            "Neighbouring locations are no more alike than distant ones, so the groups seem to have been "
            "fitted to noise, and no gene is called a marker."
        )
    own = totals["own"].to_numpy()
    status = fits["status"].copy()
    status[own] = with_excluded(status[own], totals["excluded"].to_numpy())
    sizes = by_side(totals, "n_locations").astype(np.int64).T
    return kept_after_fitting(fits | {"status": status}, fitted, sizes, totals["border"].to_numpy(), support)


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
