"""Answers `scripts/marking/served.js`. A location is a sheet's place there, and a table's row here."""

import logging
import os
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...io.marks import require_two_classes
from ...results.notes import LOG
from ..packing import deflated
from ..page import Page
from .learning import Learnt, learner_for, seeds, stored_marks
from .ledger import Ledger, Marks

#: The most locations that are predicted for one view of one sheet.
MOST_IN_VIEW = 40_000
_MOST_DOUBTED = 5


class Session:
    """The marking of one page, which all its tabs share. `finish` is None where there is no run to finish."""

    def __init__(self, page: Page, path: Path, finish: Callable[[], None] | None) -> None:
        self.results = page.results
        self.sheets = page.sources
        self.ledger = Ledger(page.results.tissue, path, stored_marks(page.results))
        self.edition = secrets.token_hex(4)
        self._finish = finish
        self._skipped: set[int] = set()
        self._learnt: Learnt | None = None
        #: What a task in the background is doing, and why the last one failed.
        self._finishing = ""
        self._problem = ""
        # Saving a mark never waits for the model.
        self._ledger_lock = threading.RLock()
        self._model_lock = threading.RLock()
        self._preparing = threading.Thread(target=self._prepare, daemon=True)

    def state(self, is_marking: bool = False) -> dict[str, Any]:
        """All that the panel shows at once. The features are not computed until someone `is_marking`."""
        with self._ledger_lock:
            if is_marking and self._preparing.ident is None:
                self._preparing.start()
            ledger = self.ledger
            if not self._finishing:
                ledger.refresh()
            counts = zip(ledger.marks.classes, ledger.marks.counts.tolist(), strict=True)
            is_writable = os.access(ledger.path.parent, os.W_OK)
            return {
                "edition": self.edition,
                "revision": ledger.revision,
                "classes": [{"name": name, "count": count} for name, count in counts],
                "canUndo": bool(ledger.history),
                "isReady": self._learnt is not None,
                "isPreparing": self._preparing.is_alive() and self._learnt is None,
                "unsaved": ledger.unsaved or ("" if is_writable else f"{ledger.path.parent} is read-only."),
                "unread": ledger.unread,
                "problem": self._problem,
                "finishing": self._finishing,
            }

    def edit(self, change: Mapping[str, Any]) -> dict[str, Any]:
        """Apply one change, and save it before answering."""
        with self._changing():
            if change.get("do") == "undo":
                self.ledger.undo()
            else:
                self.ledger.record(self._changed(self.ledger.marks, change))
            return self.state()

    def marks_on(self, sheet: int) -> bytes:
        """The marked places of a sheet, and then their classes."""
        marks = self.ledger.marks
        sheets, places = self._places
        is_own = sheets[marks.rows] == sheet
        return deflated(places[marks.rows[is_own]].astype("<i4"), marks.codes[is_own].astype("<i4"))

    def labels_on(self, sheet: int, view: Mapping[str, Any]) -> bytes:
        """A code for each place of a sheet, which is 0 outside the `box` in view."""
        box = _field(view, "box", list)
        if len(box) != 4 or not all(type(edge) in (int, float) for edge in box):
            raise InputError("A box is four numbers.")
        points, rows = self.sheets[sheet].marked_places
        x, y = points.T
        shown = np.flatnonzero((x >= box[0]) & (y >= box[1]) & (x <= box[2]) & (y <= box[3]))
        codes = np.zeros(len(rows), "<u2")
        most = min(max(_field(view, "most", int), 1), MOST_IN_VIEW)
        with self._model_lock:
            if learnt := self._current():
                codes[shown] = learnt.labels_at(points[shown], rows[shown], most) + 1
        return deflated(codes)

    def question(self, request: Mapping[str, Any]) -> dict[str, Any] | None:
        """The next place to ask about, after the ones to `skip`."""
        with self._model_lock:
            self._skipped.update(self._rows(_field(request, "skip", list)).tolist())
            row = learnt.question(self._skipped) if (learnt := self._current()) else None
        return None if row is None else self._place(row)

    def advice(self) -> dict[str, Any] | None:
        """How good the map is thought to be, and which marks deserve a second look."""
        with self._model_lock:
            learnt = self._current()
            if learnt is None or (lesson := learnt.lesson) is None:
                return None
        marks = learnt.marks
        rows, codes, _ = (own[:_MOST_DOUBTED] for own in lesson.doubted)
        given = marks.codes[np.searchsorted(marks.rows, rows)]
        doubted = [
            self._place(row) | {"given": marks.classes[own], "likely": marks.classes[other]}
            for row, own, other in zip(rows, given, codes, strict=True)
        ]
        return {"accuracy": lesson.accuracy if np.isfinite(lesson.accuracy) else None, "doubted": doubted}

    def finish(self) -> dict[str, Any]:
        """Start on the run's new results. The pages follow through `state`."""
        with self._changing():
            if self._finish is None:
                raise InputError(
                    "Only an output folder can be finished. Give the marks to `spatialmodel run`."
                )
            marks = self.ledger.marks
            require_two_classes([marks.classes[code] for code in np.unique(marks.codes)])
            self.ledger.save()
            if self.ledger.unsaved:
                raise InputError(self.ledger.unsaved)
            self._finishing = "Reading"
            self._problem = ""
            threading.Thread(target=self._finish_and_tell, daemon=True).start()
            return self.state()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._ledger_lock:
            if self._finishing:
                raise InputError("The marks cannot change while the results are being written.")
            self.ledger.refresh()
            if self.ledger.unread:
                raise InputError(self.ledger.unread)
            yield

    def _changed(self, marks: Marks, change: Mapping[str, Any]) -> Marks:
        match change:
            case {"do": "mark", "at": list(places), "name": str(name)}:
                return marks.marked(self._rows(places), name)
            case {"do": "erase", "at": list(places)}:
                return marks.marked(self._rows(places), None)
            case {"do": "add", "name": str(name)}:
                return marks.with_class(name)
            case {"do": "remove", "name": str(name)}:
                return marks.without_class(name)
            case {"do": "rename", "name": str(name), "to": str(new_name)}:
                return marks.renamed(name, new_name)
            case {"do": "start", "names": list(names)} if self.results.labels and not marks.classes:
                for name, rows in zip(map(str, names), seeds(self.results), strict=False):
                    marks = marks.with_class(name).marked(rows, name)
                return marks
        raise InputError("That change cannot be made. Load the page again.")

    def _rows(self, places: list[Any]) -> np.ndarray:
        """From a list of `sheet` and `places`."""
        found = [np.zeros(0, np.intp)]
        for part in places:
            sheet = _field(part, "sheet", int)
            rows = self.sheets[sheet].marked_places.rows if 0 <= sheet < len(self.sheets) else found[0]
            own = _field(part, "places", list)
            if not all(type(place) is int and 0 <= place < len(rows) for place in own):
                raise InputError("The mark lies on an unknown location. Load the page again.")
            found.append(rows[own])
        return np.concatenate(found)

    def _place(self, row: int) -> dict[str, Any]:
        sheet, place = (int(own[row]) for own in self._places)
        x, y = self.sheets[sheet].marked_places.points[place].tolist()
        return {"sheet": sheet, "place": place, "x": x, "y": y}

    @cached_property
    def _places(self) -> np.ndarray:
        """The sheet and the place of each row. One outside the tissue has neither."""
        found = np.full((2, len(self.results.tissue)), -1, np.int32)
        for number, sheet in enumerate(self.sheets):
            rows = sheet.marked_places.rows
            found[0, rows] = number
            found[1, rows] = np.arange(len(rows))
        return found

    def _current(self) -> Learnt | None:
        """None until the features are there."""
        marks = self.ledger.marks
        if self._learnt is not None and self._learnt.marks is not marks:
            self._learnt = Learnt(self._learnt.learner, marks)
        return self._learnt

    def _prepare(self) -> None:
        with self._telling_problems("The map cannot follow the marks, but they are saved."):
            for section in self.results.tissue.named_sections.categories:
                self.ledger.ids_of(section)
            self._learnt = Learnt(learner_for(self.results), self.ledger.marks)

    def _finish_and_tell(self) -> None:
        def note_progress(record: logging.LogRecord) -> bool:
            if record.levelno == logging.INFO:
                self._finishing = record.getMessage()
            return True

        assert self._finish is not None
        LOG.addFilter(note_progress)
        try:
            with self._telling_problems("The results were not changed, and the marks are saved."):
                self._finish()
        finally:
            LOG.removeFilter(note_progress)
            self._finishing = ""

    @contextmanager
    def _telling_problems(self, outcome: str) -> Iterator[None]:
        """The page is where the user looks, so it hears of any failure."""
        try:
            yield
        except Exception as error:
            self._problem = f"{outcome} {error}"
            if not isinstance(error, InputError):
                raise


def _field(request: Any, name: str, kind: type) -> Any:
    if not isinstance(request, Mapping) or type(request.get(name)) is not kind:
        raise InputError(f"The request has no {name}.")
    return request[name]
