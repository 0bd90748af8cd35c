"""Learning from marks on arrays: a `Learner` is built once, and gives a `Lesson` for any set of marks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from ...core.errors import InputError
from ...core.runtime import by_rows
from ...spatial.layout import Layout
from .defaults import MarkDefaults
from .process import Covariance, inverse, left_out, weigh
from .questions import most_telling
from .sources import Points, Sources
from .strokes import find_strokes, thin

Rows = np.ndarray | Sequence[int]
#: Kernels are evaluated at this many locations at once, which stay in the processor's cache.
_BLOCK = 512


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

    def learn(self, rows: Rows, codes: Rows, n_classes: int) -> "Lesson":
        """Learn from marks: rows of the tissue, each with a class from 0 to `n_classes` − 1."""
        places, classes = self._checked(np.asarray(rows, np.intp), np.asarray(codes, np.intp), n_classes)
        strokes = find_strokes(places, classes, self.layout.graph)
        kept = thin(strokes, classes, self.defaults.most_marks)
        marks = Marks(self.sources.at(places[kept]), classes[kept], strokes[kept])
        return Lesson(self, Classifier.of(marks, n_classes, self.defaults), places, classes, kept)

    def first_questions(self, n: int, leave_out: Rows = ()) -> np.ndarray:
        """Typical and varied rows, to ask about before two classes have marks."""
        candidates = self.sample(self.places_of(leave_out))[: max(n, self.defaults.n_candidates)]
        if not len(candidates):
            return candidates
        points = self.sources.at(candidates)
        weights = dict.fromkeys(points.values, 1 / len(points.values))
        prior = Covariance(weights, self.defaults.within_section)(points, points)
        chosen = most_telling(prior, self.defaults.noise, np.ones(len(candidates), np.float32), n)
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

    def _checked(self, rows: np.ndarray, codes: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        """The usable marks, once each and in the shuffled order."""
        if rows.shape != codes.shape or rows.ndim != 1:
            raise InputError("Each mark needs one row and one class.")
        if ((rows < 0) | (rows >= len(self.usable)) | (codes < 0) | (codes >= n_classes)).any():
            raise InputError(f"Marks need rows below {len(self.usable):,} and classes below {n_classes}.")
        keys = np.unique(self._rank[self.places_of(rows)] * n_classes + codes[self.usable[rows]])
        ranks, classes = np.divmod(keys, n_classes)
        places = self.shuffled[ranks]
        if len(twice := places[1:][np.diff(ranks) == 0]):
            raise InputError(f"Row {self.rows[twice[0]]} is marked as two different classes.")
        if len(np.unique(classes)) < 2:
            raise InputError("Marks of at least two classes are needed, on locations that have data.")
        return places, classes


class Marks(NamedTuple):
    """The marks that a classifier rests on."""

    points: Points
    codes: np.ndarray
    strokes: np.ndarray


@dataclass(frozen=True)
class Classifier:
    """The posterior, given some marks."""

    marks: Marks
    covariance: Covariance
    noise: float
    #: The inverse of the marks' covariance, and its product with their targets.
    precision: np.ndarray
    solved: np.ndarray
    #: Added to the scores: minus infinity for a class without marks.
    offsets: np.ndarray
    sharpness: float
    #: Each mark's probabilities when its stroke is left out.
    validated: np.ndarray

    @classmethod
    def of(cls, marks: Marks, n_classes: int, defaults: MarkDefaults) -> "Classifier":
        points, codes, strokes = marks
        present = np.bincount(codes, minlength=n_classes) > 0
        targets = np.eye(n_classes)[codes] - present / present.sum()
        noise = np.eye(len(codes)) + (strokes[:, None] == strokes)
        unweighted = Covariance({}, defaults.within_section)
        few = thin(strokes, codes, defaults.most_weighing)
        some = points.take(few)
        parts = [
            *(unweighted.of_source(source, some, some) for source in some.values),
            noise[few][:, few] / 2,
        ]
        medians = np.r_[np.full(len(some.values), 1 / len(some.values)), defaults.noise]
        *weights, level = weigh(np.array(parts), targets[few][:, present], medians, defaults)
        covariance = Covariance(dict(zip(points.values, weights, strict=True)), defaults.within_section)
        precision = inverse(covariance(points, points) + 1 + level * noise / 2)[0]
        offsets = np.where(present, 0, -np.inf)
        scores = left_out(precision, targets, strokes)
        sharpness = _sharpness(scores, offsets, marks, defaults)
        validated = softmax(sharpness * scores + offsets, axis=1)
        solved = precision @ targets
        return cls(marks, covariance, level, precision, solved, offsets, sharpness, validated)

    def scores(self, points: Points) -> np.ndarray:
        """The part of the posterior mean that the sources of these points give."""
        solved = self.solved.astype(np.float32)
        blocks = by_rows(
            lambda rows: self.covariance(points.take(rows), self.marks.points) @ solved,
            len(points.sections),
            _BLOCK,
        )
        return np.concatenate([np.empty((0, solved.shape[1]), np.float32), *blocks])

    def probability(self, sources: Sources, places: np.ndarray) -> np.ndarray:
        sites, site = np.unique(sources.site[places], return_inverse=True)
        scores = self.scores(sources.own.take(places)) + self.scores(sources.smooth.take(sites))[site]
        constant = (self.sharpness * self.solved.sum(axis=0) + self.offsets).astype(np.float32)
        return softmax(np.float32(self.sharpness) * scores + constant, axis=1)

    def posterior_covariance(self, points: Points) -> np.ndarray:
        across = self.covariance(points, self.marks.points) + 1.0
        return (self.covariance(points, points) + 1 - across @ self.precision @ across.T).astype(np.float32)


def _sharpness(scores: np.ndarray, offsets: np.ndarray, marks: Marks, defaults: MarkDefaults) -> float:
    weights = 1 / np.bincount(marks.strokes)[marks.strokes]

    def cost(log: float) -> float:
        own = softmax(np.exp(log) * scores + offsets, axis=1)[np.arange(len(scores)), marks.codes]
        prior = ((log - np.log(defaults.sharpness)) / defaults.sharpness_spread) ** 2 / 2
        return float(prior - weights @ np.log((1 - defaults.slip) * own + defaults.slip / len(offsets)))

    return float(np.exp(minimize_scalar(cost, bounds=(-1, 4), options={"xatol": 0.01}).x))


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
        n_classes = len(self.classifier.offsets)
        probability = np.full((len(places), n_classes), np.nan, np.float32)
        probability[places >= 0] = self.classifier.probability(self.learner.sources, places[places >= 0])
        codes = np.full(len(self.learner.rows) + 1, -1, np.int16)
        codes[self.places] = self.codes
        marked = np.flatnonzero(codes[places] >= 0)
        probability[marked] = np.eye(n_classes)[codes[places[marked]]]
        return probability

    def questions(self, n: int, leave_out: Rows = ()) -> np.ndarray:
        """Up to `n` unmarked rows, the most useful first. Any first few are a good batch."""
        learner = self.learner
        sample = learner.sample(np.r_[self.places, learner.places_of(leave_out)], n)
        if not len(sample):
            return sample
        leading = np.sort(self.classifier.probability(learner.sources, sample), axis=1)
        doubt = 1 - leading[:, -1] + leading[:, -2]
        uncertain = np.argsort(-doubt, kind="stable")[: max(n, len(sample) // 2)]
        candidates = np.sort(uncertain)[: max(n, learner.defaults.n_candidates)]
        covariance = self.classifier.posterior_covariance(learner.sources.at(sample[candidates]))
        chosen = most_telling(covariance, self.classifier.noise, doubt[candidates], n)
        return learner.rows[sample[candidates[chosen]]]

    @cached_property
    def accuracy(self) -> float:
        """The estimated share of the unmarked tissue that is labelled right."""
        sample = self.learner.sample(self.places)
        probability = self.classifier.probability(self.learner.sources, sample)
        return float(probability.max(axis=1).mean()) if len(sample) else 1.0

    @cached_property
    def doubted(self) -> Doubted:
        """The marks that the others contradict."""
        validated = self.classifier.validated
        own = validated[np.arange(len(validated)), self.classifier.marks.codes]
        slip = self.learner.defaults.slip / validated.shape[1]
        wrong = slip * (1 - own) / (slip + (1 - self.learner.defaults.slip) * own)
        order = np.argsort(-wrong, kind="stable")[
            : np.count_nonzero(wrong > self.learner.defaults.least_doubt)
        ]
        rows = self.learner.rows[self.places[self.kept[order]]]
        return Doubted(rows, validated[order].argmax(axis=1), wrong[order])

    @property
    def worth(self) -> dict[str, float]:
        """Each measurement's share of the kernels' weights."""
        weights = self.classifier.covariance.weights
        shares = dict.fromkeys((source.measurement for source in weights), 0.0)
        for source, weight in weights.items():
            shares[source.measurement] += float(weight / sum(weights.values()))
        return shares
