"""The one rule for joining two tables: by id, and by row only if one of them has no ids."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import InputError, listing
from ..data.axes import plain_name

# What R and pandas call a column of row names.
_UNNAMED = re.compile(r"|X|V1|Unnamed: 0|\.\.\.1|(?i:index|row(.?names?)?)")
_THING = "barcode|spot|cell|location|bead|entity|object|instance"
_SURE_ID = re.compile(rf"({_THING}).?(id|label)s?|barcodes?|id", re.IGNORECASE)
# IDS is a gene, and in mice Ids.
_LIKELY_ID = re.compile(rf"({_THING}|sample|gene|name|label)s?(.?(id|name)s?)?|(?-i:ids|IDs)", re.IGNORECASE)
#: Columns within each of whose values the ids may start again.
PART_NAME = re.compile(r"(fov|field.of.view|sample|section|slide|slice|library|batch)(.?(id|name))?", re.I)
_MEASURE = re.compile(r"area|volume|size|count|umi|gene|feature|total|intensity|^(n|mean|max|min)[_.]", re.I)
_NUMBER = r"(-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)"
_GROUPED = re.compile(r"[1-9]\d{0,2}(?![.,]000$)([,.\s']\d{3})+")
_LARGER_THAN_A_COUNT = 1e9


class Key(NamedTuple):
    """One way to name a table's rows."""

    #: The column, or what was made of several.
    title: str
    ids: pd.Index
    #: False for a key that serves if it matches, but whose failure to match means nothing.
    is_binding: bool = True

    def __str__(self) -> str:
        column = f"column {self.title!r}: " if self.title else ""
        return f"{column}{listing(self.ids, 2)}"


class Join(NamedTuple):
    """Each row's partner in the other table, or -1, and the key of that table which gave it."""

    rows: np.ndarray
    key: Key | None


def is_id_name(title: str) -> bool:
    """Whether a column of this name usually holds ids."""
    return any(pattern.fullmatch(title) for pattern in (_UNNAMED, _SURE_ID, _LIKELY_ID))


def holds_ids(title: str, cells: pd.Index) -> bool:
    """Judge a column by its name and its values. Ids that repeat are still ids, which cannot be joined."""
    if _SURE_ID.fullmatch(title) and title not in ("ID", "Id"):
        return True
    values = whole_numbers(cells[:1_000])
    if values is not None and np.median(values) > _LARGER_THAN_A_COUNT:
        return True
    if not cells[:1_000].is_unique or not cells.is_unique:
        return False
    if is_id_name(title):
        return True
    if values is None:
        return not cells[:1_000].str.fullmatch(r"[-+\d.,eE' ]*|NA").all()
    # Counts or sizes that are so many, or so close together, would repeat.
    is_dense = len(values) > 5 and np.ptp(values) < 3 * len(values)
    return len(values) >= 100 or is_dense or bool(cells.str.match(r"0\d").any())


def whole_numbers(cells: pd.Index) -> np.ndarray | None:
    """The cells' values, if they are all whole numbers."""
    values = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return values if len(values) and np.isfinite(values).all() and (values == values.round()).all() else None


def is_row_numbers(ids: pd.Index) -> bool:
    """Whether ids count the rows, from 0 or from 1."""
    if not len(ids) or ids[0] not in ("0", "1") or (values := whole_numbers(ids)) is None:
        return False
    return bool((np.diff(values) == 1).all())


def coordinates_in(ids: pd.Index) -> np.ndarray | None:
    """Read ids like 17.907x4.967, also with the X that R puts before a column's name."""
    pattern = rf"^X?{_NUMBER}x{_NUMBER}$"
    if not len(ids) or not re.match(pattern, ids[0]):
        return None
    parts = ids.str.extract(pattern)
    return None if parts.isna().any(axis=None) else parts.to_numpy(np.float64)


def keys_of(columns: Sequence[tuple[str, pd.Index]]) -> list[Key]:
    """Every key among a table's columns, best first. Mere row numbers count only if there is no other."""
    keys = [Key(title, cells) for title, cells in columns if is_key(title, cells)]
    parts = [Key(title, cells) for title, cells in columns if PART_NAME.fullmatch(title)]
    repeating = [Key(title, cells) for title, cells in columns if is_id_name(title)]
    compound = []
    for key, part in product(repeating, parts):
        if key.title != part.title and not key.ids.is_unique and part.ids.nunique() > 1:
            compound += _compound(key, part)
    for key, part in product(keys, parts):
        if key.title != part.title and key.ids.is_unique and plain_name(part.title) == "fov":
            compound += [both._replace(is_binding=False) for both in _compound(key, part)]
    if any(key.is_binding for key in compound):
        keys = [key for key in keys if key.ids.is_unique]
    keys = sorted([*keys, *compound], key=lambda key: (not key.is_binding, not is_id_name(key.title)))
    named = [key for key in keys if key.is_binding and not _only_counts_rows(key)]
    if named:
        return [key for key in keys if not _only_counts_rows(key)]
    return [key._replace(is_binding=False) for key in keys]


def is_key(title: str, cells: pd.Index) -> bool:
    """In a column that is known not to be a gene, fewer distinct numbers are enough to show ids."""
    if holds_ids(title, cells):
        return True
    is_whole = len(cells) > 5 and whole_numbers(cells[:1_000]) is not None
    return is_whole and not _MEASURE.search(title) and cells.is_unique


def _compound(key: Key, part: Key) -> list[Key]:
    """Ids within a field of view, as "7_2" like squidpy and spatialdata-io, and the other way round."""
    own = _as_numbers(key.ids)
    within = _as_numbers(part.ids)
    both = [
        Key(f"{key.title} and {part.title}", own + "_" + within),
        Key(f"{part.title} and {key.title}", within + "_" + own),
    ]
    return both if both[0].ids.is_unique else []


def _only_counts_rows(key: Key) -> bool:
    return bool(_UNNAMED.fullmatch(key.title)) and is_row_numbers(key.ids)


def best_join(ours: Sequence[Key], theirs: Sequence[Key]) -> Join | None:
    """The join that finds the most of our rows, if that is over half of the shorter table."""
    pairs = list(product(ours, theirs))
    best: tuple[tuple[int, int, bool], Join] | None = None
    for respelt in (False, True):
        for own, other in pairs:
            # With as many fields as cells, "7_2" has a partner either way round, so titles break ties.
            titles = [plain_name(key.title) for key in (own, other)]
            alike = (titles[0] == titles[1]) + (
                bool(PART_NAME.match(titles[0])) == bool(PART_NAME.match(titles[1]))
            )
            for rows in _matches(own, other, respelt=respelt):
                rank = int((rows >= 0).sum()), alike, own.is_binding and other.is_binding
                if rank[0] > min(len(rows), len(other.ids)) / 2 and (best is None or rank > best[0]):
                    best = rank, Join(rows, other)
        if best is not None and (best[1].rows >= 0).all():
            break
    return None if best is None else best[1]


def join(ours: Sequence[Key], theirs: Sequence[Key], sizes: tuple[int, int], name: str) -> Join:
    """Find the counts' rows in the table of locations called `name`, or say why that cannot be done."""
    own = next((key for key in ours if key.is_binding), None)
    other = next((key for key in theirs if key.is_binding), None)
    are_numbered = bool(ours and theirs) and is_row_numbers(ours[0].ids) and is_row_numbers(theirs[0].ids)
    by_row = are_numbered and not (own and other) and sizes[0] == sizes[1]
    if not by_row and (found := best_join(ours, theirs)):
        return found
    if own and other:
        for key in (own, other):
            if not key.ids.is_unique:
                repeated = key.ids[key.ids.duplicated()].unique()
                is_long = (values := whole_numbers(repeated)) is not None and values.max() >= 1e15
                raise InputError(
                    f"Cannot join {name} (column {other.title!r}) to the counts (column {own.title!r}): the "
                    f"ids {listing(repeated, 3)} repeat.{' Did a spreadsheet round them?' if is_long else ''}"
                )
        raise InputError(f"The ids in {name} ({other}) are not those of the counts ({own}).")
    if sizes[0] != sizes[1]:
        raise InputError(
            f"{name} has {sizes[1]:,} locations and the counts have {sizes[0]:,}, "
            "with no ids to join them by."
        )
    return Join(np.arange(sizes[0]), other)


def _matches(own: Key, other: Key, *, respelt: bool) -> Iterator[np.ndarray]:
    """Yield the rows that each way of spelling the ids gives."""
    # Stacked sections repeat their ids, and the same long sequence in both files shows the same order.
    if not respelt and own.ids.equals(other.ids) and not (own.ids[1:] == own.ids[:-1]).any():
        yield np.arange(len(own.ids))
    if not (own.ids.is_unique and other.ids.is_unique):
        return
    for spell_own, spell_other in _SPELLINGS if respelt else [(_as_it_is, _as_it_is)]:
        wanted = spell_own(own.ids)
        known = spell_other(other.ids)
        if wanted.is_unique and known.is_unique:
            yield known.get_indexer(wanted)


def _as_it_is(ids: pd.Index) -> pd.Index:
    return ids


def _as_numbers(ids: pd.Index) -> pd.Index:
    """7.0 and 007 as 7, and 1e+05 and 100,000 as 100000, with every digit of a long one."""

    def plain(cell: str) -> str:
        if _GROUPED.fullmatch(cell):
            return re.sub(r"\D", "", cell)
        with suppress(InvalidOperation):
            number = Decimal(cell.replace(",", "."))
            if number.is_finite() and number.adjusted() < 64 and number == number.to_integral_value():
                return str(int(number))
        return cell

    codes, distinct = ids.factorize()
    return pd.Index([plain(cell) for cell in distinct], dtype=object)[codes]


def _as_in_r(ids: pd.Index) -> pd.Index:
    """R rewrites a header's AAAC-1 as AAAC.1, and its 10x12 as X10x12."""
    return ids.str.replace(r"[^\w.]", ".", regex=True).str.replace(r"^(?=[\d_])", "X", regex=True)


def _without_suffix(ids: pd.Index) -> pd.Index:
    """Take off the -1 or _1 that Space Ranger or Seurat put after every barcode."""
    suffix = re.search(r"[-_.]\d+$", ids[0]) if len(ids) else None
    return ids.str.removesuffix(suffix[0]) if suffix and ids.str.endswith(suffix[0]).all() else ids


_SPELLINGS: list[tuple[Callable[[pd.Index], pd.Index], Callable[[pd.Index], pd.Index]]] = [
    (_as_numbers, _as_numbers),
    (_as_in_r, _as_in_r),
    (_without_suffix, _as_it_is),
    (_as_it_is, _without_suffix),
]
