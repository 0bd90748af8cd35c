"""Columns of labels in `obs`."""

import numpy as np
import pandas as pd

from ..core.errors import InputError
from .tissue import Tissue

MAX_LEVELS = 500
#: The label of a location outside every drawn region.
UNANNOTATED = "unannotated"
#: What drawn regions, scikit-learn's convention and `astype(str)` leave where nothing was marked.
NO_MARK = ("", UNANNOTATED, "-1", "nan", "<NA>")


def as_list(names: object) -> list:
    """One name, or several."""
    return list(names) if pd.api.types.is_list_like(names) else [names]  # type: ignore[call-overload]


def labelled(tissue: Tissue, column: str) -> np.ndarray:
    """Mark the locations that have a label. A blank one is missing."""
    values = tissue.labels(column)
    return np.r_[values.categories.astype(str).str.strip() != "", False][values.codes]


def read_labels(tissue: Tissue, column: str, most: int) -> pd.Categorical:
    """A column of labels, with text categories that all occur."""
    labels = tissue.labels(column).remove_unused_categories()
    if len(labels.categories) > most:
        raise InputError(
            f"obs[{column!r}] has {len(labels.categories):,} different values, and the limit is {most}. "
            "Is it a column of labels?"
        )
    return _as_text(labels)


def text_labels(values: pd.Series) -> pd.Categorical:
    """Any column as labels with text categories. A blank one is missing."""
    labels = _as_text(pd.Categorical(values).remove_unused_categories())
    return labels.remove_categories(labels.categories[labels.categories.astype(str).str.strip() == ""])


def label_text(label: object) -> str:
    """A label as text. Missing values turn a column of whole numbers into floats, which this undoes."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def text_categories(labels: pd.Categorical) -> pd.Index:
    """The categories as `read_labels` spells them, whether or not they occur."""
    return _as_text(labels).categories


def _as_text(labels: pd.Categorical) -> pd.Categorical:
    text = [label_text(name) for name in labels.categories]
    merged, names = pd.factorize(np.array(text, object))
    return pd.Categorical.from_codes(np.r_[merged, -1][labels.codes], pd.Index(names, dtype=object))
