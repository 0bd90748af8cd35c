"""The user's own columns of `obs`: those that label the tissue, and those that describe its sections."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from ..data.labels import as_list
from ..data.tissue import Tissue
from ..results import slots
from .results import Results

#: A column with more labels than this, or with fewer locations to a label, holds ids or notes.
MOST_LABELS = 100
LEAST_LOCATIONS_PER_LABEL = 5
MOST_COLUMNS = 30
_USUAL_NAMES = {"donor": r"(?i)(donor|patient|subject)([ ._]?id)?|case[ ._]?id", "condition": "(?i)condition"}


def sample_columns(results: Results) -> dict[str, str]:
    """The columns of the "donor" and the "condition": those that a fit was given, or else those so called."""
    return {role: names[0] for role in _USUAL_NAMES if (names := columns_of(results, role))}


def columns_of(results: Results, role: str) -> list[str]:
    """Every column that a fit was given as its setting `role`, and then those with a usual name for it."""
    table = results.tissue.table
    recorded = (slots.settings_of(table, key) for key in {**results.stored, **results.stale})
    given = [settings["model"].get(role, settings.get(role)) for settings in recorded]
    called = [name for name in table.obs if re.fullmatch(_USUAL_NAMES.get(role, "(?!)"), str(name))]
    return list(dict.fromkeys(own for own in (*given, *called) if isinstance(own, str) and own in table.obs))


def tested_columns(results: Results) -> list[str]:
    """The columns whose labels the results are listed by, but for those of other results."""
    taken = _taken(results.tissue)
    columns = dict.fromkeys(column for key in results.stored for column in _grouped_by(results, key))
    return [column for column in columns if column not in taken]


def without_ids(results: Results) -> Results:
    """The results for an anonymous report: none whose groups are whole sections, donors or batches.

    Under whatever name, such a column may hold ids. The conditions are meant to be shown.
    """
    ids = [name for role in ("donor", "batch_key", "section_key") for name in columns_of(results, role)]
    pieces = _pieces(results.tissue, ids)
    columns = set(tested_columns(results)) - set(columns_of(results, "condition"))
    withheld = {column for column in columns if not _divides(results.tissue, column, pieces)}
    kept = {key: own for key, own in results.stored.items() if withheld.isdisjoint(_grouped_by(results, key))}
    return replace(results, stored=kept, anonymous=True)


def own_columns(results: Results) -> list[str]:
    """The categorical columns that divide one donor's tissue in a section.

    One that does not, such as a patient's name or a diagnosis, has no map and stays out of the report.
    """
    tissue = results.tissue
    taken = _taken(tissue)
    pieces = _pieces(tissue, columns_of(results, "donor")[:1])
    columns = []
    for name, values in tissue.table.obs.items():
        if name in taken or pd.api.types.infer_dtype(values) not in ("categorical", "string", "boolean"):
            continue
        labels = pd.Categorical(values)
        if len(labels.categories) > min(MOST_LABELS, values.count() / LEAST_LOCATIONS_PER_LABEL):
            continue
        if _divides(tissue, name, pieces):
            columns.append(name)
    return columns[:MOST_COLUMNS]


def _taken(tissue: Tissue) -> set[str]:
    return {name for slot, name in slots.owners(tissue.table) if slot == "obs"}


def _grouped_by(results: Results, key: str) -> list[str]:
    model = results.stored[key].settings["model"]
    named = model.get("groupby"), model.get("of"), *as_list(model.get("within"))[:1]
    return [name for name in named if isinstance(name, str) and name in results.tissue.table.obs]


def _pieces(tissue: Tissue, columns: Iterable[str]) -> list[np.ndarray]:
    """The codes of the sections, and of some columns that cut them further."""
    labels = [tissue.named_sections, *(pd.Categorical(tissue.table.obs[name]) for name in columns)]
    return [own.codes[tissue.in_tissue] for own in labels]


def _divides(tissue: Tissue, column: str, pieces: list[np.ndarray]) -> bool:
    codes = pd.Categorical(tissue.table.obs[column]).codes[tissue.in_tissue]
    return bool(pd.Series(codes).groupby(pieces).nunique().max() > 1)
