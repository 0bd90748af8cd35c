"""Gene sets in the GMT format."""

import csv

from ..core.errors import InputError
from .files import PathLike
from .text import open_lines


def read_gmt(path: PathLike) -> dict[str, list[str]]:
    """Read one set a line: its name, a description and its genes, separated by tabs."""
    sets: dict[str, list[str]] = {}
    with open_lines(path, "a GMT file") as lines:
        for number, line in enumerate(lines, 1):
            fields = [field.strip() for field in next(csv.reader([line], delimiter="\t"))]
            if not any(fields):
                continue
            if len(fields) < 2:
                raise InputError(
                    f"{path}, line {number}, has no tab. A GMT file has a name, a description and genes "
                    "on each line, separated by tabs."
                )
            genes = [gene for gene in fields[2:] if gene]
            if set(sets.setdefault(fields[0], genes)) != set(genes):
                raise InputError(f"{path}, line {number}: two different sets are called {fields[0]!r}.")
    if not sets:
        raise InputError(f"{path} is empty.")
    return sets
