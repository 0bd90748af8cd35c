"""The file of domain names that the report saves."""

from collections.abc import Mapping
from pathlib import Path

from ..core.errors import InputError
from ..io.text.labels import one_spelling, read_labels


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
