"""Takes a run from its settings to its output folder."""

from pathlib import Path
from typing import Any

import click

import spatialmodel as sm

from ..core.errors import InputError
from ..core.staging import duplicate
from ..io.stores.folder import output_folder, written_earlier
from ..report.run_record import RunRecord
from ..results import slots
from ..results.notes import collected
from . import outputs
from .analysis import Analysis, require_replicates
from .atlas import Workers, is_large, run_by_section
from .checks import check
from .connection import connect
from .names import in_turn, read_names
from .settings import Settings
from .sheet import Sheet
from .steps import Step


def run(
    settings: Settings, out: Path, n_jobs: int | None, scheduler: str | None, names: Path | None = None
) -> None:
    """Read, analyse and write. `out` changes only if all of it succeeds."""
    out = out.expanduser()
    check(settings)
    renaming = {} if names is None else read_names(names)
    if not settings.steps and [Path(path).resolve() for path in settings.paths()] == [_store(out)]:
        _update(settings, renaming, out)
        return
    settings.tables["names"] = in_turn(settings.tables["names"], renaming)
    sheet = _sheet(settings)
    inputs = [*settings.paths(), *(sheet.files() if sheet else ())]
    with output_folder(out, inputs) as folder, connect(scheduler) as client, collected() as notes:
        click.echo("Reading")
        if sheet:
            outputs.require_no_loss(out, _keys(settings))
        if sheet and is_large(sheet, settings):
            run_by_section(sheet, settings, Workers(n_jobs, client), notes, folder, out)
        else:
            analysis = _read(settings, sheet, n_jobs, client)
            outputs.require_no_loss(out, [*_keys(settings), *slots.stored_keys(analysis.tissue.table)])
            _analyse(analysis, settings.tables["names"])
            outputs.write_outputs(analysis, [*_earlier_notes(settings), *notes], folder, out)


def _sheet(settings: Settings) -> Sheet | None:
    """Load the sample sheet, if there is one, and let the settings name its columns."""
    cohort = settings.tables["cohort"]
    if "samples" not in cohort:
        return None
    sheet = Sheet.load(cohort)
    cohort.update(sheet.roles)
    if {"condition", "donor"} <= set(sheet.roles):
        require_replicates(sheet.facts[cohort["condition"]], sheet.facts[cohort["donor"]])
    return sheet


def _read(settings: Settings, sheet: Sheet | None, n_jobs: int | None, client: Any) -> Analysis:
    arguments = {**settings.tables["input"], "table_key": settings.tables["table"].get("table_key")}
    data = sheet.read(**arguments) if sheet else sm.read(**arguments)
    supplied = sheet.supplied() if sheet else frozenset({"image", "nuclei"} & set(arguments))
    return Analysis(data, settings, n_jobs, client, supplied)


def _analyse(analysis: Analysis, renaming: dict[str, str]) -> None:
    steps = analysis.settings.steps
    if not steps and not slots.stored_keys(analysis.tissue.table):
        raise InputError("The input holds no spatialmodel results to report. Use `spatialmodel run`.")
    analysis.run(steps)
    if renaming and not steps:
        analysis.rename(renaming)


def _update(settings: Settings, renaming: dict[str, str], out: Path) -> None:
    """Write an output folder's tables and report anew from its own store. Its fits and settings stay."""
    with output_folder(out) as folder, collected() as notes:
        first = Settings.load(out / "settings.toml")
        first.tables["names"] = in_turn(first.tables["names"], renaming)
        settings.tables["table"] = first.tables["table"] | settings.tables["table"]
        settings.tables["upsample"] = first.tables["upsample"]
        analysis = _read(settings, None, None, None)
        _analyse(analysis, renaming)
        for name in written_earlier(out):
            if name.endswith(".zarr") and (out / name).exists():
                (folder / name).parent.mkdir(exist_ok=True)
                duplicate(out / name, folder / name)
        outputs.write_by_location(analysis.tissue, folder)
        outputs.write_summaries(analysis.tissue, folder)
        outputs.write_settings(first, folder, out)
        if "upsample" in analysis.fits:
            sm.write(analysis.data, folder / "result.zarr")
        elif renaming:
            table_key = next(
                key for key, table in analysis.data.tables.items() if table is analysis.tissue.table
            )
            sm.io.write_table(analysis.data, table_key, folder / "result.zarr")
        outputs.write_report(analysis.tissue, first, [*_earlier_notes(settings), *notes], folder)


def _earlier_notes(settings: Settings) -> list[str]:
    """A new report on a run's store keeps what that run noticed on reading its data."""
    paths = [] if settings.steps else map(Path, settings.paths())
    stores = (path for path in paths if path.name == "result.zarr")
    return [note for store in stores for note in RunRecord.of(store.with_name("report.html"), "").notes]


def _keys(settings: Settings) -> list[str]:
    keys = (Step.named(name).key(settings.arguments(name)) for name in settings.steps)
    return [key for key in keys if key]


def _store(out: Path) -> Path:
    return (out / "result.zarr").resolve()
