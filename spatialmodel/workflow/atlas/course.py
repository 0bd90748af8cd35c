"""The order of the work, and the folder from which a run that was cut off goes on."""

import shutil
import uuid
from collections import defaultdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click

import spatialmodel as sm

from ...core.errors import listing
from ...core.staging import duplicate
from ...io.stores.folder import unfinished
from ...results.notes import collected, tell
from ..outputs import write_report, write_settings
from ..settings import Settings
from ..sheet import Sheet
from ..steps import Step
from .stages import Atlas, Sampling, treatment
from .tasks import Task, Workers, fingerprint, finish

SAMPLING = Sampling()
#: Settings that bind single locations, which a fit to a sample cannot pass on to the others.
_JOINT = ("section_key", "known", "restrict_to")


def is_large(sheet: Sheet, settings: Settings) -> bool:
    """Whether the cohort has more locations than the sample would, and its steps can go by section."""
    if len(sheet) == 1 or not _outgrows_the_sample(sheet, settings):
        return False
    joint = [name for name in settings.steps if treatment(Step.named(name)) is None]
    joint += [
        name for table in ("table", *settings.steps) for name in settings.tables[table] if name in _JOINT
    ]
    if joint:
        tell(f"For {listing(joint)}, all sections are held in memory and fitted together.")
    return not joint


def _outgrows_the_sample(sheet: Sheet, settings: Settings) -> bool:
    table_key = settings.tables["table"].get("table_key")
    n_locations = 0
    for _, own in sheet.inputs.filter(["path", "locations"]).iterrows():
        with collected(quiet=True):
            data = sm.read(**{**settings.tables["input"], **own, "backed": True}, table_key=table_key)
        n_locations += len(sm.Tissue.of(data, table_key=table_key))
        if n_locations > SAMPLING.least:
            return True
    return False


def run_by_section(
    sheet: Sheet, settings: Settings, workers: Workers, notes: list[str], folder: Path, out: Path
) -> None:
    """Fill `folder`, which will become `out`."""
    atlas = _plan(sheet, settings, unfinished(out))
    token = atlas.shared.parent / f"run-{uuid.uuid4().hex}"
    token.touch()
    names = list(atlas.prepared)

    preparing = [
        Task(name, atlas.prepared[name], partial(atlas.prepare, name), sheet.only(name).files())
        for name in names
    ]
    learning = Task("sample", atlas.learnt, atlas.learn, list(atlas.prepared.values()))
    labelling = [
        Task(name, atlas.labelled(name), partial(atlas.label, name), [atlas.prepared[name], atlas.learnt])
        for name in names
    ]
    joining = Task("cohort", atlas.joined, atlas.join, [task.target for task in preparing + labelling])
    for label, tasks in {
        "Preparing the sections": preparing,
        "Learning from a sample of every section": [learning],
        "Analysing the sections": labelling,
        "Joining the sections": [joining],
    }.items():
        try:
            finish(tasks, label, workers, token)
        except BaseException:
            if not any(task.target.exists() for task in preparing):  # A second try has nothing to use.
                shutil.rmtree(token.parent, ignore_errors=True)
            raise
        _tell(tasks, notes)

    click.echo("Writing")
    for entry in [*(atlas.joined / "outputs").iterdir(), *(atlas.learnt / "outputs").iterdir()]:
        duplicate(entry, folder / entry.name)
    write_settings(settings, folder, out)
    if any(treatment(Step.named(name)) != "prepare" for name in settings.steps):
        # An adaptive cluster may have no worker left to ask.
        on_workers = workers.client is not None and set(workers.client.run(token.exists).values()) == {True}
        options: dict[str, Any] = {
            "sections": atlas.loaders(),
            "client": workers.client if on_workers else None,
        }
        write_report(atlas.summary(), settings, notes, folder, **options)


def _plan(sheet: Sheet, settings: Settings, work: Path) -> Atlas:
    """Name each folder after all that it depends on, and delete those that another command left."""
    tables = settings.tables
    early = [name for name in settings.steps if Step.named(name).prepares]
    common = version("spatialmodel"), settings.seed, len(sheet), early
    reading = [tables[name] for name in ("input", "table", "composition", "domains", *early)]
    prepared = {}
    for name in sheet.inputs.index:
        row = sheet.only(name)
        given = name, row.inputs.to_json(), row.facts.to_json(), str(row.facts.dtypes.map(repr).tolist())
        prepared[name] = work / f"section-{fingerprint(row.files(), common, reading, given)}"
    fits = tables["transfer"].get("fit")
    shared = work / f"cohort-{fingerprint([fits] if fits else [], list(prepared.values()), settings.toml())}"
    for stale in set(work.glob("*")) - {shared, *prepared.values()}:
        if ".partial-" in stale.name:  # The worker of a killed run may still be writing there.
            continue
        shutil.rmtree(stale, ignore_errors=True) if stale.is_dir() else stale.unlink()
    shared.mkdir(parents=True, exist_ok=True)
    return Atlas(sheet, settings, SAMPLING, prepared, shared)


def _tell(tasks: list[Task], said: list[str]) -> None:
    """Say each note once, with the sections that it is true of."""
    titles = defaultdict(list)
    for task in tasks:
        for note in dict.fromkeys(task.notes()):
            if note not in said:
                titles[note].append(task.title)
    for note, own in titles.items():
        tell(note if len(own) == len(tasks) else f"In {listing(own)}: {note}")
