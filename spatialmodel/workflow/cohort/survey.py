"""A first look at the inputs. A cohort no larger than the sample is its own sample, and is read whole."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...data.tissue import Tissue
from ...results import slots
from ...results.notes import collected, tell
from ..analysis import tissue_for
from ..settings import Settings
from ..sheet import Sheet
from . import parts


@dataclass(frozen=True)
class Survey:
    sheet: Sheet
    #: All the inputs, or None if they must go part by part.
    data: Any
    #: The size of each section, for the inputs that were looked at.
    sizes: dict[str, dict[str, int]] = field(default_factory=dict)
    #: The results that the inputs hold already.
    stored_keys: Sequence[str] = ()

    @classmethod
    def of(cls, sheet: Sheet, settings: Settings) -> "Survey":
        if sheet.is_one_table:
            return cls._of_one_table(sheet, settings)
        sizes: dict[str, dict[str, int]] = {}
        for name in sheet.names if settings.steps else ():
            sizes[name] = sizes_in(sheet.only(name), settings)
            if _must_be_divided([size for own in sizes.values() for size in own.values()], len(sheet)):
                return cls(sheet, None, sizes)
        return cls(sheet, sheet.read(settings))

    @classmethod
    def _of_one_table(cls, sheet: Sheet, settings: Settings) -> "Survey":
        with collected(quiet=True) as notes:
            data = sheet.read(settings, backed=True)
            tissue = tissue_for(data, settings)
        keys = slots.stored_keys(tissue.table)
        sizes = parts.section_sizes(tissue)
        if settings.steps and _must_be_divided(list(sizes.values()), 1):
            return cls(sheet, None, {sheet.names[0]: sizes}, keys)
        if hasattr(tissue.table.X, "dask"):  # The counts are still on disk, and may well fit in memory.
            return cls(sheet, sheet.read(settings), stored_keys=keys)
        for note in notes:
            tell(note)
        return cls(sheet, data, stored_keys=keys)


def sizes_in(rows: Sheet, settings: Settings) -> dict[str, int]:
    """The size of each section of some inputs, whose counts and images stay on disk where they can."""
    with collected(quiet=True):
        data = rows.without_images().read(settings, backed=True)
    section_key = settings.tables["table"].get("section_key") or "library_id"
    return parts.section_sizes(Tissue.of(data, section_key=section_key))


def _must_be_divided(sizes: Sequence[int], n_inputs: int) -> bool:
    return sum(sizes) > parts.SAMPLING.least and max(len(sizes), n_inputs) > 1
