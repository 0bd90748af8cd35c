"""The fourth stage: the parts' results are combined into the cohort's."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import pandas as pd
import xarray as xr
from anndata import AnnData

import spatialmodel as sm

from ...core.errors import InputError
from ...core.registry import resolve
from ...data.tissue import PART_KEY
from ...io.stores.opening import quiet_libraries
from ...results import slots
from ...results.kinds import kind_at
from ...results.notes import as_record, collected, tell
from .. import outputs
from ..analysis import Analysis, Workers
from ..steps import Step, combines
from . import scratch, tables
from .storing import lay_out_store
from .work import Part, Work, some_of, with_elements, write_facts


def join(work: Work, folder: Path, workers: Workers) -> None:
    """The summary is the sample with the whole cohort's results, and the template has a few of its rows."""
    summary = scratch.load(work.learnt, "sample")
    analysis = work.analysis(summary, work.settings, workers)
    tiles = [scratch.load(part.analysed, "tiles") for part in work.parts]
    # A part deletes the results that a step has outdated, also where the sample was spared the step.
    for outdated in set(slots.stored_keys(summary)).difference(*map(slots.stored_keys, tiles)):
        slots.remove(summary, outdated)
    combined = (_combine(step, work, analysis, tiles) for step in work.steps_taken())
    keys = list(dict.fromkeys(filter(None, combined)))
    write_facts(folder, keys=keys)
    tallies = [scratch.load(part.analysed, "tallies") for part in work.parts]
    for key in {key: None for own in tallies for key in own}:
        sums = pd.concat([own[key] for own in tallies if key in own])
        slots.rewrite(analysis.tissue, key, kind_at(summary, key).with_tally(analysis.tissue, key, sums))
    scratch.save(summary, folder, "summary")
    template = tables.first_rows(summary)
    del template.uns[PART_KEY]
    scratch.save(template, folder, "template")

    (folder / "outputs").mkdir()
    outputs.write_summaries(analysis.tissue, folder / "outputs")
    numbered = [slots.slot_name(key, name) for key in keys for name in kind_at(template, key).numbered]
    lay_out_store(work, template, [column for column in numbered if column in template.obs], folder)


def _combine(step: Step, work: Work, analysis: Analysis, tiles: list[AnnData]) -> str | None:
    """Give the summary a step's result for the whole cohort, and return its key."""
    _tell_failures(step, work, analysis)
    has_it = [step.name in part.outcome["keys"] for part in work.parts]
    if not any(has_it):
        return None
    done = [part for part, has in zip(work.parts, has_it, strict=True) if has]
    key = str(done[0].outcome["keys"][step.name])
    first = tiles[has_it.index(True)]
    for table, has in zip(tiles, has_it, strict=True):
        if not has:
            tables.write_blank(table, key, first)
    with quiet_libraries():
        stacked = anndata.concat([table[:, :0] for table in tiles], index_unique="-")
    stacked.uns[key] = first.uns[key]
    own, settings = slots.stored(stacked, key)

    summary = analysis.tissue
    if (sample := work.sample_fit(step)) is not None:
        shared, settings = slots.stored(summary.table, key)
    if sample is None or combines(sample):
        model: sm.Model = resolve(settings["model"], sm.Model)
        parts = (scratch.load(part.analysed, f"fit-{step.name}") for part in done)
        fit_parts = partial(_fits_to_parts, work, done, settings, analysis.workers)
        with sm.Runtime.create(n_jobs=analysis.workers.n_jobs).running(), collected(quiet=True) as notes:
            shared = model.combine_and_revisit(parts, sample, fit_parts)
        settings |= as_record(notes)
        for note in notes:
            tell(note)
    else:
        shared = slots.with_own_ids(shared, summary)
    is_learnt = sample is not None and not sample.settings.get("transferred")
    settings |= {"in_parts": {"n_parts": len(done), "n_sampled": len(summary) if is_learnt else None}}
    by_location = {name: item for name, item in own.items() if "location" in item.dims}
    estimates = xr.Dataset(by_location).assign_coords(location=summary.locations.to_numpy(object))
    shared = shared.drop_dims("location", errors="ignore")
    slots.write(summary, key, shared.merge(estimates, join="left", compat="override"), settings)
    if (inputs := slots.stored_inputs(stacked, key)) is not None:
        counts = [read.n_used for table in tiles if (read := slots.stored_inputs(table, key))]
        n_used = None if inputs.n_used is None else sum(filter(None, counts))
        frame = inputs.frame.set_axis(summary.table.obs_names)
        slots.write_inputs(summary.table, key, slots.Inputs(frame, inputs.places, n_used))
    return key


def _fits_to_parts(
    work: Work, parts: list[Part], settings: Mapping[str, Any], workers: Workers, model: sm.Model
) -> Iterator[sm.Fit]:
    """Fit another model to each part with its results, in the way that these `settings` record."""
    for part in parts:
        table, results = work.table(part), scratch.load(part.analysed, "results")
        for slot in "obs", "var", "obsm", "varm", "obsp", "uns":
            setattr(table, slot, getattr(results, slot))
        data = with_elements(table, part.prepared, part.analysed)
        reading = {name: settings[name] for name in ("layer", "section_key")}
        with collected(quiet=True):
            fit = sm.fit(data, model, settings["inference"], **reading, n_jobs=workers.n_jobs)
        yield fit


def _tell_failures(step: Step, work: Work, analysis: Analysis) -> None:
    errors = {part.title: error for part in work.parts if (error := part.outcome["errors"].get(step.name))}
    if len(errors) == len(work.parts):
        analysis.leave_out(step, InputError(next(iter(errors.values()))))
        return
    for error in dict.fromkeys(errors.values()):
        titles = some_of([title for title in errors if errors[title] == error])
        tell(f"The step {step.name!r} leaves out {titles}. {error}")
