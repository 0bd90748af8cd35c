"""A second comparison for the groups without a marker against the rest.

A group in between others, or one of several parts of a tumour, has no gene that the rest lacks. It may still
differ clearly from a group that is like it.
"""

from collections.abc import Callable

import numpy as np
import xarray as xr
from scipy.spatial.distance import cdist

from ...data.counts import Counts
from .defaults import DEFAULTS
from .groups import Contrast, Grouping


def second_contrasts(table: xr.Dataset, grouping: Grouping, counts: Counts) -> list[Contrast]:
    """Each such group against the one most like it, and then against the nearest that have clear markers.

    There are none unless some group has those, so tissue without domains gets no second chance.
    """
    groups = table["group"].to_numpy()
    is_tested = table["padj"].notnull().any("gene").to_numpy()
    silent = groups[is_tested & ~_has_marker(table, DEFAULTS.alpha)]
    clear = groups[_has_marker(table, DEFAULTS.strict_alpha)]
    names = np.array(grouping.names, object)
    is_large = np.bincount(grouping.codes) >= DEFAULTS.min_locations
    if not (len(silent) and len(clear) and is_large.sum() > 2):
        return []
    distances = _distances(counts.totals_by(grouping.codes, len(names)))
    contrasts = []
    for group in silent:
        order = np.argsort(distances[grouping.names.index(group)], kind="stable")
        others = [name for name in names[order[is_large[order]]] if name != group]
        marked = [name for name in others if name in clear][: DEFAULTS.n_marked_references]
        contrasts += [Contrast(group, other) for other in (others[0], *marked)]
    return list(dict.fromkeys(contrasts))


def with_second(table: xr.Dataset, second: xr.Dataset, note: Callable[[str], None]) -> xr.Dataset:
    """Let a group's first comparison in `second` that has a clear marker replace the one with the rest."""
    found = np.flatnonzero(_has_marker(second, DEFAULTS.strict_alpha))
    chosen = {second["group"][k].item(): k for k in reversed(found)}
    if not chosen:
        return table
    n = table.sizes["contrast"]
    order = [n + chosen[group] if group in chosen else k for k, group in enumerate(table["group"].to_numpy())]
    both = xr.concat([table, second], "contrast", data_vars="minimal", coords="minimal", compat="override")
    table = both.isel(contrast=order).assign_coords(contrast=table["contrast"].to_numpy())
    pairs = (f"{group!r} with {second['reference'][k].item()!r}" for group, k in reversed(chosen.items()))
    note(f"Without a marker against the rest, a group is compared with one like it: {', '.join(pairs)}.")
    return table


def _has_marker(table: xr.Dataset, alpha: float) -> np.ndarray:
    return ((table["padj"] < alpha) & (table["statistic"] > 0)).any("gene").to_numpy()


def _distances(totals: np.ndarray) -> np.ndarray:
    """Squared Hellinger distances between the groups' abundant genes, less what sampling noise adds."""
    abundant = np.argsort(-totals.sum(axis=0), kind="stable")[: DEFAULTS.likeness_genes]
    sizes = totals.sum(axis=1).clip(1)
    roots = np.sqrt(totals[:, abundant] / sizes[:, None])
    return cdist(roots, roots, "sqeuclidean") - np.count_nonzero(roots, axis=1) / (4 * sizes)
