"""Makes the marks in an output folder its domains, and writes the folder anew from its own store."""

from copy import deepcopy
from pathlib import Path

from ..io.marks import MARKS_FILE, MARKS_KEY
from ..io.reading import read
from ..io.stores.folder import output_folder
from ..report.marking.learning import marks_column, reading_of
from ..report.run_record import RunRecord
from ..report.sections import Known
from ..results import slots
from ..results.kinds import keys_of_kind
from ..results.notes import collected, tell
from . import outputs
from .analysis import Analysis
from .api import as_saved
from .marks import LEARNING, READING, UNUSED_MARKS, use_marks
from .settings import COMPARISONS, Settings
from .steps import Step


def finish_marking(out: Path, table_key: str | None = None) -> None:
    """Whatever built on the domains is computed again. The folder's settings then repeat all of it."""
    with output_folder(out) as folder, collected() as notes:
        saved = Settings.load(out / "settings.toml")
        settings = deepcopy(saved)
        settings.tables["table"].pop("table_key", None)
        settings.tables["table"] |= {} if table_key is None else {"table_key": table_key}
        analysis = Analysis(read(out / "result.zarr", table_key=table_key), settings)
        tissue = analysis.tissue
        keys = keys_of_kind(tissue.table, "domains")
        key = "domain" if "domain" in keys or not keys else min(keys)
        reading = as_saved(LEARNING, reading_of(tissue, key if keys else None))
        is_transferred = bool(keys) and slots.settings_of(tissue.table, key).get("transferred", False)
        for own in (saved, settings):
            own.tables |= {"marks": {"path": str(out / MARKS_FILE)}, "names": {}, "named_fit": {}}
            kept = {name: value for name, value in own.tables[LEARNING].items() if name not in READING}
            own.tables[LEARNING] = kept | reading | {"marks": MARKS_KEY, "key_added": key}
            if is_transferred and "domains" not in own.steps and LEARNING not in own.steps:
                own.steps = [LEARNING if step == "transfer" else step for step in own.steps]
            use_marks(own)

        if marks_column(tissue, key) == MARKS_KEY:  # The folder's marks have grown from these.
            tissue.table.obs = tissue.table.obs.drop(columns=MARKS_KEY, errors="ignore")
        analysis.run([Step.named("marks")])
        analysis.replace(Step.named(LEARNING))
        # A test that the earlier domains did not allow may be possible now.
        tests = [Step.named(name) for name in settings.steps if name in COMPARISONS]
        stored = slots.stored_keys(tissue.table)
        analysis.run(step for step in tests if step.key(settings.arguments(step.name)) not in stored)
        tell("Writing", "progress")
        outputs.keep_stores(out, folder)
        outputs.update_store(tissue, folder / "result.zarr")
        outputs.write_fits(analysis.transferable, folder)
        pieces = outputs.write_by_location(tissue, folder)
        outputs.write_summaries(tissue, folder)
        outputs.write_settings(saved, folder, out)
        outdated = UNUSED_MARKS, *(f"The step {step.name!r}" for step in tests)
        earlier = [
            note for note in RunRecord.of(out / "report.html", "").notes if not note.startswith(outdated)
        ]
        outputs.write_report(Known(tissue, pieces), saved, [*earlier, *notes], folder)
