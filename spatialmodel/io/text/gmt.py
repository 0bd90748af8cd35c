"""Gene sets in the GMT format."""

import csv

from ...core.errors import InputError
from ..files import PathLike
from .delimited import open_lines

_FORMAT = "A GMT file has a name, a description and genes on each line, separated by tabs."


def read_gmt(path: PathLike) -> dict[str, list[str]]:
    """Read one set a line: its name, a description and its genes. Titles above the sets are passed over."""
    with open_lines(path, "a GMT file") as stream:
        lines = list(stream)
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(lines, 1):
        fields = [field.strip() for field in next(csv.reader([line], delimiter="\t"), [])]
        genes = [gene for gene in fields[2:] if gene]
        if not any(fields) or not (genes or sets):
            continue
        if len(fields) < 2:
            raise InputError(f"{path}, line {number}, has no tab. {_FORMAT}")
        if set(sets.setdefault(fields[0], genes)) != set(genes):
            raise InputError(f"{path}, line {number}: two different sets are called {fields[0]!r}.")
    if not sets:
        text = "".join(lines).strip()
        cause = "is empty" if not text else "has no genes" if "\t" in text else "has no tab"
        raise InputError(f"{path} {cause}. {_FORMAT}")
    return sets
