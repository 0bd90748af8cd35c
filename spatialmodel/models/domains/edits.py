"""Carries a fit's estimates over to domains that were renamed or merged."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from ...data.genes import unique_names
from ...results.slots import as_categorical, categorical
from .defaults import Defaults
from .search.consensus import VOTES, reproducibility
from .tree import with_present_names
from .zones import CONFIDENT

#: What comes before a status that only some parts of a merged domain had.
PARTLY = "partly "


def as_labelled(estimates: xr.Dataset) -> xr.Dataset:
    """Make stored estimates follow their column of `obs`, which the user may have edited by hand.

    Each fitted domain takes the name that most of its locations have now.
    """
    if not {"value", "probability", "confidence"} <= set(estimates.variables):
        return estimates
    fitted = _fitted_labels(estimates)
    pairs = pd.DataFrame({"fitted": fitted, "now": as_categorical(estimates["value"])})[fitted >= 0]
    commonest = pairs.dropna().value_counts().loc[lambda sizes: sizes > 0].reset_index()
    now = commonest.drop_duplicates("fitted").set_index("fitted")["now"].astype(object)
    names = pd.Series(estimates["domain"].to_numpy(), dtype=object)
    # A domain with no location left keeps its name, but must not join one that has taken that name.
    gone = names.drop(now.index)
    gone[:] = unique_names([*now.unique(), *gone])[now.nunique() :]
    new_names = pd.concat([now, gone]).sort_index()
    if new_names.tolist() == names.tolist():
        return estimates
    return _regrouped_domains(estimates, new_names.to_numpy(), fitted)


def regrouped(estimates: xr.Dataset, new_names: Mapping[str, str]) -> xr.Dataset:
    """Give domains new names. Those that then share a name become one."""
    estimates = as_labelled(estimates)
    labels = renamed(as_categorical(estimates["value"]), new_names)
    edited = estimates.assign(value=categorical("location", labels.codes, labels.categories))
    if "domain" not in estimates.dims:
        return edited
    names = np.array([new_names.get(name, name) for name in estimates["domain"].to_numpy()], object)
    return with_present_names(_regrouped_domains(edited, names, _fitted_labels(estimates)))


def renamed(labels: pd.Categorical, new_names: Mapping[str, str]) -> pd.Categorical:
    """Rename some categories, and join those that then share a name. They keep their order."""
    codes, names = pd.factorize(np.array([new_names.get(name, name) for name in labels.categories], object))
    return pd.Categorical.from_codes(np.r_[codes, -1][labels.codes], pd.Index(names, dtype=object))


def _fitted_labels(estimates: xr.Dataset) -> np.ndarray:
    """Each location's position in `domain`, or -1: the one that its confidence was taken from, if any."""
    if not {"probability", "confidence"} <= set(estimates):
        return as_categorical(estimates["value"]).set_categories(estimates["domain"].to_numpy()).codes
    confidence = estimates["confidence"].to_numpy()
    mismatch = np.abs(estimates["probability"].to_numpy() - confidence[:, None])
    return np.where(np.isfinite(confidence), mismatch.argmin(axis=1), -1)


def _regrouped_domains(estimates: xr.Dataset, names: np.ndarray, fitted: np.ndarray) -> xr.Dataset:
    """`names` has each fitted domain's new name, and `fitted` each location's fitted domain."""
    group, distinct = pd.factorize(names)
    if len(distinct) == len(names):
        return estimates.assign_coords(domain=distinct)
    # What is known of a whole domain, but for its scores, is taken from its largest part.
    sizes = pd.Series(np.bincount(fitted[fitted >= 0], minlength=len(names)))
    merged = estimates.isel(domain=sizes.groupby(group).idxmax().to_numpy()).assign_coords(domain=distinct)
    merged = merged.assign(_merged_scores(estimates, group, sizes.to_numpy()))
    parts = estimates["domain"].to_series().groupby(names, sort=False).agg(list)
    merges = [{"parts": own, "name": name} for name, own in parts.items() if len(own) > 1]
    merged = merged.assign_attrs(merges=[*estimates.attrs.get("merges", ()), *merges])
    if "probability" not in estimates:
        return merged

    probability = estimates["probability"].to_numpy()
    probability = (probability @ np.eye(len(distinct), dtype=probability.dtype)[group]).clip(max=1)
    merged["probability"] = ("location", "domain"), probability
    if "confidence" not in estimates:
        return merged
    confidence = np.where(fitted >= 0, probability[np.arange(len(fitted)), group[fitted]], np.nan)
    merged["confidence"] = "location", confidence

    # A zone lies between a location's two likeliest domains, and dissolves when those become one.
    if "zone_probability" in merged:
        rivals = estimates["probability"].fillna(0).to_numpy().copy()
        rivals[np.arange(len(fitted)), fitted] = -1
        is_settled = group[rivals.argmax(axis=1)] == group[fitted]
        gain = np.where(is_settled, 1, confidence - estimates["confidence"].to_numpy())
        merged["zone_probability"] = (merged["zone_probability"] + gain).clip(max=1)
    if "zone" in merged:
        merged["zone"] = merged["zone"] & (merged.get("zone_probability", merged["confidence"]) < CONFIDENT)
        if "zone_id" in merged:
            merged["zone_id"] = merged["zone_id"].copy(data=np.where(merged["zone"], merged["zone_id"], -1))
    return merged


def _merged_scores(estimates: xr.Dataset, group: np.ndarray, sizes: np.ndarray) -> dict[str, xr.Variable]:
    """A union has its own reproducibility, and keeps its parts' other cautions.

    Without the fit's votes, it has their mean by size. That errs low: it still counts the locations that
    the other fits moved from one part to another.
    """
    parts = [np.flatnonzero(group == own) for own in range(group.max() + 1)]
    parts = [own[sizes[own] > 0] if sizes[own].any() else own[:1] for own in parts]
    scores = {}
    status = estimates["status"].to_numpy() if "status" in estimates else np.full(len(group), "ok", object)
    if set(VOTES) <= set(estimates):
        overlaps, voted = (estimates[name].to_numpy() for name in VOTES)
        voted = (np.arange(len(parts))[:, None] == group) @ voted
        scores["voted_parts"] = xr.Variable(estimates["voted_parts"].dims, voted)
        scores["reproducibility"] = xr.Variable("domain", reproducibility(overlaps, voted))
    elif "reproducibility" in estimates:
        overlap = estimates["reproducibility"].to_numpy()
        means = [np.average(overlap[own], weights=np.maximum(sizes[own], 1)) for own in parts]
        scores["reproducibility"] = xr.Variable("domain", means)
        least = estimates.attrs.get("least_reproducibility", Defaults.least_reproducibility)
        is_merged = np.bincount(group)[group] > 1
        status = np.where(is_merged & (status == "ok") & (overlap < least), "unstable", status)
    if "status" in estimates:
        kept = [_kept_status(status[own[np.argsort(-sizes[own], kind="stable")]]) for own in parts]
        scores["status"] = xr.Variable("domain", np.array(kept, object))
    return scores


def _kept_status(statuses: np.ndarray) -> str:
    """The first caution among some parts."""
    if len(set(statuses)) == 1:
        return str(statuses[0])
    return PARTLY + str(statuses[statuses != "ok"][0]).removeprefix(PARTLY)
