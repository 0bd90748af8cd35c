"""The names that users give to domains. They belong to the fit that they were given to."""

from collections.abc import Mapping
from pathlib import Path

import spatialmodel as sm

from ..core.errors import InputError
from ..io.text.labels import one_spelling, read_labels
from ..results import slots
from ..results.notes import tell
from .settings import Settings


def name_domains(tissue: sm.Tissue, key: str, settings: Settings) -> None:
    """Apply the saved names if they are meant for this fit, and then the new ones. Record both."""
    tables = settings.tables
    if not tables["names"] and not settings.new_names:
        return
    estimates, recorded = slots.stored(tissue.table, key)
    if (own := recorded.get("fit_id")) is None:  # Earlier formats have none, and a merge would change it.
        own = slots.fit_id(estimates)
        slots.amend(tissue.table, key, settings=recorded | {"fit_id": own})
    if tables["names"] and tables["named_fit"].get("id", own) != own:
        if not settings.new_names:
            return
        drop_unused_names(settings)
    for names in filter(None, [tables["names"], settings.new_names]):
        sm.tl.rename_domains(tissue, names, key=key)
    tables["names"] = in_turn(tables["names"], settings.new_names)
    tables["named_fit"] = {"id": own} if tables["names"] else {}
    settings.new_names = {}
    settings.names_were_used = True


def identify_named_fit(settings: Settings) -> None:
    """Earlier releases saved names without their fit's id. That fit lies beside their settings."""
    tables = settings.tables
    if tables["names"] and not tables["named_fit"] and settings.folder is not None:
        fit = settings.folder / "fits" / "domains.zarr"
        if fit.exists():
            tables["named_fit"] = {"id": slots.fit_id(sm.Fit.load(fit).estimates)}


def drop_unused_names(settings: Settings) -> None:
    """Once the steps are done, forget the saved names that no fit was meant by."""
    if settings.tables["names"] and not settings.names_were_used:
        tell(
            "The saved names were given to other domains than this run found, so they were left out.", "doubt"
        )
        settings.tables["names"] = {}
        settings.tables["named_fit"] = {}


def read_names(path: Path) -> dict[str, str]:
    """The new name of each domain, from the columns `domain` and `name`. A blank keeps the old one."""
    table = read_labels(path, "domain", "a file of domain names")
    old = table.find("domain")
    new = table.find("name")
    if new is None:
        raise InputError(f"{path} has no column called name.")
    # A spreadsheet may show the domain 1 as 1.0.
    cells = table.frame.assign(
        **{str(old): table.frame[old].str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)}
    )
    if (twice := cells[old].duplicated()).any():
        raise InputError(
            f"{path}, line {twice.idxmax()}, names the domain {cells[old][twice.idxmax()]!r} again."
        )
    names = zip(cells[old], one_spelling(cells[new]), strict=True)
    return {domain: name for domain, name in names if name and name != domain}


def in_turn(first: Mapping[str, str], second: Mapping[str, str]) -> dict[str, str]:
    """One renaming that does what two do, one after the other."""
    untouched = {old: new for old, new in second.items() if old not in first.values()}
    return untouched | {old: second.get(new, new) for old, new in first.items()}
