"""Who is compared with whom, when donors are the replicates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from ...core.errors import InputError, listing
from ...core.runtime import Runtime
from ..markers.design import design_matrix, independent_columns
from ..markers.table import Status
from .covariates import as_numbers
from .defaults import DEFAULTS
from .samples import Samples


class Question(NamedTuple):
    """Within one group: a condition against a reference or, with no reference, the slope along a quantity."""

    group: str
    condition: str
    reference: str | None

    @property
    def name(self) -> str:
        if self.reference is None:
            return f"per unit of {self.condition}"
        return f"{self.condition} vs {self.reference}"


class Comparison(NamedTuple):
    """The regression that answers a question. There is no `design` if it cannot be tested."""

    question: Question
    #: The samples compared, and each one's condition: a quantity, or else 1 and for the reference 0.
    samples: np.ndarray
    values: np.ndarray
    #: Replicates × samples. A replicate is one sample, or all that share a batch and a condition.
    pooling: np.ndarray
    #: Replicates × columns. The condition is last, and runs from 0 to 1.
    design: np.ndarray | None
    status: Status

    @property
    def span(self) -> float:
        """What divides the last coefficient, to give the effect of one unit of the condition."""
        return float(np.ptp(self.values))


def compare(samples: Samples, question: Question, usable: np.ndarray) -> Comparison:
    """Lay out the regression for those of a group's samples that are `usable`."""
    table = samples.table
    values = _condition_values(table["condition"], question)
    rows = np.flatnonzero(usable & samples.usable & (table["group"] == question.group) & ~np.isnan(values))
    # A donor seen in several conditions is its own control. The set with more replicates is used.
    paired = table["donor"].iloc[rows].duplicated(keep=False).to_numpy()
    use_pairs = _replicates(values[rows[paired]]) >= _replicates(values[rows[~paired]])
    rows = rows[paired == use_pairs]
    values = values[rows]
    comparison = Comparison(question, rows, values, np.eye(len(rows)), None, Status.SMALL_GROUP)
    if _replicates(values) < DEFAULTS.min_donors:
        return comparison

    covariates = samples.covariates.iloc[rows]
    if use_pairs:
        covariates = pd.concat([table["donor"].iloc[rows].cat.remove_unused_categories(), covariates], axis=1)
    adjustments = design_matrix(covariates)
    if samples.batches is None:
        return _with_design(comparison, adjustments)
    return _among_batches(comparison, adjustments, samples.batches[rows])


def explain(comparisons: Sequence[Comparison], samples: Samples, runtime: Runtime) -> None:
    """Tell the user how the design was read and what is left out. Refuse a job with nothing to test."""
    if all(each.design is None for each in comparisons):
        reason = _reason(max(each.status for each in comparisons), samples)
        raise InputError(" ".join([f"No group can be tested: {reason}.", *samples.notes]))
    for note in samples.notes:
        runtime.note(note)
    strays = samples.table[samples.is_stray].groupby("group", observed=True)["donor"].unique()
    if len(strays):
        whose = "; ".join(f"{listing(own, 4)}{_within(str(group))}" for group, own in strays.head(6).items())
        more = "; ..." if len(strays) > 6 else ""
        runtime.note(f"Donors with only a few stray locations in a group are left out there: {whose}{more}.")
    for each in comparisons:
        if each.design is None:
            reason = _reason(each.status, samples)
            runtime.note(f"{each.question.name} was not tested{_within(each.question.group)}: {reason}.")
        elif len(each.design) < len(each.samples):
            runtime.note(
                f"The conditions lie mostly in separate batches of {samples.batch_key!r}. So the batches are "
                "the replicates, and donors who share one count once."
            )
    _explain_pairs(samples.table, runtime)


def _among_batches(comparison: Comparison, adjustments: np.ndarray, batches: np.ndarray) -> Comparison:
    """Compare the conditions within batches or between them, whichever has more replicates.

    Where each donor is a batch, the second way is the plain test between donors.
    """
    values = comparison.values
    # A donor with sections in two batches ties them together.
    block = connected_components(batches @ batches.T > 0)[1]
    replicate, cells = pd.MultiIndex.from_arrays([block, values]).factorize()
    is_mixed = cells.get_level_values(0).duplicated(keep=False)
    n_within = _replicates(values[is_mixed[replicate]])
    n_between = _replicates(cells.get_level_values(1).to_numpy()[~is_mixed])
    within = _with_design(comparison, np.column_stack([adjustments, batches]))
    if within.design is not None and n_within >= n_between:
        return within
    if _replicates(cells.get_level_values(1).to_numpy()) < DEFAULTS.min_donors:
        return within
    pooling = (np.arange(len(cells))[:, None] == replicate).astype(float)
    return _with_design(comparison._replace(pooling=pooling), adjustments)


def _with_design(comparison: Comparison, adjustments: np.ndarray) -> Comparison:
    condition = (comparison.values - comparison.values.min()) / comparison.span
    pooling = comparison.pooling
    design = pooling @ np.column_stack([adjustments, condition]) / pooling.sum(axis=1, keepdims=True)
    kept = independent_columns(design)
    if not kept[-1]:
        return comparison._replace(status=Status.CONFOUNDED)
    if kept.sum() == len(design):
        return comparison
    return comparison._replace(design=design[:, kept], status=Status.OK)


def _condition_values(conditions: pd.Series, question: Question) -> np.ndarray:
    """NaN for a sample that takes no part."""
    if question.reference is None:
        return as_numbers(conditions.array)
    return np.select([conditions == question.condition, conditions == question.reference], [1, 0], np.nan)


def _replicates(values: np.ndarray) -> int:
    """The number of samples that are not in the commonest condition."""
    return len(values) - int(np.unique(values, return_counts=True)[1].max(initial=0))


def _reason(status: Status, samples: Samples) -> str:
    columns = [*samples.covariates, *filter(None, [samples.batch_key])]
    if status == Status.CONFOUNDED:
        return (
            f"the condition is confounded with {listing(columns)}, so its effect cannot be told from theirs"
        )
    needs = (
        "a slope needs 3 donors" if samples.quantity else f"each condition needs {DEFAULTS.min_donors} donors"
    )
    return needs + (f", and each number or further level in {listing(columns)} one more" if columns else "")


def _within(group: str) -> str:
    return f" in {group!r}" if group else ""


def _explain_pairs(table: pd.DataFrame, runtime: Runtime) -> None:
    n_conditions = table.groupby("donor", observed=True)["condition"].nunique()
    if n_conditions.min() > 1:
        runtime.note(
            "Every donor has several conditions, and is compared with itself. If these are different "
            "individuals, give each a name of its own."
        )
    elif n_conditions.max() > 1:
        runtime.note(
            f"Only some donors have several conditions: {listing(n_conditions.index[n_conditions > 1])}. "
            "Each test uses either the donors that have both of its conditions, or the others. If these are "
            "different individuals, give each a name of its own."
        )
