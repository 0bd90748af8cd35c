"""Learning from marks on arrays: a `Learner` is built once, and gives a `Lesson` for any set of marks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.errors import InputError
from ...spatial.layout import Layout
from .classifier import Classifier, Marks, Weights, chance_of_slip
from .defaults import MarkDefaults
from .questions import choose_questions, most_telling
from .sources import ABUNDANT, EXPRESSION, Sources
from .strokes import find_strokes, thin

Rows = np.ndarray | Sequence[int]


class Doubted(NamedTuple):
    """The marks that may be wrong, the most doubtful first."""

    rows: np.ndarray
    #: The class that the other marks suggest.
    codes: np.ndarray
    #: The probability that the mark is wrong.
    probability: np.ndarray


@dataclass(frozen=True)
class Learner:
    """A tissue, made ready for learning from marks. `MarkClassifier.learner` builds it."""

    sources: Sources
    layout: Layout
    #: Whether each of the tissue's rows has data. `sources` and `layout` hold only those.
    usable: np.ndarray
    #: The usable locations in a random order that does not depend on the table's.
    shuffled: np.ndarray
    defaults: MarkDefaults
    #: In a transfer, the usable locations that are like no tissue of the fit's. They shape no class.
    unknown: np.ndarray | None = None

    def learn(self, rows: Rows, codes: Rows, n_classes: int) -> "Lesson":
        """Learn from marks: rows of the tissue, each with a class from 0 to `n_classes` − 1."""
        places, classes = self.checked(rows, codes, n_classes)
        if len(np.unique(classes)) < 2:
            raise InputError("Marks of at least two classes are needed, on locations that have data.")
        marks, kept = self.marks_at(places, classes)
        coverage = len(places) / sum(
            len(self.layout.members[own]) for own in np.unique(marks.points.sections)
        )
        classifier = self.classifier(
            marks, Weights.of(marks, coverage, self.defaults), places[kept], n_classes
        )
        return Lesson(self, classifier, places, classes, kept)

    def marks_at(self, places: np.ndarray, codes: np.ndarray) -> tuple[Marks, np.ndarray]:
        """As many of the marks as are worth learning from, and their positions among those given."""
        strokes = find_strokes(places, codes, self.layout.graph)
        kept = thin(strokes, codes, self.defaults.most_marks)
        return Marks(self.sources.at(places[kept]), codes[kept], strokes[kept]), kept

    def classifier(self, marks: Marks, weights: Weights, marked: np.ndarray, n_classes: int) -> Classifier:
        n_sections = max(len(self.layout.section_names), marks.points.sections.max() + 1)
        sample = self.sources.at(self.known_sample(marked))
        return Classifier.of(marks, weights, sample, n_classes, n_sections, self.defaults)

    def first_questions(self, n: int, leave_out: Rows = ()) -> np.ndarray:
        """Typical and varied rows, to ask about before two classes have marks."""
        candidates = self.sample(self.places_of(leave_out))[: max(n, self.defaults.n_candidates)]
        if not len(candidates):
            return candidates
        points = self.sources.at(candidates)
        covariance, noise = Weights.prior(points, 1, self.defaults)
        chosen = most_telling(covariance(points, points), noise, np.ones(len(candidates), np.float32), n)
        return self.rows[candidates[chosen]]

    @cached_property
    def rows(self) -> np.ndarray:
        """The usable rows. A position among them is called a place."""
        return np.flatnonzero(self.usable)

    @cached_property
    def place(self) -> np.ndarray:
        """Each row's place, or -1."""
        return np.where(self.usable, np.cumsum(self.usable) - 1, -1)

    @cached_property
    def _rank(self) -> np.ndarray:
        return np.argsort(self.shuffled)

    def places_of(self, rows: Rows) -> np.ndarray:
        """The places of those rows that are usable."""
        places = self.place[np.asarray(rows, np.intp)]
        return places[places >= 0]

    def sample(self, leave_out: np.ndarray, least: int = 0) -> np.ndarray:
        """A random sample of the other places."""
        size = max(self.defaults.sample_size, least)
        first = self.shuffled[: size + len(leave_out)]
        return first[~np.isin(first, leave_out)][:size]

    def known_sample(self, leave_out: np.ndarray) -> np.ndarray:
        """The same, without unknown tissue."""
        return self.sample(
            leave_out if self.unknown is None else np.r_[leave_out, np.flatnonzero(self.unknown)]
        )

    def checked(self, rows: Rows, codes: Rows, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        """The places and classes of the usable marks, once each and in the shuffled order."""
        rows = np.asarray(rows, np.intp)
        codes = np.asarray(codes, np.intp)
        if rows.shape != codes.shape or rows.ndim != 1:
            raise InputError("Each mark needs one row and one class.")
        if ((rows < 0) | (rows >= len(self.usable)) | (codes < 0) | (codes >= n_classes)).any():
            raise InputError(f"Marks need rows below {len(self.usable):,} and classes below {n_classes}.")
        keys = np.unique(self._rank[self.places_of(rows)] * n_classes + codes[self.usable[rows]])
        ranks, classes = np.divmod(keys, n_classes)
        places = self.shuffled[ranks]
        if len(twice := places[1:][np.diff(ranks) == 0]):
            raise InputError(f"Row {self.rows[twice[0]]} is marked as two different classes.")
        return places, classes


@dataclass(frozen=True)
class Lesson:
    """What a `Learner` made of some marks."""

    learner: Learner
    classifier: Classifier
    #: Every mark's place and class.
    places: np.ndarray
    codes: np.ndarray
    #: The positions among them of the classifier's marks.
    kept: np.ndarray

    def predict(self, rows: Rows | None = None) -> np.ndarray:
        """Rows × classes. A marked row is certain, and one without data is missing."""
        places = self.learner.place if rows is None else self.learner.place[np.asarray(rows, np.intp)]
        n_classes = len(self.classifier.constant)
        probability = np.full((len(places), n_classes), np.nan, np.float32)
        probability[places >= 0] = self._probability(places[places >= 0])
        codes = np.full(len(self.learner.rows) + 1, -1, np.int16)
        codes[self.places] = self.codes
        marked = np.flatnonzero(codes[places] >= 0)
        probability[marked] = np.eye(n_classes)[codes[places[marked]]]
        return probability

    def _probability(self, places: np.ndarray) -> np.ndarray:
        """The classifier's, allowing for the tissue that so few marks have missed."""
        classifier, defaults = self.classifier, self.learner.defaults
        missed = np.float32(
            defaults.missed * np.exp(-classifier.marks.clicks.sum() / defaults.settling_clicks)
        )
        is_marked = np.isfinite(classifier.constant)
        evenly = (is_marked / is_marked.sum()).astype(np.float32)
        return (1 - missed) * classifier.probability(self.learner.sources, places) + missed * evenly

    def questions(self, n: int, leave_out: Rows = ()) -> np.ndarray:
        """Up to `n` unmarked rows, the most useful first. Any first few are a good batch."""
        learner = self.learner
        sample = learner.sample(np.r_[self.places, learner.places_of(leave_out)], n)
        if not len(sample):
            return sample
        probability = self.classifier.probability(learner.sources, sample)
        chosen = choose_questions(
            self.classifier, learner.sources.at(sample), probability, n, learner.defaults
        )
        return learner.rows[sample[chosen]]

    @cached_property
    def accuracy(self) -> float:
        """The estimated share of the unmarked tissue that is labelled right, or NaN with too few marks."""
        sample = self.learner.known_sample(self.places)
        if not len(sample):  # All is marked, or else unknown.
            return float(len(self.places) > 0)
        clicks, defaults = self.classifier.marks.clicks, self.learner.defaults
        if clicks.sum() < defaults.fewest_clicks or np.mean(clicks >= defaults.fewest_in_a_class) <= 0.5:
            return np.nan
        return float(self._probability(sample).max(axis=1).mean())

    @cached_property
    def doubted(self) -> Doubted:
        """The marks that the others contradict."""
        validated = self.classifier.validated
        # In a transfer, the marks of other tables come last.
        wrong = chance_of_slip(validated, self.classifier.marks, self.learner.defaults.slip)[: len(self.kept)]
        order = np.argsort(-wrong, kind="stable")[
            : np.count_nonzero(wrong > self.learner.defaults.least_doubt)
        ]
        rows = self.learner.rows[self.places[self.kept[order]]]
        return Doubted(rows, validated[order].argmax(axis=1), wrong[order])

    @property
    def worth(self) -> dict[str, float]:
        """Each measurement's share of the kernels' weights."""
        weights = self.classifier.weights.covariance.weights
        shares: dict[str, float] = {}
        for source, weight in weights.items():
            name = EXPRESSION if source.measurement == ABUNDANT else source.measurement
            shares[name] = shares.get(name, 0) + weight / sum(weights.values())
        return shares
