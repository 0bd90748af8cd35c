"""Takes a run from its settings to its output folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..io.stores.folder import output_folder
from ..report.findings import Verdict
from ..report.run_record import RunRecord
from ..report.sections import Known
from ..results import slots
from ..results.notes import collected, tell
from . import outputs
from .analysis import Analysis, Workers, require_replicates, result_keys, steps_of
from .checks import check
from .cohort import Survey, run_in_parts
from .connection import connect
from .marks import learn_from_marks
from .names import drop_unused_names, identify_named_fit, in_turn, read_names
from .settings import Settings
from .sheet import Sheet
from .steps import Step


def carry_out(
    settings: Settings, out: Path, n_jobs: int | None, cluster: Any, names: Path | Mapping[str, str] | None
) -> Verdict | None:
    """Read, analyse and write. `out` changes only if all of it succeeds.

    `cluster` is a dask client, the address of a scheduler, or None.
    """
    settings.new_names = read_names(names) if isinstance(names, Path) else dict(names or {})
    check(settings)
    identify_named_fit(settings)
    if not settings.steps and [Path(path).resolve() for path in settings.paths(["input"])] == [_store(out)]:
        return _update(settings, out)
    sheet = _sheet(settings)
    with (
        output_folder(out, [*settings.paths(), *sheet.files()]) as folder,
        connect(cluster) as client,
        collected() as notes,
    ):
        tell("Reading", "progress")
        learn_from_marks(settings, sheet.marks, out)
        workers = Workers(n_jobs, client)
        survey = Survey.of(sheet, settings)
        outputs.require_no_loss(out, [*result_keys(settings), *survey.stored_keys])
        if survey.data is None:
            return run_in_parts(survey, settings, workers, notes, folder, out)
        analysis = Analysis(survey.data, settings, workers, sheet.supplied())
        _analyse(analysis)
        return outputs.write_outputs(analysis, [*_earlier_notes(settings), *notes], folder, out)


def _sheet(settings: Settings) -> Sheet:
    """Load the sample sheet, and let the settings name its columns. Without one, the INPUTs are its rows."""
    cohort = settings.tables["cohort"]
    if "samples" not in cohort:
        return Sheet.of_inputs(settings.tables["input"])
    sheet = Sheet.load(cohort)
    cohort.update(sheet.roles)
    if {"condition", "donor"} <= set(sheet.roles):
        require_replicates(sheet.facts[cohort["condition"]], sheet.facts[cohort["donor"]])
    return sheet


def _analyse(analysis: Analysis) -> None:
    settings = analysis.settings
    if not settings.steps and not slots.stored_keys(analysis.tissue.table):
        raise InputError("The input holds no spatialmodel results to report. Use `spatialmodel run`.")
    analysis.run(steps_of(settings))
    if not settings.steps and settings.tables["gene_sets"]:
        analysis.call(Step.named("gene_sets"))
    if not settings.steps and (settings.new_names or settings.tables["names"]):
        analysis.rename()
    drop_unused_names(settings)


def _update(settings: Settings, out: Path) -> Verdict:
    """Write an output folder's tables and report anew from its own store. Its fits and settings stay."""
    with output_folder(out) as folder, collected() as notes:
        first = Settings.load(out / "settings.toml")
        identify_named_fit(first)
        settings.tables["table"] = first.tables["table"] | settings.tables["table"]
        analysis = Analysis(Sheet.of_inputs(settings.tables["input"]).read(settings), settings)
        _analyse(analysis)
        outputs.keep_stores(out, folder)
        if settings.tables["names"]:
            first.tables["names"] = in_turn(first.tables["names"], settings.tables["names"])
            first.tables["named_fit"] = first.tables["named_fit"] or settings.tables["named_fit"]
        first.tables["report"] |= settings.tables["report"]
        if sets := settings.tables["gene_sets"]:
            first.tables["gene_sets"] = sets
        if settings.tables["names"] or sets:
            outputs.update_store(analysis.tissue, folder / "result.zarr")
        known = Known(analysis.tissue, outputs.write_by_location(analysis.tissue, folder))
        outputs.write_summaries(analysis.tissue, folder)
        outputs.write_settings(first, folder, out)
        return outputs.write_report(known, first, [*_earlier_notes(settings), *notes], folder)


def _earlier_notes(settings: Settings) -> list[str]:
    """A new report on a run's store keeps what that run noticed on reading its data."""
    paths = [] if settings.steps else map(Path, settings.paths())
    stores = (path for path in paths if path.name == "result.zarr")
    return [note for store in stores for note in RunRecord.of(store.with_name("report.html"), "").notes]


def _store(out: Path) -> Path:
    return (out / "result.zarr").resolve()
