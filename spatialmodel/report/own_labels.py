"""The user's own columns of `obs`: those that label the tissue, and those that describe its sections."""

import re

import pandas as pd

from ..results import slots
from .results import Results

#: A column with more labels than this, or with fewer locations to a label, holds ids or notes.
MOST_LABELS = 100
LEAST_LOCATIONS_PER_LABEL = 5
MOST_COLUMNS = 30
_USUAL_NAMES = {"donor": r"(?i)(donor|patient|subject)([ ._]?id)?|case[ ._]?id", "condition": "(?i)condition"}


def sample_columns(results: Results) -> dict[str, str]:
    """The columns of the "donor" and the "condition": those that a fit was given, or else those so called."""
    obs = results.tissue.table.obs
    found = {}
    for role, usual in _USUAL_NAMES.items():
        given = [result.settings["model"].get(role) for result in results.stored.values()]
        called = [name for name in obs if re.fullmatch(usual, str(name))]
        if names := [name for name in (*given, *called) if isinstance(name, str) and name in obs]:
            found[role] = names[0]
    return found


def own_columns(results: Results) -> list[str]:
    """The categorical columns that divide one donor's tissue in a section.

    One that does not, such as a patient's name or a diagnosis, has no map and stays out of the report.
    """
    tissue = results.tissue
    taken = {name for slot, name in slots.owners(tissue.table) if slot == "obs"}
    pieces = [tissue.named_sections.codes[tissue.in_tissue]]
    if donor := sample_columns(results).get("donor"):
        pieces.append(pd.Categorical(tissue.table.obs[donor]).codes[tissue.in_tissue])
    columns = []
    for name, values in tissue.table.obs.items():
        if name in taken or pd.api.types.infer_dtype(values) not in ("categorical", "string", "boolean"):
            continue
        labels = pd.Categorical(values)
        if len(labels.categories) > min(MOST_LABELS, values.count() / LEAST_LOCATIONS_PER_LABEL):
            continue
        if pd.Series(labels.codes[tissue.in_tissue]).groupby(pieces).nunique().max() > 1:
            columns.append(name)
    return columns[:MOST_COLUMNS]
