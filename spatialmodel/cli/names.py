"""The file of domain names that the report saves."""

from collections.abc import Mapping
from pathlib import Path

from ..core.errors import InputError
from ..io.sheets import read_sheet


def read_names(path: Path) -> dict[str, str]:
    """The new name of each domain, from the columns `domain` and `name`. A blank keeps the old one."""
    table = read_sheet(path, "domain", "a file of domain names")
    old = table.find("domain")
    new = table.find("name")
    if new is None:
        raise InputError(f"{path} has no column called name.")
    # A spreadsheet would run such a name, so it was saved behind an apostrophe.
    cells = table.frame.replace(r"^'(?=\s*[=+@-])", "", regex=True)
    if (twice := cells[old].duplicated()).any():
        raise InputError(
            f"{path}, line {twice.idxmax()}, names the domain {cells[old][twice.idxmax()]!r} again."
        )
    return {
        domain: name for domain, name in zip(cells[old], cells[new], strict=True) if name and name != domain
    }


def in_turn(first: Mapping[str, str], second: Mapping[str, str]) -> dict[str, str]:
    """One renaming that does what two do, one after the other."""
    untouched = {old: new for old, new in second.items() if old not in first.values()}
    return untouched | {old: second.get(new, new) for old, new in first.items()}
