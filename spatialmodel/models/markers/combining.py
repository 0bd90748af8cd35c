"""Adds up the sums of a cohort's parts, which may lack groups and cell types, and tests the totals."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import InputError
from ...core.fit import Fit
from ...results.notes import tell
from .genes import Shared
from .groups import NO_CONTRAST, Contrast, Grouping, Groups, in_order
from .parts import joint_fits, part_sums
from .summary import Tested, contrast_coords, contrasts_of
from .sums import add
from .within import Within, added_by_type, require_types


def handed_on(found: Tested, grouping: Grouping, shared: Shared, information: np.ndarray) -> xr.Dataset:
    """All that the cohort needs of one part's tests."""
    sums = found.totals.merge(part_sums(found.fits, shared, information))
    is_real = [contrast is not NO_CONTRAST for contrast in grouping.contrasts]
    return sums.isel(contrast=is_real).assign_attrs(categories=grouping.categories)


def totals_of(parts: Iterable[Fit], groups: Groups) -> dict[str, xr.Dataset]:
    """The sums of what all parts handed on, by cell type."""
    return added_by_type(parts, partial(_added, groups))


def check_totals(totals: Mapping[str, xr.Dataset], groups: Groups, within: Within) -> None:
    """Refuse, or caution about, settings that only the whole cohort can be held against."""
    if within is not None:
        require_types(totals, within)
    _require_groups(totals.values(), groups)
    if not groups.section_effects:
        tell(
            "A large cohort's markers are tested part by part, so each part has a baseline of its "
            "own despite section_effects=False. To compare whole sections, use sm.tl.pseudobulk.",
            "doubt",
        )


def joint_tests(totals: Mapping[str, xr.Dataset]) -> dict[str, Tested]:
    """The tests of each cell type that has any."""
    ordered = {name: _ordered(total) for name, total in totals.items() if total.sizes["contrast"]}
    return {name: Tested(joint_fits(total), total) for name, total in ordered.items()}


def _added(groups: Groups, total: xr.Dataset | None, part: xr.Dataset) -> xr.Dataset:
    """The sums with those of another part, which may lack groups."""
    categories = {tuple(part.attrs["categories"]), *(total.attrs["orders"] if total else ())}
    if total is not None:
        # Without section effects, a gene is tested only if every section measured it.
        rules = {} if groups.section_effects else {"excluded": np.maximum}
        contrasts = list(dict.fromkeys(contrasts_of(total) + contrasts_of(part)))
        levels = total.indexes["level"].union(part.indexes["level"], sort=False)
        part = add(_laid_out(total, contrasts, levels), _laid_out(part, contrasts, levels), rules)
    return part.assign_attrs(orders=sorted(categories))


def _require_groups(totals: Collection[xr.Dataset], groups: Groups) -> None:
    """Refuse settings that name a group which all the parts lack."""
    if not totals:
        raise InputError("There is no section whose marker tests could be combined.")
    levels = list(dict.fromkeys(name for total in totals for name in total.indexes["level"]))
    zones = [contrast.group for total in totals for contrast in contrasts_of(total)]
    groups.require_groups(
        levels, zones if groups.zones else [name for name in levels if name != str(groups.reference)]
    )


def _ordered(total: xr.Dataset) -> xr.Dataset:
    """What `_added` gave, with the contrasts in the order of one table."""
    return _laid_out(total, in_order(contrasts_of(total), total.attrs["orders"]), total.indexes["level"])


def _laid_out(sums: xr.Dataset, contrasts: Sequence[Contrast], levels: pd.Index) -> xr.Dataset:
    """The sums for these contrasts and groups, with zeros for those that they lack."""
    numbers = [contrasts.index(own) for own in contrasts_of(sums)]
    numbered = sums.drop_vars(["group", "against"]).assign_coords(contrast=np.array(numbers, int))
    laid_out = numbered.reindex(contrast=np.arange(len(contrasts)), level=levels, fill_value=0)
    return laid_out.drop_vars("contrast").assign_coords(contrast_coords(contrasts))
