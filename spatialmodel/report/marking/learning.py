"""The model behind the live map. It reads the tissue as the stored domains did."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...data.tissue import Tissue
from ...models.domains.profiles import given_labels
from ...models.marks import Learner, MarkClassifier
from ...results import slots
from ...results.inheritance import fitted_batch_key
from ..results import Results
from .ledger import Marks

#: What says how the tissue is read, both for finding domains and for learning them.
READING = ("use_rep", "composition", "modalities", "batch_key", "graph_key")
#: So many marks stand for each fitted domain: enough to redraw it, and few enough to be overruled.
_SEEDS = 8
#: The share of a domain, by confidence, that gives none.
_LEAST_SURE = 0.2
_NOT_YET = -2


def reading_of(tissue: Tissue, key: str | None) -> dict[str, Any]:
    """Those settings of the domains under `key`."""
    recorded = {} if key is None else slots.settings_of(tissue.table, key)["model"]
    found = {name: recorded[name] for name in READING if name in recorded}
    return {"modalities": [], **found, "batch_key": fitted_batch_key(tissue.table, key)}


def marks_column(tissue: Tissue, key: str | None) -> str | None:
    """The column that the domains under `key` were learnt from, if they were."""
    if key not in slots.stored_keys(tissue.table):
        return None
    recorded = slots.settings_of(tissue.table, str(key))["model"]
    return recorded["labels"] if recorded["name"] == MarkClassifier.name else None


def stored_marks(results: Results) -> Marks:
    column = marks_column(results.tissue, results.first("domains"))
    is_there = column in results.tissue.table.obs
    return Marks.of(given_labels(results.tissue, str(column))) if is_there else Marks()


def learner_for(results: Results) -> Learner:
    return MarkClassifier("marks", **reading_of(results.tissue, results.first("domains"))).learner(
        results.tissue
    )


def seeds(results: Results) -> list[np.ndarray]:
    """For each fitted domain, rows that are spread over its sections and from top to bottom."""
    assert results.labels is not None
    codes, names, _ = results.labels
    confidence = results.tissue.table.obs.get(f"{results.first('domains')}_confidence", np.ones(len(codes)))
    sureness = pd.Series(np.asarray(confidence)).groupby(codes).rank(method="max", pct=True).to_numpy()
    rng = np.random.default_rng(0)
    tissue = results.tissue
    order = np.lexsort([tissue.coordinates[:, 1], tissue.named_sections.codes])
    order = order[sureness[order] >= _LEAST_SURE]
    bands = (np.array_split(order[codes[order] == code], _SEEDS) for code in range(len(names)))
    return [np.array([rng.choice(band) for band in own if len(band)], np.intp) for own in bands]


class Learnt:
    """What one set of marks has taught. Each location is predicted when it first comes into view."""

    def __init__(self, learner: Learner, marks: Marks) -> None:
        self.learner = learner
        self.marks = marks
        self._codes = np.where(learner.usable, _NOT_YET, -1).astype(np.int16)
        self._questions: list[int] = []

    @cached_property
    def lesson(self) -> Any:
        """None until two classes have marks."""
        marks = self.marks
        is_enough = len(np.unique(marks.codes[self.learner.usable[marks.rows]])) > 1
        return self.learner.learn(marks.rows, marks.codes, len(marks.classes)) if is_enough else None

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """The class of each row, or -1."""
        if self.lesson is None:
            return np.full(len(rows), -1, np.int16)
        if len(new := rows[self._codes[rows] == _NOT_YET]):
            self._codes[new] = self.lesson.predict(new).argmax(axis=1)
        return self._codes[rows]

    def labels_at(self, points: np.ndarray, rows: np.ndarray, most: int) -> np.ndarray:
        """The same for any number of points: past `most`, one in each square of a grid speaks for all."""
        if len(rows) <= most:
            return self.labels(rows)
        x, y = (axis - axis.min() for axis in points.T)
        side = max(np.sqrt(x.max() * y.max() / most), max(x.max(), y.max()) / most) or 1
        squares = (y / side).astype(np.intp) * (int(x.max() / side) + 1) + (x / side).astype(np.intp)
        speakers = np.full(squares.max() + 1, -1)
        is_usable = self.learner.usable[rows]
        speakers[squares[is_usable]] = rows[is_usable]
        codes = np.full(len(speakers), -1, np.int16)
        codes[speakers >= 0] = self.labels(speakers[speakers >= 0])
        return codes[squares]

    def question(self, skipped: Collection[int]) -> int | None:
        """The most useful row. A batch is varied, so what follows a skipped one is unlike it."""
        self._questions = [row for row in self._questions if row not in skipped]
        if not self._questions:
            left_out = np.array([*skipped], np.intp)
            if self.lesson is None:
                found = self.learner.first_questions(5, np.concatenate([left_out, self.marks.rows]))
            else:
                found = self.lesson.questions(5, left_out)
            self._questions = list(map(int, found))
        return next(iter(self._questions), None)
