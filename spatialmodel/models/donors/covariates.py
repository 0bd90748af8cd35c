"""What is known of each sample besides its condition: covariates and batches."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...core.errors import InputError, listing
from ...data.labels import labelled, read_labels
from ...data.tissue import Tissue
from ...spatial.patches import summing
from .defaults import DEFAULTS

_GROUPING = re.compile(
    r"(?<![a-z])(batch|run|slide|lane|plate|chip|flow.?cell|site|cent(er|re)|litter|cage|id)(?![a-z])"
)
_AGE = re.compile(r"(?<![a-z])age(?![a-z])")
#: How sheets spell a missing value, in lower case.
UNKNOWN = ["", "na", "n/a", "nan", "unknown", "?"]


def words(column: str) -> str:
    """A column's name in lower case, with `PatientAge` as two words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column)).lower()


def is_age(column: str) -> bool:
    return bool(_AGE.search(words(column)))


def batch_shares(tissue: Tissue, column: str, member: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Samples × batches: the share of each sample's locations. A donor's sections may be in several."""
    if (missing := ~labelled(tissue, column)).any():
        raise InputError(f"The batch in obs[{column!r}] is missing at {listing(tissue.locations[missing])}.")
    batches = read_labels(tissue, column, len(tissue))
    sizes = ((summing(member) * weights) @ summing(batches.codes).T).toarray()
    return sizes / sizes.sum(axis=1, keepdims=True).clip(1e-9)


def sample_covariates(
    tissue: Tissue, columns: Sequence[str], member: np.ndarray, donors: pd.Series
) -> pd.DataFrame:
    """Samples × columns: quantities as numbers, and labels as categoricals. `donors` is by sample."""
    covariates = pd.DataFrame(index=donors.index)
    for column in columns:
        labels = read_labels(tissue, column, len(tissue))
        by_sample = pd.Series(labels.codes).where(labelled(tissue, column)).groupby(member)
        if (by_sample.nunique() > 1).any():
            raise InputError(f"The covariate {column!r} varies within a donor and condition.")
        values = pd.Categorical.from_codes(by_sample.first().fillna(-1).astype(int), labels.categories)
        is_numeric = pd.api.types.is_any_real_numeric_dtype(tissue.obs(column))
        numbers = as_numbers(values) if is_numeric else _spelt_quantity(column, values, donors)
        is_quantity = numbers is not None and not _are_labels(column, numbers, donors)
        covariates[column] = numbers if is_quantity else values
    return covariates


def _spelt_quantity(column: str, values: pd.Categorical, donors: pd.Series) -> np.ndarray | None:
    """The numbers that a column of labels spells, if they are too many for a factor."""
    is_unknown = values.categories.str.strip().str.lower().isin(UNKNOWN)
    known = _without_unit(values.remove_categories(values.categories[is_unknown]))
    require_no_stray_text(column, known, donors)
    numbers = as_numbers(known)
    n_donors = donors[known.notna()].nunique()
    most = DEFAULTS.samples.counted_labels_share * n_donors
    if is_age(column):
        most = min(n_donors / 2, DEFAULTS.samples.most_numbered_labels)
    are_numbers = np.array_equal(np.isnan(numbers), known.isna())
    return numbers if are_numbers and len(known.categories) > most else None


def _without_unit(labels: pd.Categorical) -> pd.Categorical:
    """Drop what follows the number, if it is the same in every label, as in "45 years"."""
    parts = labels.categories.str.extract(r"^([\d.]+)(\D+)$")
    has_unit = parts[1].notna().all() and parts[1].nunique() == 1
    return labels.rename_categories(parts[0].tolist()) if has_unit else labels


def require_no_stray_text(column: str, values: pd.Categorical, donors: pd.Series) -> None:
    """Refuse a quantity that one odd cell has turned into labels, such as an age of ">89"."""
    numbers = as_numbers(values)
    is_text = np.isnan(numbers) & values.notna()
    words = values[is_text].unique()
    if 0 < 2 * len(words) < len(values.categories) and not _are_labels(column, numbers, donors):
        raise InputError(
            f"obs[{column!r}] holds numbers, except for {listing(words)} of the donor "
            f"{listing(donors[is_text].unique())}. Give a number there, or leave it empty."
        )


def as_numbers(labels: pd.Categorical) -> np.ndarray:
    """The finite number that each label spells, or NaN."""
    numbers = pd.to_numeric(labels.categories, errors="coerce").to_numpy(np.float64)
    return np.r_[np.where(np.isfinite(numbers), numbers, np.nan), np.nan][labels.codes]


def _are_labels(column: str, numbers: np.ndarray, donors: pd.Series) -> bool:
    """Whether numbers sort the donors into groups, as those of batches do, and do not measure them.

    A factor also holds any slope, so a doubtful case costs degrees of freedom and gives no false call.
    """
    by_donor = pd.DataFrame({"donor": donors, "number": numbers}).dropna().drop_duplicates()["number"]
    distinct = np.unique(by_donor)
    if not len(distinct) or (distinct % 1).any() or is_age(column):
        return False
    is_named_so = bool(_GROUPING.search(words(column)))
    are_few = len(distinct) <= min(len(by_donor) / 2, DEFAULTS.samples.most_numbered_labels)
    most_counted = DEFAULTS.samples.counted_labels_share * len(by_donor)
    are_counted = distinct[0] in (0, 1) and np.ptp(distinct) < len(distinct) <= most_counted
    return bool(is_named_so or are_few or are_counted)
