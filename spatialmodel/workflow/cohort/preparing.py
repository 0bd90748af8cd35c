"""The first stage: inputs are read, their images analysed, and their parts stored and sampled."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import spatialmodel as sm

from ...data.tissue import PART_KEY
from ...io.stores.opening import SPATIAL_KINDS, quiet_libraries
from ...io.stores.stacking import link_elements
from ...io.stores.writing import write
from ...results import slots
from ...results.kinds import kind_at
from ...results.notes import tell
from ...results.staleness import stale_note, why_stale
from ..analysis import Analysis, Workers, steps_of
from ..marks import keep_own_marks
from ..settings import Settings
from . import scratch, tables
from .parts import cut, rows_of, section_sizes
from .work import Work, write_facts


def prepare(work: Work, names: list[str], n_parts: int, folder: Path, workers: Workers) -> None:
    rows = work.sheet.only(*names)
    settings = deepcopy(work.settings)
    data = rows.read(settings, backed=n_parts > 1 or None)
    if not work.sheet.is_one_table:
        settings.tables["table"].pop("table_key", None)
        section_key = settings.tables["table"].get("section_key") or "library_id"
        data["table"].uns[PART_KEY] = str(sm.Tissue.of(data, section_key=section_key).named_sections[0])
    analysis = Analysis(data, settings, workers, rows.supplied())
    tissue = analysis.tissue
    table = tissue.table
    settings.leave_out(set(work.sections) - set(tissue.named_sections.categories))
    keep_own_marks(settings, tissue.named_sections.categories, work.sections)
    steps = steps_of(settings)
    earlier = set(table.obsm)
    analysis.run(step for step in steps if step.prepares)
    facts = {
        "added": sorted(set(table.obsm) - earlier),
        "table": next(name for name, own in data.tables.items() if own is table),
        "ids_name_sections": not work.sheet.is_one_table and _ids_name_sections(table),
    }
    table.obsm["spatial"] = table.obsm.get("spatial", tissue.coordinates)
    groups = work.sampling.groups(section_sizes(tissue))
    _drop_what_parts_cannot_keep(tissue, groups, settings)

    marks = [column for step in steps for column in step.labels_to_sample(settings)]
    stored: dict[str, Path] = {}
    for number, sections in enumerate(groups):
        place = folder / f"part-{number:05}"
        with quiet_libraries():
            part = sm.Tissue.of(cut(tissue, sections), section_key=tissue.section_key)
            sampled = work.sampling.rows(part, len(work.sections), marks, settings.seed)
            scratch.save(rows_of(part.table, sampled), place, "sample")
            scratch.save(part.table, place, "table")
            _store_elements(part, place / "elements.zarr", stored)
        np.save(place / "sampled.npy", sampled)
        np.save(
            place / "ids.npy", pd.util.hash_array(part.table.obs_names.to_numpy(object), categorize=False)
        )
        write_facts(place, sections=sections, **facts)
        del part
    scratch.save(data.attrs, folder, "attrs")
    rest = [name for _, name, element in data.gen_elements() if element is not table and name not in stored]
    tables.save_elements(data, rest, folder / "rest.zarr")


def _store_elements(part: sm.Tissue, path: Path, stored: dict[str, Path]) -> None:
    """An element that several parts lie on, such as the scan of a tissue microarray, is written once."""
    from spatialdata import SpatialData

    names = part.names(*SPATIAL_KINDS)
    new = [name for name in names if name not in stored]
    if names:
        write(SpatialData.init_from_elements({name: part.data[name] for name in new}), path)
    link_elements({name: stored[name] for name in names if name in stored}, path)
    stored |= {name: stored.get(name, path) for name in names}


def _ids_name_sections(table: Any) -> bool:
    """Whether `sm.read` has added each id's section, as it does where ids repeat."""
    pairs = zip(table.obs_names, table.obs["library_id"], strict=True)
    plain = pd.Index([id_.removesuffix(f"-{section}") for id_, section in pairs])
    return bool((plain != table.obs_names).all() and not plain.is_unique)


def _drop_what_parts_cannot_keep(tissue: sm.Tissue, groups: list[list[str]], settings: Settings) -> None:
    """A part cannot tell that locations have left the cohort, nor hold edges to another part."""
    table = tissue.table
    for key in slots.stored_keys(table):
        kind = kind_at(table, key)
        if not kind.survives_subsetting and (cause := why_stale(tissue, key)):
            tell(stale_note(key, cause), "doubt")
            kind.remove(tissue, key)
    numbers = {section: number for number, sections in enumerate(groups) for section in sections}
    part = np.array([numbers[name] for name in tissue.named_sections.categories])[tissue.named_sections.codes]
    for name in list(table.obsp):
        is_used = any(own.get("graph_key") == name for own in settings.tables.values())
        first, second = table.obsp[name].nonzero()
        if not is_used and (part[first] != part[second]).any():
            tell(f"obsp[{name!r}] links different sections, so it stays in the input alone.")
            del table.obsp[name]
