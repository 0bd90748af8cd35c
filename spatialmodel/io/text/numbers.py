"""Numbers as R and spreadsheets write them, with a decimal point or a decimal comma."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ...core.errors import InputError

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})
#: What a spreadsheet's row or column of sums is called.
TOTAL = re.compile(r"(grand )?totals?|sum", re.IGNORECASE)
_FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "+-.,0123456789"}  # as East Asian keyboards type
_SPELLINGS = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2019": "'"} | _FULL_WIDTH)
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?(e[+-]?\d+)?",
        re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}


def is_number(cell: str) -> bool:
    """Whether `cell` is a number with either decimal mark."""
    return any(pattern.fullmatch(cell.translate(_SPELLINGS)) for pattern in _NUMBER.values())


def parse_numbers(
    cells: Sequence[str], delimiter: str, place: Callable[[int], str], *, whole: bool = False
) -> NDArray[np.float64]:
    """Convert cells that share one decimal mark; blanks and NA become NaN.

    Parameters
    ----------
    cells
        The text.
    delimiter
        The file's delimiter: semicolons go with decimal commas, the others with decimal points.
    place
        Says where the cell at a position is, for messages.
    whole
        The cells are counts, so that 1,234 can only be a thousand and more.
    """
    if not re.search("[,._]" if delimiter == ";" else "[,_]", "".join(cells)):
        try:
            return np.array(cells, dtype=np.float64)
        except ValueError:
            pass  # A blank, or a spelling that the slower way below knows or names.
    usual, other = ",." if delimiter == ";" else ".,"
    first = _parse(cells, usual)
    second = _parse(cells, other)
    if isinstance(first, int):
        if isinstance(second, int):
            at = max(first, second)
            mixed = " written like the others" if is_number(cells[at]) else ""
            raise InputError(f"{place(at)}: {cells[at][:40]!r} is not a number{mixed}.")
        return second
    doubtful = next((i for i, cell in enumerate(cells) if other in cell), None)
    if isinstance(second, int) or doubtful is None or whole:
        return first
    raise InputError(
        f"{place(doubtful)}: {cells[doubtful]!r} can mean {first[doubtful]:g} or "
        f"{second[doubtful]:g}. Save the file with decimal points, commas between the fields and "
        "no thousands separators."
    )


def _parse(cells: Sequence[str], mark: str) -> NDArray[np.float64] | int:
    """Return the values under one decimal mark, or the position of a cell that rules it out."""
    plain = str.maketrans(dict.fromkeys(",. '") | {mark: "."})
    values = np.full(len(cells), np.nan)
    for position, cell in enumerate(cells):
        text = cell.strip().translate(_SPELLINGS)
        if _NUMBER[mark].fullmatch(text):
            values[position] = float(text.translate(plain))
        elif text.lower() not in MISSING:
            return position
    return values
