"""Gathers one section's nuclei from a DataFrame or from an element of a SpatialData."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, listing
from ..data.tissue import Tissue
from ..io.nuclei import CLASS_COLUMNS, as_classes


def nuclei_of(tissue: Tissue, source: Any, section: str, class_key: str | None) -> pd.DataFrame | None:
    """Return `x` and `y` in the section's coordinates, and `nucleus_class`. None if it has no source."""
    if isinstance(source, Mapping):
        by_name = {str(name): value for name, value in source.items()}
        if unknown := by_name.keys() - set(tissue.sections.categories):
            choices = listing(tissue.sections.categories)
            raise InputError(f"No section is called {listing(sorted(unknown))}. There are: {choices}.")
        return nuclei_of(tissue, by_name[section], section, class_key) if section in by_name else None
    if isinstance(source, str):
        frame = _from_element(tissue, source, section, class_key)
    elif isinstance(source, pd.DataFrame):
        frame = source
    else:
        raise InputError(
            f"nuclei is an element's name or a DataFrame, not a {type(source).__name__}. "
            "sm.read_nuclei reads a file."
        )
    return None if frame is None else _checked(_within(frame, tissue, section), class_key)


def is_undivided(tissue: Tissue, source: Any) -> bool:
    """Whether all sections would get the same nuclei, with nothing to say which is whose."""
    if isinstance(source, str):
        source = tissue.data.get(source)
        return source is not None and _section_column(getattr(source, "columns", ()), tissue) is None
    return isinstance(source, pd.DataFrame) and _section_column(source, tissue) is None


def _section_column(columns: Any, tissue: Tissue) -> str | None:
    return next((key for key in (tissue.section_key, "section", "library_id") if key in columns), None)


def _from_element(tissue: Tissue, name: str, section: str, class_key: str | None) -> pd.DataFrame | None:
    having = [other for other in tissue.sections.categories if tissue.element(name, other) != name]
    if having and section not in having and name not in tissue.data:
        # Other sections have such an element, so the name is not misspelt.
        return None
    frame = tissue.points(name, section)
    if frame is None or (class_key or "nucleus_class") in frame:
        return frame
    element = name if f"{name}_{section}" not in tissue.data else f"{name}_{section}"
    for table in tissue.data.tables.values():
        keys = table.uns.get("spatialdata_attrs", {})
        if element not in np.atleast_1d(keys.get("region", [])):
            continue
        # Rows are in any order, and other regions reuse the same ids.
        rows = table.obs[table.obs[keys["region_key"]] == element].set_index(keys["instance_key"])
        if (column := _class_column(rows.drop(columns=keys["region_key"]), class_key)) is not None:
            if len(orphans := rows.index.difference(frame.index)) or not rows.index.is_unique:
                ids = listing(orphans if len(orphans) else rows.index[rows.index.duplicated()])
                raise InputError(f"The table of {element!r} repeats ids, or has ids that it lacks: {ids}.")
            return frame.assign(**{class_key or "nucleus_class": rows[column].reindex(frame.index)})
    return frame


def _class_column(frame: pd.DataFrame, class_key: str | None) -> str | None:
    """The column that is named, or has a usual name, or is the only one that holds labels."""
    if class_key is not None:
        return class_key if class_key in frame else None
    folded = {str(key).casefold().replace(" ", "_"): key for key in frame}
    if usual := [folded[key] for key in CLASS_COLUMNS if key in folded]:
        return usual[0]
    labels = [key for key, values in frame.items() if values.dtype.kind == "O"]
    labels = [key for key in labels if 1 < frame[key].nunique() < len(frame)]
    # Classes may be numbered, as a network's are. Areas and ids run higher.
    codes = frame.select_dtypes("integer")
    labels = labels or [
        key for key in codes if codes[key].between(0, 20).all() and 1 < codes[key].nunique() < len(frame)
    ]
    if len(labels) > 1:
        raise InputError(f"Name the nuclei's column of classes with class_key: {listing(labels)}.")
    return labels[0] if labels else None


def _within(frame: pd.DataFrame, tissue: Tissue, section: str) -> pd.DataFrame:
    """Keep one section's rows of a frame that says which is whose."""
    names = tissue.sections.categories
    if (key := _section_column(frame, tissue)) is None:
        return frame
    labels = frame[key].astype(str)
    if len(names) == 1 and section not in set(labels):
        if labels.nunique() > 1:
            raise InputError(
                f"The nuclei come from {listing(labels.unique())}. Keep the table's section only."
            )
        return frame.drop(columns=key)
    return frame[(labels == section).to_numpy()].drop(columns=key)


def _checked(frame: pd.DataFrame, class_key: str | None) -> pd.DataFrame:
    frame = frame.rename(columns={axis.upper(): axis for axis in "xy" if axis not in frame})
    if missing := [key for key in ("x", "y", class_key) if key is not None and key not in frame]:
        raise InputError(f"The nuclei have no column {listing(missing)}. They have {listing(frame.columns)}.")
    points = frame[["x", "y"]].apply(pd.to_numeric, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if (wrong := ~np.isfinite(points).all(axis=1)).any():
        raise InputError(f"These nuclei have no number for x or y: {listing(frame.index[wrong])}.")
    column = _class_column(frame.drop(columns=["x", "y"]), class_key)
    classes = as_classes([None] * len(frame) if column is None else frame[column])
    return pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "nucleus_class": classes}, frame.index)
