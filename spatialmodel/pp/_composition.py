"""Counts classified nuclei at each location."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..core.errors import InputError, listing, require_choice
from ..core.runtime import Runtime
from ..data.tissue import Tissue
from ..histology.alignment import require_aligned
from ..histology.counting import pair_up
from ..histology.errors import Misaligned
from ..profiles.image import require_few_classes
from ..results.compositions import require_composition_key, write_composition
from ..spatial.graph import measure_spacing
from ._sources import is_undivided, nuclei_of


def composition(
    data: Any,
    nuclei: str | pd.DataFrame | Mapping[str, str | pd.DataFrame] = "nuclei",
    assign: Literal["nearest", "overlap"] = "nearest",
    *,
    classes: Mapping[Any, str | None] | None = None,
    class_key: str | None = None,
    check_alignment: bool = True,
    table_key: str | None = None,
    section_key: str | None = None,
    key_added: str = "composition",
) -> None:
    """Count nuclei by class at each location.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    nuclei
        A DataFrame of `x`, `y` and `nucleus_class` in the table's coordinates, or the name of a points,
        shapes or labels element. For several sections: a `section` column, elements called
        `nuclei_{section}`, or a mapping from each section to its nuclei.
    assign
        "nearest" counts each nucleus once. "overlap" is the paper's count, into every location in reach.
    classes
        New names for classes. Those given one name are merged, and those given None are dropped.
    class_key
        The column of classes, in the nuclei themselves or in the table that annotates their element.
    check_alignment
        Refuse nuclei that seem swapped, flipped, shifted, at another scale or from another section.
    table_key, section_key
        As in `sm.fit`.
    key_added
        Where to write.

    Returns
    -------
    Nothing. Writes `obsm["composition"]` (locations × classes), `obs["n_nuclei"]` (under another key,
    `obs["{key}_n_nuclei"]`), and `uns["composition"]` with the classes' exact names.

    Examples
    --------
    >>> table = sm.datasets.tissue(100, 20)
    >>> sm.pp.composition(table, sm.datasets.nuclei(table))
    >>> list(table.obsm["composition"].columns)
    ['lymphocyte', 'stroma', 'tumour']
    """
    require_choice("assign", assign, ("nearest", "overlap"))
    tissue = Tissue.of(data, table_key=table_key, section_key=section_key)
    runtime = Runtime.create()
    require_composition_key(key_added, tissue.table)
    frames = {name: nuclei_of(tissue, nuclei, name, class_key) for name in tissue.sections.categories}
    found = {name: frame for name, frame in frames.items() if frame is not None and len(frame)}
    if not found:
        raise InputError("There are no nuclei to count, or none in a coordinate system of the locations.")
    if bare := [name for name in frames if name not in found]:
        runtime.note(f"The sections {listing(bare)} have no nuclei.")
    names = _new_names({name for f in found.values() for name in f["nucleus_class"].cat.categories}, classes)
    kept = pd.Index(sorted(set(names.values())))
    if len(alike := kept[kept.str.casefold().str.rstrip(". ").duplicated(keep=False)]):
        runtime.note(
            f"The classes {listing(alike)} are counted apart. If they are one, merge them with classes=."
        )

    counts = np.zeros((len(tissue), len(kept)), np.int32)
    claimed = []
    for section, frame in found.items():
        rows = np.flatnonzero(tissue.sections == section)
        points = frame[["x", "y"]].to_numpy()
        locations = tissue.coordinates[rows, :2]
        spacing = measure_spacing(locations)
        what = "the nuclei" if len(frames) == 1 else f"the nuclei of {section!r}"
        if check_alignment and (inside := tissue.in_tissue[rows]).any():
            # A single cell's depth says nothing of the nuclei around it.
            depth = None if spacing.lattice == "irregular" else _depth(tissue, rows[inside])
            if remark := require_aligned(points, locations[inside], spacing.pitch, what, depth):
                runtime.note(remark)
        nucleus, location = pair_up(points, locations, spacing, assign)
        if not len(nucleus):
            raise Misaligned(f"None of {what} fall on the locations. Are they at another scale?")
        own = frame["nucleus_class"].cat
        column = kept.get_indexer([names.get(name) for name in own.categories])[own.codes.to_numpy()[nucleus]]
        np.add.at(counts, (rows[location[column >= 0]], column[column >= 0]), 1)
        claimed.append(points[np.unique(nucleus)])
    if len(claimed) > 1 and is_undivided(tissue, nuclei):
        _require_one_owner(claimed)

    write_composition(tissue.table, key_added, counts, list(kept), runtime.notes)
    tissue.table.obs["n_nuclei" if key_added == "composition" else f"{key_added}_n_nuclei"] = counts.sum(
        axis=1
    )


def _depth(tissue: Tissue, rows: np.ndarray) -> np.ndarray | None:
    """Some locations' total counts, if the table holds counts."""
    try:
        return tissue.counts.margins.location_totals[rows]
    except InputError:
        return None


def _new_names(found: set[str], classes: Mapping[Any, str | None] | None) -> dict[str, str]:
    """Map each class that is kept to its name."""
    if not isinstance(classes, Mapping | None):
        raise InputError(f"classes maps old names to new ones or to None, unlike {classes!r}.")
    changes = {str(old): new for old, new in (classes or {}).items()}
    if unknown := changes.keys() - found:
        raise InputError(
            f"No nucleus has the class {listing(sorted(unknown))}. There are: {listing(sorted(found), 30)}."
        )
    names = {old: str(new) for old in found if (new := changes.get(old, old)) is not None}
    if not names:
        raise InputError("classes drops every class.")
    require_few_classes(len(set(names.values())), "The nuclei's column of classes")
    return names


def _require_one_owner(claimed: list[np.ndarray]) -> None:
    """Refuse one set of nuclei that was laid over several sections in the same coordinates."""
    points = pd.DataFrame(np.concatenate([np.unique(part, axis=0) for part in claimed]))
    if points.duplicated().mean() > 0.05:
        raise InputError(
            "The same nuclei fall on several sections. Give them a `section` column, "
            "or pass nuclei={section: nuclei, ...}."
        )
