"""The third stage: each step is carried from the sample to a part, in the way that its model declares."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from anndata import AnnData

import spatialmodel as sm

from ...core import fitting
from ...core.errors import InputError, NoData
from ...core.registry import resolve
from ...data.labels import text_labels
from ...io.stores.opening import SPATIAL_KINDS, quiet_libraries
from ...io.stores.stacking import Extent
from ...results import slots
from ...results.kinds import kind_at
from ...results.notes import tell
from .. import outputs
from ..analysis import Analysis, Workers
from ..steps import Step, can_transfer, combines
from . import scratch, tables
from .parts import rows_of
from .work import Part, Work, with_elements, write_facts

#: A model that is fitted to each part by itself must correlate so well with its fit to the sample.
_LEAST_AGREEMENT = 0.5


def analyse(work: Work, part: Part, folder: Path, workers: Workers) -> None:
    """Keep the part's results by location, and what is combined later."""
    data = with_elements(work.table(part), part.prepared)
    analysis = work.analysis(data, work.learnt_settings(), workers)
    tissue = analysis.tissue
    earlier = set(tissue.names(*SPATIAL_KINDS))
    keys = {}
    errors = {}
    for step in work.steps_taken():
        sample = work.sample_fit(step)
        try:
            if sample is None or sample.settings.get("transferred"):
                analysis.call(step)
            else:
                analysis.keep(step, _carry(step, sample, analysis, work, part))
        except InputError as error:
            if step.learns_from_sample and not isinstance(error, NoData):
                raise
            errors[step.name] = str(error)
        if (fit := analysis.fits.pop(step.name, None)) is not None:
            keys[step.name] = fit.settings["key"]
            if sample is None or combines(sample):
                groups = fit.tree.map_over_datasets(lambda own: own.drop_dims("location", errors="ignore"))
                scratch.save(sm.Fit(groups, fit.settings), folder, f"fit-{step.name}")
        del fit

    (folder / "outputs").mkdir()
    scratch.save(outputs.write_by_location(tissue, folder / "outputs"), folder, "pieces")
    tables.save_elements(data, sorted(set(tissue.names(*SPATIAL_KINDS)) - earlier), folder / "elements.zarr")
    table = tissue.table
    with quiet_libraries():
        results = AnnData(None, table.obs, table.var, table.uns, obsm=dict(table.obsm), varm=dict(table.varm))
        scratch.save(rows_of(results, part.sampled), folder, "tiles")
    results.obsp = dict(table.obsp)
    scratch.save(results, folder, "results")
    keys = {name: key for name, key in keys.items() if key in slots.stored_keys(table)}
    n_labels = table.obs.select_dtypes("category").nunique().to_dict()
    sizes = tissue.named_sections.value_counts().tolist()
    write_facts(folder, keys=keys, errors=errors, n_labels=n_labels, sizes=sizes)
    scratch.save(Extent.of(table), folder, "extent")
    tallies = {key: kind_at(table, key).tally(tissue, key) for key in slots.stored_keys(table)}
    scratch.save({key: sums for key, sums in tallies.items() if sums is not None}, folder, "tallies")


def _carry(step: Step, sample: sm.Fit, analysis: Analysis, work: Work, part: Part) -> sm.Fit:
    model: sm.Model = resolve(sample.settings["model"], sm.Model)
    key = sample.settings["key"]
    tissue = analysis.tissue.reading(sample.settings["layer"], sample.settings["section_key"])
    runtime = {**analysis.workers._asdict(), "rng": analysis.settings.seed}
    if (own := model.for_part()) is not None:
        return fitting.fit_into(tissue, key, own, **runtime)
    if can_transfer(type(model)):
        fit = sm.tl.transfer(tissue, sample, **runtime)
    else:
        fit = analysis.result_of(step)
        if "value" in sample.estimates and "location" in sample.estimates["value"].dims:
            _match(tissue, key, _tiles(sample.estimates["value"], work, part))
        recorded = slots.settings_of(tissue.table, key) | {"fit_id": sample.settings["fit_id"]}
        slots.amend(tissue.table, key, settings=recorded)
    for column in step.marks(analysis.settings):
        marks = text_labels(tissue.obs(column))
        slots.rewrite(tissue, key, kind_at(tissue.table, key).with_marks(tissue, key, marks))
    return fit


def _tiles(values: xr.DataArray, work: Work, part: Part) -> xr.DataArray:
    """The sample's values at a part's tiles. Their locations are rows of that part."""
    first = sum(len(own.sampled) for own in work.parts[: work.parts.index(part)])
    rows = part.sampled
    return values.isel(location=slice(first, first + len(rows))).assign_coords(location=rows)


def _match(tissue: sm.Tissue, key: str, sampled: xr.DataArray) -> None:
    """A part's own fit numbers its labels at will. Each takes the name that its tiles have in the sample."""
    own = slots.stored(tissue.table, key).estimates["value"].isel(location=sampled["location"].to_numpy())
    if "categories" not in own.attrs:
        _compare(key, own.to_numpy(), sampled.transpose(*own.dims).to_numpy())
        return
    pairs = pd.crosstab(slots.as_categorical(own), slots.as_categorical(sampled))
    names = pairs.idxmax(axis=1)[pairs.any(axis=1)].astype(str).to_dict()
    order = sampled.attrs["categories"]
    slots.rewrite(tissue, key, kind_at(tissue.table, key).matched(tissue, key, names, order))


def _compare(key: str, own: np.ndarray, sampled: np.ndarray) -> None:
    """Numbers cannot be matched, but they can be checked."""
    one, other = (pd.DataFrame(values.reshape(len(values), -1), dtype=float) for values in (own, sampled))
    if one.shape == other.shape:
        varies = (one.std() > 0) & (other.std() > 0)
        if not (one.loc[:, varies].corrwith(other.loc[:, varies]) < _LEAST_AGREEMENT).any():
            return
    tell(
        f"The results {key!r} do not mean the same in all sections. Their model has no transfer, so it was "
        "fitted to each part of the cohort by itself.",
        "doubt",
    )
