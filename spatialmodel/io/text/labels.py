"""Labels as people type them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ...core.errors import listing
from ...results.notes import tell
from ..files import read_head
from .delimited import TextTable
from .sheets import read_sheet


def one_spelling(labels: Iterable[str | None]) -> pd.Categorical:
    """Join labels that are spelt alike, under the commonest."""
    values = pd.Categorical(labels)  # type: ignore[arg-type]
    by_use = values.value_counts().sort_values(ascending=False, kind="stable").index
    usual: dict[str, str] = {}
    spelling = {label: usual.setdefault(plain_label(label), label) for label in by_use}
    if not (changed := {old: new for old, new in spelling.items() if old != new}):
        return values
    tell(
        f"{listing(changed)} and {listing(changed.values())} are spelt nearly alike, and were taken for "
        "the same."
    )
    return pd.Categorical(values.map(spelling, na_action="ignore"))


def spelt_alike(cells: pd.Series) -> list[str]:
    """The labels that `one_spelling` would join."""
    labels = cells[cells != ""].drop_duplicates()
    return labels[labels.map(plain_label).duplicated(keep=False)].tolist()


def plain_label(label: str) -> str:
    """A label without what makes no difference: case, spaces, a full stop, and the ending of 1.0."""
    words = unicodedata.normalize("NFKC", label).casefold().split()
    return re.sub(r"^(\d+)\.0+$", r"\1", " ".join(words).rstrip("."))


def read_labels(path: Path, heading: str | tuple[str, ...], what: str) -> TextTable:
    """Read a table of labels, in which NA may be the nucleus accumbens. The arguments are `read_sheet`'s."""
    head = read_head(path, 2**20)
    # R quotes all text, so in its files an NA without quotes is a blank.
    is_from_r = re.match(rb'"[^"]*".".*"\r?\n', head) is not None and b'"NA"' not in head
    table = read_sheet(path, heading, what, blanks=("#N/A", "NA") if is_from_r else ("#N/A",))
    # A spreadsheet would run a label like =1+1, so that was saved behind an apostrophe.
    return replace(table, frame=table.frame.replace(r"^'(?=\s*[=+@-])", "", regex=True))
