"""A run with marks learns its domains from them."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ..data.tissue import Tissue
from ..io.marks import (
    MARKS_FILE,
    MARKS_KEY,
    by_section,
    read_sources,
    require_two_classes,
    spelling_of,
    unnamed_section,
)
from ..report.marking.learning import READING, marks_column
from ..results import slots
from ..results.notes import collected, tell
from .settings import Settings

LEARNING = "learn_domains"
UNUSED_MARKS = (
    f"The folder's {MARKS_FILE} was kept, but not used. To learn the domains from it, give it as --marks."
)


def learn_from_marks(settings: Settings, in_sheet: Mapping[str, str], out: Path) -> None:
    """If there are marks, check them and put the steps that use them in the place of `domains`."""
    tables = settings.tables
    if in_sheet and settings.steps and tables["marks"].setdefault("path", dict(in_sheet)) != in_sheet:
        tell("The sheet's column of marks was not read, since other marks were given.")
    given = [Path(path) for path in settings.paths(["marks"])]
    saved = out / MARKS_FILE
    if settings.steps and saved.is_file() and not any(own.exists() and own.samefile(saved) for own in given):
        tell(UNUSED_MARKS)
    if not given or not {"domains", LEARNING} & set(settings.steps):
        return
    with collected(quiet=True):
        sources = read_sources(tables["marks"]["path"])
    require_two_classes([name for source in sources for name in source.marked_classes])
    if "n_domains" in tables["domains"]:
        tell("The domains are the classes of the marks, so their given number was not used.")
    use_marks(settings)


def use_marks(settings: Settings) -> None:
    """Learn where domains were to be fitted, from the tissue as that fit would read it."""
    tables = settings.tables
    tables["domains"].pop("n_domains", None)
    shared = {name: value for name, value in tables["domains"].items() if name in (*READING, "key_added")}
    tables[LEARNING] = {"marks": tables["marks"].get("key_added", MARKS_KEY), **shared, **tables[LEARNING]}
    steps = [LEARNING if step == "domains" else step for step in settings.steps]
    settings.steps = list(dict.fromkeys(["marks", *([] if LEARNING in steps else [LEARNING]), *steps]))


def keep_earlier_domains(tissue: Tissue, settings: Settings) -> None:
    """Copy the domains that learning will replace, unless they were learnt too."""
    key = settings.tables[LEARNING].get("key_added", "domain")
    table = tissue.table
    if LEARNING not in settings.steps or key not in slots.stored_keys(table) or marks_column(tissue, key):
        return
    copy = f"{key}_before_marking"
    estimates, recorded = slots.stored(table, key)
    slots.write(tissue, copy, slots.with_own_ids(estimates, tissue), recorded)
    if (inputs := slots.stored_inputs(table, key)) is not None:
        slots.write_inputs(table, copy, inputs)
    if f"{key}_colors" in table.uns:
        table.uns[f"{copy}_colors"] = table.uns[f"{key}_colors"]
    tell(f"The domains were learnt from marks. The earlier ones are kept as {copy!r}.")


def keep_own_marks(settings: Settings, own: Collection[str], cohort: Collection[str]) -> None:
    """Leave a part of a cohort the files of its `own` sections. It could not tell them without the others."""
    if "marks" not in settings.steps or set(own) == set(cohort):
        return
    files: dict[str, list[Any]] = {}
    table = settings.tables["marks"]
    sources = read_sources(table["path"])
    classes = [*table.get("classes", ()), *(name for source in sources for name in source.marked_classes)]
    for source in by_section(sources, cohort):
        if source.section is None:
            raise unnamed_section(source.path, cohort)
        if source.section in own:
            files.setdefault(source.section, []).append(source.path)
    table |= {"path": files, "classes": list(dict.fromkeys(spelling_of(classes).values()))}
