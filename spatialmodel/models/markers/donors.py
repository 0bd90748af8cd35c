"""Who is compared with whom, when donors are the replicates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.errors import InputError, listing
from ...core.limits import MAX_DOMAINS
from ...core.runtime import Runtime
from ...core.tissue import Tissue
from .design import design_matrix, independent_columns
from .groups import MAX_LEVELS, as_list, read_covariates, read_labels
from .table import Status

MIN_DONORS = 2
_REASONS = {
    Status.SMALL_GROUP: f"each condition needs {MIN_DONORS} donors, and each covariate one more",
    Status.CONFOUNDED: "the condition's effect cannot be told from those of the covariates",
}


class Samples(NamedTuple):
    """One sample for each group, condition and donor that occur together."""

    #: The categoricals `group`, `condition` and `donor`, and `n_locations`.
    table: pd.DataFrame
    covariates: pd.DataFrame
    #: For each row of the tissue: its sample, its group, and the number of locations that it stands for.
    member: np.ndarray
    labels: pd.Categorical
    weights: np.ndarray


class Comparison(NamedTuple):
    """One condition against another within one group. There is no `design` if it cannot be tested."""

    group: str
    condition: str
    reference: str
    #: The samples compared, and which of them have the condition.
    samples: np.ndarray
    inside: np.ndarray
    #: Samples × columns, the condition last.
    design: np.ndarray | None
    status: Status


def read_samples(
    tissue: Tissue,
    condition: str,
    donor: str,
    groupby: str | None,
    covariates: Sequence[str] = (),
    weights: str | None = None,
) -> Samples:
    """Read the columns of `obs`. Without `groupby`, all the tissue is one group, whose name is empty."""
    whole = pd.Categorical.from_codes(np.zeros(len(tissue), np.int8), pd.Index([""], dtype=object))
    labels = whole if groupby is None else read_labels(tissue, groupby, MAX_DOMAINS)
    conditions = read_labels(tissue, condition, MAX_LEVELS)
    if len(conditions.categories) < 2:
        raise InputError(f"obs[{condition!r}] has one condition only, so there is nothing to compare.")
    donors = read_labels(tissue, donor, len(tissue))
    sizes = _read_weights(tissue, weights)
    keys = pd.DataFrame({"group": labels, "condition": conditions, "donor": donors, "n_locations": sizes})
    grouped = keys.groupby(["group", "condition", "donor"], observed=True)
    member = grouped.ngroup().to_numpy()
    by_sample = read_covariates(tissue, covariates).groupby(member)
    for name, n_values in zip(as_list(covariates), by_sample.nunique().max(), strict=True):
        if n_values > 1:
            raise InputError(f"The covariate {name!r} varies within a donor and condition.")
    return Samples(grouped.sum().reset_index(), by_sample.first(), member, labels, sizes)


def compare(samples: Samples, group: str, condition: str, reference: str, usable: np.ndarray) -> Comparison:
    """Lay out the regression for those of a group's samples that are `usable`."""
    table = samples.table
    rows = np.flatnonzero(
        usable & (table["group"] == group) & table["condition"].isin([condition, reference])
    )
    inside = (table["condition"] == condition).to_numpy()[rows]
    # A donor seen in both conditions is its own control. The set with more replicates is used.
    paired = table["donor"].iloc[rows].duplicated(keep=False).to_numpy()
    use_pairs = _replicates(inside[paired]) >= _replicates(inside[~paired])
    rows = rows[paired == use_pairs]
    inside = inside[paired == use_pairs]
    untested = Comparison(group, condition, reference, rows, inside, None, Status.SMALL_GROUP)
    if _replicates(inside) < MIN_DONORS:
        return untested

    covariates = samples.covariates.iloc[rows]
    if use_pairs:
        covariates = pd.concat([table["donor"].iloc[rows].cat.remove_unused_categories(), covariates], axis=1)
    design = np.column_stack([design_matrix(covariates), inside])
    kept = independent_columns(design)
    if not kept[-1]:
        return untested._replace(status=Status.CONFOUNDED)
    if kept.sum() == len(rows):
        return untested
    return untested._replace(design=design[:, kept], status=Status.OK)


def explain(comparisons: Sequence[Comparison], samples: Samples, runtime: Runtime) -> None:
    """Tell the user what is left out, and refuse a job in which nothing can be tested."""
    if all(each.design is None for each in comparisons):
        raise InputError(f"No group can be tested: {_REASONS[comparisons[0].status]}.")
    for each in comparisons:
        if each.design is None:
            where = f" in {each.group!r}" if each.group else ""
            runtime.note(
                f"{each.condition} vs {each.reference} was not tested{where}: {_REASONS[each.status]}."
            )
    n_conditions = samples.table.groupby("donor", observed=True)["condition"].nunique()
    if n_conditions.min() > 1:
        runtime.note(
            "Every donor has several conditions, and is compared with itself. If these are different "
            "individuals, give each a name of its own."
        )
    elif n_conditions.max() > 1:
        runtime.note(
            f"Only some donors have several conditions: {listing(n_conditions.index[n_conditions > 1])}. "
            "Each test uses either the donors that have both of its conditions, or the others."
        )


def _replicates(inside: np.ndarray) -> int:
    """The number of samples in the rarer condition."""
    return int(np.bincount(inside, minlength=2).min())


def _read_weights(tissue: Tissue, column: str | None) -> np.ndarray:
    if column is None:
        return np.ones(len(tissue))
    weights = pd.to_numeric(tissue.obs(column), errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"The weights in obs[{column!r}] must be numbers of locations.")
    return weights
