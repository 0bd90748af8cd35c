"""The second stage: the parts' samples are joined, and the steps learn from them what all sections share."""

from pathlib import Path

import numpy as np
import pandas as pd

import spatialmodel as sm

from ...results.notes import collected, tell
from .. import outputs
from ..analysis import Workers, steps_of
from ..names import drop_unused_names
from ..steps import combines
from . import scratch, tables
from .work import Work, write_facts


def learn(work: Work, folder: Path, workers: Workers) -> None:
    samples = {part.title: scratch.load(part.prepared, "sample") for part in work.parts}
    added = sorted({key for part in work.parts for key in part.facts["added"]})
    table = tables.joined_samples(samples, added, of_one_table=work.sheet.is_one_table)
    del samples
    for column, values in work.sheet.facts.select_dtypes("category").items():
        table.obs[column] = pd.Categorical(table.obs[column], values.cat.categories)
    scratch.save(tables.first_rows(table), folder, "template")

    analysis = work.analysis(table, work.settings, workers)
    steps = [step for step in steps_of(work.settings) if not step.prepares]
    analysis.check(steps)
    with collected(quiet=True) as notes:
        taken = analysis.run(step for step in steps if step.learns_from_sample)
    taken += [step for step in steps if not step.learns_from_sample and analysis.can_take(step)]
    drop_unused_names(analysis.settings)
    if not all(fit.settings.get("transferred") for fit in analysis.fits.values()):
        tell(
            f"What the sections share was learnt from {table.n_obs:,} locations, in tiles of every section. "
            "Each section was then analysed whole."
        )
    # What is said of the sample's tests need not be true of the cohort's.
    tested = (fit for fit in analysis.fits.values() if combines(fit))
    outdated = {note for fit in tested for note in fit.settings["notes"]}
    for note in notes:
        if note not in outdated:
            tell(note)

    for name, fit in analysis.fits.items():
        scratch.save(sm.Fit(fit.tree, fit.settings), folder, f"fit-{name}")
    (folder / "outputs").mkdir()
    outputs.write_fits(analysis.transferable, folder / "outputs")
    scratch.save(table, folder, "sample")
    analysis.settings.tables["table"] = work.settings.tables["table"] | analysis.settings.tables["table"]
    (folder / "settings.toml").write_text(analysis.settings.toml(), encoding="utf-8")
    names = [step.name for step in steps if step.name in {own.name for own in taken}]
    write_facts(folder, steps=names, fitted=list(analysis.fits), ids_repeat=_ids_repeat(work))


def _ids_repeat(work: Work) -> bool:
    """Whether ids need their section's name, as when `sm.read` joins inputs."""
    if any(part.facts["ids_name_sections"] for part in work.parts):
        return True
    hashes = np.concatenate([np.load(part.prepared / "ids.npy") for part in work.parts])
    hashes.sort()
    return bool((hashes[1:] == hashes[:-1]).any())
