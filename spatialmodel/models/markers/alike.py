"""A second comparison for the groups without a marker against the rest.

A group in between others, or one of several parts of a tumour, has no gene that the rest lacks. It may still
differ clearly from a group that is like it.
"""

from collections.abc import Callable, Mapping
from itertools import chain

import numpy as np
import xarray as xr
from scipy.spatial.distance import cdist

from .defaults import DEFAULTS
from .groups import Contrast
from .summary import Tested
from .within import ALL_CELLS, NotesByType

#: For each cell type, or for `ALL_CELLS`: its second comparisons, in the order in which they count.
Seconds = Mapping[str, list[Contrast]]


def with_second(
    table: xr.Dataset,
    types: Mapping[str, Tested],
    test: Callable[[Seconds], xr.Dataset],
    note: Callable[[str], None],
) -> xr.Dataset:
    """Let the first of a group's second comparisons with a clear marker replace the one with the rest.

    `types` has the tests behind `table`, and `test` gives the table of other comparisons.
    """
    within = _types_of(table)
    seconds = {
        name: contrasts
        for name in dict.fromkeys(within)
        if (contrasts := _second_contrasts(table.isel(contrast=within == name), types[name].totals))
    }
    if not seconds:
        return table
    second = test(seconds)
    tests = zip(_types_of(second), second["group"].to_numpy(), second["reference"].to_numpy(), strict=True)
    is_clear = _has_marker(second, DEFAULTS.strict_alpha)
    clear = {key: k for k, key in enumerate(tests) if is_clear[k]}
    n = table.sizes["contrast"]
    order = np.arange(n)
    notes = NotesByType()
    for name, contrasts in seconds.items():
        chosen = {group: other for group, other in reversed(contrasts) if (name, group, other) in clear}
        for group, other in chosen.items():
            order[(within == name) & (table["group"].to_numpy() == group)] = n + clear[name, group, other]
        if pairs := ", ".join(f"{group!r} with {other!r}" for group, other in reversed(chosen.items())):
            tell = note if name == ALL_CELLS else notes.of(name)
            tell(f"Without a marker against the rest, a group is compared with one like it: {pairs}.")
    notes.tell(note)
    both = xr.concat([table, second], "contrast", data_vars="minimal", coords="minimal", compat="override")
    return both.isel(contrast=order).assign_coords(contrast=table["contrast"].to_numpy())


def comparisons_of(seconds: Seconds, name: str) -> list[Contrast]:
    """All cells together get those of every type, since they show how far a gene drew fitted labels."""
    if name == ALL_CELLS:
        return list(dict.fromkeys(chain.from_iterable(seconds.values())))
    return seconds.get(name, [])


def _second_contrasts(table: xr.Dataset, totals: xr.Dataset) -> list[Contrast]:
    """Each group without a marker against the one most like it, and then against the nearest with clear ones.

    There are none unless some group has those, so tissue without domains gets no second chance.
    """
    groups = table["group"].to_numpy()
    is_tested = table["padj"].notnull().any("gene").to_numpy()
    silent = groups[is_tested & ~_has_marker(table, DEFAULTS.alpha)]
    clear = groups[_has_marker(table, DEFAULTS.strict_alpha)]
    names = totals["level"].to_numpy()
    is_large = totals["n_locations"].to_numpy() >= DEFAULTS.min_locations
    if not (len(silent) and len(clear) and is_large.sum() > 2):
        return []
    distances = _distances(totals["n_counts"].to_numpy().T)
    contrasts = []
    for group in silent:
        order = np.argsort(distances[names == group][0], kind="stable")
        others = [name for name in names[order[is_large[order]]] if name != group]
        marked = [name for name in others if name in clear][: DEFAULTS.n_marked_references]
        contrasts += [Contrast(group, other) for other in (others[0], *marked)]
    return list(dict.fromkeys(contrasts))


def _types_of(table: xr.Dataset) -> np.ndarray:
    if "within" in table.coords:
        return table["within"].to_numpy()
    return np.full(table.sizes["contrast"], ALL_CELLS, object)


def _has_marker(table: xr.Dataset, alpha: float) -> np.ndarray:
    return ((table["padj"] < alpha) & (table["statistic"] > 0)).any("gene").to_numpy()


def _distances(totals: np.ndarray) -> np.ndarray:
    """Squared Hellinger distances between the groups' abundant genes, less what sampling noise adds."""
    abundant = np.argsort(-totals.sum(axis=0), kind="stable")[: DEFAULTS.likeness_genes]
    sizes = totals.sum(axis=1).clip(1)
    roots = np.sqrt(totals[:, abundant] / sizes[:, None])
    return cdist(roots, roots, "sqeuclidean") - np.count_nonzero(roots, axis=1) / (4 * sizes)
