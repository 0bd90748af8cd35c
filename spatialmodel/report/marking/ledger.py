"""The marks that are being made: their edits, their history, and the file that follows every change."""

import tempfile
import unicodedata
from collections import deque
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from ...core.errors import InputError
from ...data.labels import NO_MARK
from ...data.tissue import Tissue
from ...io.files import read_head
from ...io.marks import mark_ids, write_marks
from ...io.text.labels import plain_label
from ...pp._marks import read_marks

#: One key answers for each: nine digits, and then the letters.
MOST_CLASSES = 35
LONGEST_NAME = 60
_MOST_UNDONE = 100


@dataclass(frozen=True, eq=False)
class Marks:
    """The classes, and for some ascending rows of the table a position among them."""

    classes: tuple[str, ...] = ()
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    codes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int16))

    @classmethod
    def of(cls, column: pd.Categorical) -> "Marks":
        rows = np.flatnonzero(column.codes >= 0).astype(np.int32)
        return cls(tuple(map(str, column.categories)), rows, column.codes[rows].astype(np.int16))

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.classes))

    def equals(self, other: "Marks") -> bool:
        pairs = (self.rows, other.rows), (self.codes, other.codes)
        return self.classes == other.classes and all(np.array_equal(*pair) for pair in pairs)

    def code(self, name: str) -> int:
        if (code := self._find(name)) is None:
            raise InputError(f"There is no class called {name!r} any more.")
        return code

    def with_class(self, name: str) -> "Marks":
        if self._find(name := class_name(name)) is not None:
            return self
        if len(self.classes) >= MOST_CLASSES:
            raise InputError(f"There can be {MOST_CLASSES} classes at most.")
        return replace(self, classes=(*self.classes, name))

    def without_class(self, name: str) -> "Marks":
        code = self.code(name)
        kept = self.codes != code
        codes = self.codes[kept] - (self.codes[kept] > code)
        return Marks(self.classes[:code] + self.classes[code + 1 :], self.rows[kept], codes)

    def renamed(self, name: str, new_name: str) -> "Marks":
        """A class that takes another's name joins it."""
        code = self.code(name)
        if self._find(new_name := class_name(new_name)) not in (None, code):
            return self.marked(self.rows[self.codes == code], new_name).without_class(name)
        return replace(self, classes=(*self.classes[:code], new_name, *self.classes[code + 1 :]))

    def marked(self, rows: np.ndarray, name: str | None) -> "Marks":
        """Give rows a class, or with None take theirs away."""
        kept = ~np.isin(self.rows, rows)
        if name is None:
            return Marks(self.classes, self.rows[kept], self.codes[kept])
        joined, order = np.unique(np.concatenate([self.rows[kept], rows]), return_index=True)
        codes = np.concatenate([self.codes[kept], np.full(len(rows), self.code(name), np.int16)])
        return Marks(self.classes, joined.astype(np.int32), codes[order])

    def _find(self, name: str) -> int | None:
        alike = (code for code, own in enumerate(self.classes) if plain_label(own) == plain_label(name))
        return next(alike, None)


def class_name(typed: str) -> str:
    """A name in the form in which the file gives it back."""
    name = " ".join(unicodedata.normalize("NFC", typed).split())
    if not 0 < len(name) <= LONGEST_NAME or any(unicodedata.category(own) in ("Cc", "Cs") for own in name):
        raise InputError(f"The name of a class is text of 1 to {LONGEST_NAME} characters.")
    if name == "#N/A" or name.startswith("'"):
        raise InputError(f"A spreadsheet would not keep the name {name}. Choose another.")
    if name in NO_MARK:
        raise InputError(f"The name {name} stands for no mark at all. Choose another.")
    return name


class Ledger:
    """Keeps marks and their file alike, also if another program changes the file.

    Without a file, the marks are `first`. If it cannot be written, they stay in memory.
    """

    def __init__(self, tissue: Tissue, path: Path, first: Marks) -> None:
        self.tissue = tissue
        self.path = path
        self.marks = first
        self.revision = 0
        self.history: deque[Marks] = deque(maxlen=_MOST_UNDONE)
        #: Why the last write failed.
        self.unsaved = ""
        #: Why the file cannot be read. It is then never written, since its marks would be lost.
        self.unread = ""
        self.ids_of = cache(self._ids_of)
        self._seen: tuple[int, ...] | None = None

    def refresh(self) -> None:
        """Take in what has changed in the file."""
        if (stamp := self._stamp()) == self._seen:
            return
        self._seen = stamp
        self.unread = ""
        if stamp is None:
            return
        try:
            is_blank = read_head(self.path).split() in ([b"location,class"], [b"section,location,class"])
            marks = Marks() if is_blank else Marks.of(read_marks(self.tissue, self.path))
        except (InputError, OSError) as error:
            self.unread = f"{error} Correct that file, or move it out of the folder to start afresh."
            return
        if self.revision:
            self.history.append(self.marks)
        self._become(marks)

    def record(self, marks: Marks) -> None:
        if not marks.equals(self.marks):
            self.history.append(self.marks)
            self._become(marks)
        self.save()

    def undo(self) -> None:
        if self.history:
            self._become(self.history.pop())
            self.save()

    def save(self) -> None:
        marks = self.marks
        sections = self.tissue.named_sections[marks.rows]
        ids = np.empty(len(marks.rows), object)
        for section in sections.unique():
            rows, own = self.ids_of(section)
            ids[sections == section] = own[np.searchsorted(rows, marks.rows[sections == section])]
        frame = pd.DataFrame({"location": ids, "class": np.array(marks.classes, object)[marks.codes]})
        if self.tissue.has_several_sections:
            frame.insert(0, "section", sections)
        try:
            write_marks(frame, marks.classes, self.path)
        except InputError as error:
            self.unsaved = str(error)
        else:
            self.unsaved = ""
            self._seen = self._stamp()

    def rescue(self) -> Path | None:
        """Write marks that could not be saved to a temporary folder, and say where."""
        if not self.unsaved:
            return None
        self.path = Path(tempfile.mkdtemp(prefix="spatialmodel-")) / self.path.name
        self.save()
        return None if self.unsaved else self.path

    def _become(self, marks: Marks) -> None:
        self.marks = marks
        self.revision += 1

    def _ids_of(self, section: str) -> tuple[np.ndarray, pd.Index]:
        rows = np.flatnonzero(self.tissue.named_sections == section)
        return rows, mark_ids(self.tissue, rows)

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
