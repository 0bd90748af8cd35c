"""The table of tests that both marker models store."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from ...data.genes import unique_names
from ...results.slots import categorical

_DIMS = ("gene", "contrast")
#: What a 95% interval leaves out on each side, and its normal deviate.
TAIL = 0.025
CRITICAL = float(stats.norm.isf(TAIL))


class Status(IntEnum):
    """What became of a test. The first three have a p-value."""

    OK = 0
    ONLY_INSIDE = 1
    ONLY_OUTSIDE = 2
    NO_COUNTS = 3
    TOO_SPARSE = 4
    CONSTANT = 5
    SMALL_GROUP = 6
    CONFOUNDED = 7
    NOT_CONVERGED = 8
    NOT_A_GENE = 9
    NOT_MEASURED = 10
    DEPTH_UNKNOWN = 11
    PATCHY_AXIS = 12
    FROM_NEIGHBOURS = 13


STATUS_NAMES = [status.name.lower().replace("_", " ") for status in Status]


def tested(status: np.ndarray) -> np.ndarray:
    return status <= Status.ONLY_OUTSIDE


def with_excluded(status: np.ndarray, excluded: np.ndarray) -> np.ndarray:
    """`excluded` has a status for each gene, which unless it is OK replaces those of all its tests."""
    return np.where(excluded == Status.OK, status.T, excluded).T


def estimates(
    genes: pd.Index,
    contrasts: Sequence[tuple[str, str]],
    labels: pd.Categorical,
    null: str,
    *,
    status: np.ndarray,
    effect: np.ndarray,
    se: np.ndarray,
    half_width: np.ndarray,
    statistic: np.ndarray,
    pvalue: np.ndarray,
    dispersion: np.ndarray,
    share_inside: np.ndarray,
    share_outside: np.ndarray,
) -> xr.Dataset:
    """Lay out the tests. Arrays are genes × contrasts, and effects natural logarithms.

    `contrasts` names each one's group and reference, and `half_width` is half of a 95% interval. P-values
    are adjusted within a contrast.
    """
    done = tested(status)
    padj = np.full(status.shape, np.nan)
    for k in np.flatnonzero(done.any(axis=0)):
        padj[done[:, k], k] = stats.false_discovery_control(pvalue[done[:, k], k])
    results = {
        "log2_fold_change": effect / np.log(2),
        "se": se / np.log(2),
        "lower": (effect - half_width) / np.log(2),
        "upper": (effect + half_width) / np.log(2),
        "statistic": statistic,
        "pvalue": pvalue,
        "padj": padj,
        "dispersion": dispersion,
    }
    variables = {name: xr.Variable(_DIMS, np.where(done, values, np.nan)) for name, values in results.items()}
    variables["share_inside"] = xr.Variable(_DIMS, share_inside)
    variables["share_outside"] = xr.Variable(_DIMS, share_outside)
    variables["status"] = categorical(_DIMS, status, STATUS_NAMES)
    variables["labels"] = categorical("location", labels.codes, labels.categories)

    groups, references = (np.array(names, object) for names in zip(*contrasts, strict=True))
    names = groups if len(set(groups)) == len(groups) else groups + " vs " + references
    coords = {
        "gene": genes.to_numpy(dtype=object),
        "contrast": unique_names(names).to_numpy(dtype=object),
        "group": ("contrast", groups),
        "reference": ("contrast", references),
    }
    return xr.Dataset(variables, coords, {"null": null})
