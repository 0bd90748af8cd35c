"""Tests between donors, from a few sums of each section."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

import spatialmodel as sm

from ...data.labels import as_list
from ...data.library_sizes import uncut
from ...io.names import element_names
from ...models.donors.individuals import trait_columns
from ...results import slots
from ...results.inheritance import fitted_batch_key
from ...results.notes import tell
from ..analysis import Analysis
from ..settings import Settings
from ..steps import Step

#: The column that says how many locations a row of sums stands for.
_WEIGHTS = "n_locations"
#: A test keeps a copy of the labels that it used: the estimate, and the setting that names their column.
_LABELS = {"labels": "groupby", "within_labels": "within"}


def summed(tissue: sm.Tissue, steps: Sequence[Step], settings: Settings) -> AnnData:
    """A row for each kind of location that the tests tell apart, with its summed counts and mean levels."""
    table = tissue.table
    given = [_arguments(step, settings) for step in steps]
    columns = [own.get(name) for own in given for name in ("condition", "donor", "groupby", "within")]
    columns += [column for own in given for column in [*as_list(own["covariates"]), _batch_key(own, table)]]
    names = ["library_id", "in_tissue", *element_names(dict.fromkeys(filter(None, columns)))]
    obs = table.obs.filter(items=list(dict.fromkeys(names)))
    # Empty locations are kept apart, since a test of genes does not count them.
    is_empty = tissue.counts.margins.location_totals == 0 if table.n_vars else np.zeros(len(obs), bool)
    keys = [*(values for _, values in obs.items()), is_empty]
    groups = obs.groupby(keys, observed=True, dropna=False, sort=False).ngroup().to_numpy()
    first = np.unique(groups, return_index=True)[1]
    traits = [
        name for name in trait_columns(table.obs) if table.obs[name].groupby(groups).nunique().max() <= 1
    ]
    rows = table.obs.iloc[first].filter(items=list(dict.fromkeys([*obs, *traits])))
    rows = rows.assign(**{_WEIGHTS: np.bincount(groups)}).set_axis(first.astype(str))
    totals = sp.csr_matrix(tissue.counts.totals_by(groups, len(first))) if table.n_vars else None
    sums = AnnData(totals, rows, table.var[[]])
    if table.n_vars and (wide := uncut(tissue)) is not tissue:
        sums.raw = AnnData(sp.csr_matrix(wide.counts.totals_by(groups, len(first))), var=wide.table.var[[]])
    for key in {own.get("levels") for own in given} & set(table.obsm):
        means = pd.DataFrame(table.obsm[key]).rename(columns=str).groupby(groups).mean()
        sums.obsm[key] = means.set_axis(rows.index)
    return sums


def joined(parts: Iterable[AnnData], sample: AnnData) -> AnnData:
    """All sections' sums, with the sample's record of the genes and its order of the conditions."""
    parts = list(parts)
    if any(part.raw is None for part in parts):
        for part in parts:
            part.raw = None
    sums = anndata.concat(parts, index_unique="-")
    sums.var = sample.var.copy()
    sums.varm = sample.varm
    for column in sums.obs.columns.intersection(sample.obs.select_dtypes("category").columns):
        known = dict.fromkeys([*sample.obs[column].cat.categories, *sums.obs[column].dropna()])
        sums.obs[column] = pd.Categorical(sums.obs[column].astype(object), list(known))
    return sums


def compare(step: Step, on_sums: Analysis, on_sample: Analysis) -> None:
    """Run one test, and store it with the sample."""
    given = _arguments(step, on_sample.settings)
    on_sums.settings.tables["table"].pop("layer", None)  # The sums are in X.
    table = on_sums.tissue.table
    needed = [given[name] for name in ("groupby", "levels") if name in given]
    if "weights" not in given or not all(name in table.obs or name in table.obsm for name in needed):
        tell(f"The step {step.name!r} needs single locations, so it used each section's sample.")
        on_sample.take(step)
        return
    batches = {"batch_key": _batch_key(given, on_sample.tissue.table)} if "batch_key" in given else {}
    on_sums.take(step, weights=_WEIGHTS, **batches)
    if (fit := on_sums.fits.get(step.name)) is not None:
        sample = on_sample.tissue
        model = fit.settings["model"] | {"weights": None}
        estimates = fit.estimates.drop_dims("location", errors="ignore")
        for name in set(_LABELS) & set(fit.estimates):
            labels = pd.Categorical(sample.obs(model[_LABELS[name]]))
            estimates[name] = slots.categorical("location", labels.codes, labels.categories)
            estimates["location"] = sample.locations
        settings = fit.settings | {"model": model, "layer": sample.layer}
        slots.write(sample, fit.settings["key"], estimates, settings)


def label_copies(table: AnnData) -> dict[str, str]:
    """The columns of `obs` in which stored tests keep their labels, and the column that each repeats."""
    copies: dict[str, str] = {}
    for key in slots.stored_keys(table):
        estimates, settings = slots.stored(table, key)
        if "condition" in settings["model"]:
            copies |= {
                f"{key}_{name}": settings["model"][_LABELS[name]] for name in set(_LABELS) & set(estimates)
            }
    return copies


def _batch_key(given: Mapping[str, Any], table: AnnData) -> str | Literal[False]:
    """The batches that a test would take from the fits in `table`. The sums hold no fit."""
    if given.get("batch_key") is not None:
        return given["batch_key"]
    return fitted_batch_key(table, *(given.get(name) for name in ("groupby", "levels", "within"))) or False


def _arguments(step: Step, settings: Settings) -> Mapping[str, Any]:
    defaults = {name: parameter.default for name, parameter in step.parameters.items()}
    return {**defaults, **settings.tables["cohort"], **settings.arguments(step.name)}
