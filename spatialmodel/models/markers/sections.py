"""Combines marker tests that were made section by section, so that no step holds two sections."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import norm

from ...core.errors import InputError
from . import table
from .table import CRITICAL, Status, tested


def combine_sections(sections: Iterable[xr.Dataset]) -> xr.Dataset:
    """Pool the estimates of `NegativeBinomialGLM` over sections, by a fixed-effect meta-analysis.

    Effects are weighted by their precision, and p-values joined by Stouffer's method with the same weights.
    That is the joint model with section effects, but that each section has its own dispersion and spatial
    errors. A section may lack genes or groups. Only running sums are kept.

    Parameters
    ----------
    sections
        Each section's `Fit.estimates`, with or without its locations.

    Returns
    -------
    Estimates in the layout of one fit, with nothing by location.

    Examples
    --------
    >>> sections = [sm.datasets.tissue(200, 40, rng=seed) for seed in (0, 1)]
    >>> fits = [sm.tl.markers(section, "true_domain") for section in sections]
    >>> sm.models.markers.combine_sections(fit.estimates for fit in fits).sizes["gene"]
    40
    """
    total: xr.Dataset | None = None
    nulls = []
    for section in sections:
        if "within" in section.coords:
            raise InputError("Tests within cell types cannot be pooled here. Test the sections as one table.")
        sums = _sums(section)
        total = sums if total is None else _add(total, sums)
        nulls.append(section.attrs["null"])
    if total is None:
        raise InputError("There is no section whose marker tests could be combined.")
    # The longest null hypothesis is the one that allows for most.
    return _estimates(total, max(nulls, key=len))


def _sums(section: xr.Dataset) -> xr.Dataset:
    """What one section adds. Its contrasts are named by group and reference alike in every section."""
    status = section["status"].to_numpy()
    done = tested(status) & (status >= 0)

    def column(name: str) -> np.ndarray:
        return np.where(done, section[name].to_numpy(), 0)

    half_width = np.log(2) * (column("upper") - column("lower")) / 2
    precision = np.divide(1, half_width**2, out=np.zeros(half_width.shape), where=done)
    statistic = column("statistic")
    deviate = np.sign(statistic) * np.minimum(norm.isf(column("pvalue") / 2), np.abs(statistic))
    by_test = {
        "precision": precision,
        "effect": precision * np.log(2) * column("log2_fold_change"),
        "variance": (precision * np.log(2) * column("se")) ** 2,
        "deviate": np.sqrt(precision) * deviate,
        "statistic": np.sqrt(precision) * statistic,
        "dispersion": precision * column("dispersion"),
    }
    for side in "inside", "outside":
        share = section[f"share_{side}"].to_numpy()
        by_test[f"n_{side}"] = np.isfinite(share) * section[f"n_{side}"].to_numpy()
        by_test[f"seen_{side}"] = np.nan_to_num(share) * by_test[f"n_{side}"]
    # A bit for each status, so that the statuses of all sections can be joined.
    by_test["statuses"] = np.where(status >= 0, 1 << np.maximum(status, 0), 0)
    n_locations = section["morans_i"].notnull() * int((section["n_inside"] + section["n_outside"]).max())
    names = zip(section["group"].to_numpy(), section["reference"].to_numpy(), strict=True)
    contrasts = pd.Index(list(names), dtype=object, tupleize_cols=False)
    variables = {name: (("gene", "contrast"), values) for name, values in by_test.items()}
    sums = xr.Dataset(variables, {"gene": section.indexes["gene"], "contrast": contrasts})
    return sums.assign(n_locations=n_locations, morans_i=n_locations * section["morans_i"].fillna(0))


def _add(total: xr.Dataset, sums: xr.Dataset) -> xr.Dataset:
    axes = {dim: total.indexes[dim].union(sums.indexes[dim], sort=False) for dim in ("gene", "contrast")}
    total = total.reindex(axes, fill_value=0)
    sums = sums.reindex(axes, fill_value=0)
    return (total + sums).assign(statuses=total["statuses"] | sums["statuses"])


def _estimates(total: xr.Dataset, null: str) -> xr.Dataset:
    sums = {str(name): values.to_numpy() for name, values in total.data_vars.items()}
    precision = np.maximum(sums["precision"], 1e-100)
    effect = sums["effect"] / precision
    half_width = 1 / np.sqrt(precision)
    # Stouffer's deviate keeps each section's heavy tails, and may not claim more than the interval does.
    deviate = np.clip(
        np.sign(effect) * sums["deviate"] * half_width, 0, CRITICAL * np.abs(effect) / half_width
    )
    seen = {
        side: sums[f"seen_{side}"] / np.where(sums[f"n_{side}"] > 0, sums[f"n_{side}"], np.nan)
        for side in ("inside", "outside")
    }
    estimates = table.estimates(
        total.indexes["gene"],
        list(total.indexes["contrast"]),
        pd.Categorical([]),
        null,
        status=_joint_status(sums["statuses"]),
        effect=effect,
        se=np.sqrt(sums["variance"]) / precision,
        half_width=np.where(deviate > CRITICAL, half_width, np.maximum(half_width, np.abs(effect))),
        statistic=sums["statistic"] * half_width,
        pvalue=2 * norm.sf(deviate),
        dispersion=sums["dispersion"] / precision,
        share_inside=seen["inside"],
        share_outside=seen["outside"],
    )
    return estimates.drop_vars("labels").assign(
        morans_i=("gene", sums["morans_i"] / np.where(sums["n_locations"] > 0, sums["n_locations"], np.nan)),
        n_inside=("contrast", sums["n_inside"].max(axis=0)),
        n_outside=("contrast", sums["n_outside"].max(axis=0)),
    )


def _joint_status(statuses: np.ndarray) -> np.ndarray:
    """The first status that any section has. A gene on one side here and on the other there is "ok"."""
    status = np.full(statuses.shape, Status.NOT_MEASURED)
    for each in reversed(Status):
        status[statuses & (1 << each) > 0] = each
    both_sides = 1 << Status.ONLY_INSIDE | 1 << Status.ONLY_OUTSIDE
    status[statuses & both_sides == both_sides] = Status.OK
    return status
