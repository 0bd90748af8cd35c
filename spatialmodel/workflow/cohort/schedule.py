"""The order of the work, and the folder from which a run that was cut off goes on."""

import shutil
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ...core.staging import duplicate
from ...io.stores.folder import unfinished
from ...report.findings import Verdict
from ...report.sections import Known
from ...results import slots
from ...results.notes import Note, tell
from .. import outputs
from ..analysis import Workers, steps_of
from ..settings import Settings
from ..sheet import Sheet
from . import parts, scratch
from .carrying import analyse
from .joining import join
from .learning import learn
from .preparing import prepare
from .storing import close_store, finished, join_tables, store_part
from .survey import Survey, sizes_in
from .tasks import Task, fingerprint, finish
from .work import Work, facts_in, some_of, title_of, write_facts

#: Finishes some tasks under a label.
Stage = Callable[[Sequence[Task], str], None]
Sizes = dict[str, dict[str, int]]


def run_in_parts(
    survey: Survey, settings: Settings, workers: Workers, notes: list[str], folder: Path, out: Path
) -> Verdict | None:
    """Fill `folder`, which will become `out`."""
    root = unfinished(out)
    root.mkdir(parents=True, exist_ok=True)
    token = root / f"run-{uuid.uuid4().hex}"
    token.touch()

    def stage(tasks: Sequence[Task], label: str) -> None:
        finish(tasks, label, workers, token)
        _tell(tasks, notes)

    try:
        work = _go_through(survey, settings, token, stage)
    except BaseException:
        if not any(root.glob("inputs-*/notes.json")):  # A second try has nothing to use.
            shutil.rmtree(root, ignore_errors=True)
        raise

    tell("Writing", "progress")
    for own in (work.learnt, work.joined, work.tables, work.closed):
        duplicate(own / "outputs", folder)
    settings = work.learnt_settings()
    outputs.write_settings(settings, folder, out)
    summary = scratch.load(work.joined, "summary")
    if not slots.stored_keys(summary):
        return None
    # An adaptive cluster may have no worker left to ask.
    on_workers = workers.client is not None and set(workers.client.run(token.exists).values()) == {True}
    loaders = {part.title: partial(finished, work, part) for part in work.parts}
    client = workers.client if on_workers else None
    known = Known(summary, sizes=[size for part in work.parts for size in part.outcome["sizes"]])
    return outputs.write_report(known, settings, notes, folder, sections=loaders, client=client)


def _go_through(survey: Survey, settings: Settings, token: Path, stage: Stage) -> Work:
    sheet = survey.sheet
    root = token.parent
    surveying = [
        Task(name, root / f"sizes-{_digest(row, settings)}", partial(_measure, row, settings), row.files())
        for name in sheet.names
        if name not in survey.sizes and (row := sheet.only(name))
    ]
    if surveying:
        stage(surveying, "Looking at the inputs")
    sizes = survey.sizes | {task.title: facts_in(task.target)["sizes"] for task in surveying}
    work = _plan(sheet, settings, sizes, root)
    _clear(root, {token, work.shared, *work.prepared, *(task.target for task in surveying)})
    work.shared.mkdir(exist_ok=True)

    preparing = []
    for target, names in work.prepared.items():
        n_parts = len(work.sampling.groups({own: n for name in names for own, n in sizes[name].items()}))
        files = [*sheet.only(*names).files(), *_files_of_steps(settings, prepares=True)]
        preparing.append(Task(title_of(names), target, partial(prepare, work, names, n_parts), files))
    stage(preparing, "Preparing the sections")
    prepared = list(work.prepared)
    learning = Task("sample", work.learnt, partial(learn, work), prepared)
    stage([learning], "Learning from a sample of every section")
    analysing = [
        Task(part.title, part.analysed, partial(analyse, work, part), [part.prepared, work.learnt])
        for part in work.parts
    ]
    stage(analysing, "Analysing the sections")
    analysed = [task.target for task in analysing]
    stage([Task("cohort", work.joined, partial(join, work), [*prepared, *analysed])], "Joining the sections")
    storing = [
        Task(part.title, part.written, partial(store_part, work, index), [part.prepared, part.analysed])
        for index, part in enumerate(work.parts)
    ]
    stage(
        [Task("tables", work.tables, partial(join_tables, work), analysed), *storing], "Storing the sections"
    )
    written = [work.joined, *(task.target for task in storing)]
    stage([Task("cohort", work.closed, partial(close_store, work), written)], "Closing the store")
    return work


def _measure(rows: Sheet, settings: Settings, folder: Path, workers: Workers) -> None:
    write_facts(folder, sizes=sizes_in(rows, settings))


def _plan(sheet: Sheet, settings: Settings, sizes: Sizes, root: Path) -> Work:
    """Name each folder after all that it depends on."""
    sampling = parts.SAMPLING
    sections = [section for own in sizes.values() for section in own]
    groups = sampling.groups({name: sum(own.values()) for name, own in sizes.items()})
    if len(set(sections)) < len(sections):  # A section_key has made one section of several inputs' rows.
        groups = [sheet.names]
    steps = steps_of(settings)
    early = {step.name: settings.tables[step.name] for step in steps if step.prepares}
    marks = [step.labels_to_sample(settings) for step in steps]
    options = (
        settings.tables["composition"],
        settings.tables["domains"],
        settings.seed,
        sampling,
        len(sections),
    )
    preparation = fingerprint(_files_of_steps(settings, prepares=True), early, marks, options)
    prepared = {root / f"inputs-{_digest(sheet.only(*own), settings, preparation)}": own for own in groups}
    everything = list(prepared), settings.toml(), settings.new_names
    shared = root / f"cohort-{fingerprint(_files_of_steps(settings, prepares=False), everything)}"
    return Work(sheet, settings, sampling, list(dict.fromkeys(sections)), prepared, shared)


def _files_of_steps(settings: Settings, *, prepares: bool) -> list[str]:
    return settings.paths([step.name for step in steps_of(settings) if step.prepares == prepares])


def _digest(rows: Sheet, settings: Settings, *others: str) -> str:
    """Of some inputs, and how they are read."""
    facts = rows.inputs.to_json(), rows.facts.to_json(), rows.facts.dtypes.map(repr).tolist()
    reading = rows.shared_arguments(settings), settings.tables["table"]
    return fingerprint(rows.files(), scratch.versions(), facts, reading, others)


def _clear(root: Path, needed: set[Path]) -> None:
    """Delete what another command left."""
    for stale in set(root.glob("*")) - needed:
        if ".partial-" not in stale.name:  # The worker of a killed run may still be writing there.
            shutil.rmtree(stale, ignore_errors=True) if stale.is_dir() else stale.unlink()


def _tell(tasks: Sequence[Task], said: list[str]) -> None:
    """Say each note once, with the sections that it is true of."""
    titles = defaultdict(list)
    for task in tasks:
        for note in task.notes():
            if note not in said:
                titles[note].append(task.title)
    for note, own in titles.items():
        tell(note if len(own) == len(tasks) else f"In {some_of(own)}: {note}", Note(note).severity)
