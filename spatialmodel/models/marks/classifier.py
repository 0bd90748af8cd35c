"""From marks to calibrated probabilities: the process is the prior, and the discriminant the likelihood."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from .defaults import MarkDefaults
from .discriminant import Discriminant
from .process import Covariance, inverse, left_out, weigh
from .sources import ABUNDANT, POSITION, Points, Source, Sources
from .strokes import thin


class Marks(NamedTuple):
    """The marks that a classifier rests on."""

    points: Points
    codes: np.ndarray
    strokes: np.ndarray

    @property
    def clicks(self) -> np.ndarray:
        """The separate clicks that each marked class's strokes are worth: each, the root of its size."""
        _, firsts, sizes = np.unique(self.strokes, return_index=True, return_counts=True)
        clicks = np.bincount(self.codes[firsts], np.sqrt(sizes))
        return clicks[clicks > 0]


class Weights(NamedTuple):
    """What each source is worth, and the variance of the marks' noise."""

    covariance: Covariance
    noise: float

    @classmethod
    def prior(cls, points: Points, spread_out: float, defaults: MarkDefaults) -> "Weights":
        """`spread_out` is near 0 for a few long strokes, and 1 for clicks or for wholly marked sections."""

        def median(source: Source) -> float:
            # Abundant genes have patches of their own, so they too mislead far from the marks.
            if source.measurement == ABUNDANT:
                return defaults.abundant_weight * spread_out
            is_wide = source.measurement == POSITION or source.steps > defaults.local_steps
            return defaults.wide_weight * spread_out if is_wide else 1

        medians = np.array([median(source) for source in points.values])
        weights = dict(zip(points.values, (medians / medians.sum()).tolist(), strict=True))
        return cls(Covariance(weights, defaults.within_section), defaults.noise)

    @classmethod
    def of(cls, marks: Marks, coverage: float, defaults: MarkDefaults) -> "Weights":
        """Learn from one mark of each stroke, whose others would show only that neighbours are alike.

        `coverage` is the share of their sections that the marks cover.
        """
        n_strokes = len(np.unique(marks.strokes))
        independence = n_strokes / len(marks.codes)
        few = thin(marks.strokes, marks.codes, min(defaults.most_weighing, n_strokes))
        points = marks.points.take(few)
        prior, noise = cls.prior(points, max(coverage, independence), defaults)
        single = (Points({source: values}, points.sections) for source, values in points.values.items())
        parts = np.array([*map(prior.among, single), noise * np.eye(len(few))])
        codes = np.unique(marks.codes[few], return_inverse=True)[1]
        # Long strokes leave few marks, mostly of different classes, which would favour the roughest source.
        spread = defaults.weight_spread * np.sqrt(independence)
        *factors, louder = weigh(parts, _targets(codes, codes.max() + 1), spread).tolist()
        weights = {own: prior.weights[own] * by for own, by in zip(points.values, factors, strict=True)}
        return cls(Covariance(weights, defaults.within_section), noise * louder)


@dataclass(frozen=True)
class Classifier:
    """The posterior, given some marks."""

    marks: Marks
    weights: Weights
    #: The inverse of the marks' covariance.
    precision: np.ndarray
    #: The process's scores are its covariance with the marks times the first, plus the second.
    coefficients: np.ndarray
    constant: np.ndarray
    discriminant: Discriminant
    #: For each section, the power that calibrates the probabilities.
    powers: np.ndarray
    #: Each class's least probability.
    floor: np.ndarray
    #: Each mark's probabilities when its stroke is left out.
    validated: np.ndarray

    @classmethod
    def of(
        cls,
        marks: Marks,
        weights: Weights,
        sample: Points,
        n_classes: int,
        n_sections: int,
        defaults: MarkDefaults,
    ) -> "Classifier":
        """`sample` stands for the unmarked tissue."""
        points, codes, strokes = marks
        covariance, noise = weights
        absent = np.where(np.bincount(codes, minlength=n_classes) > 0, 0, -np.inf).astype(np.float32)
        precision = inverse(covariance.among(points) + 1 + noise * np.eye(len(codes)))[0]
        targets = defaults.sharpness * _targets(codes, n_classes)
        solved = precision @ targets
        at_sample = covariance.times(sample, points, solved) + solved.sum(axis=0)
        prior = np.vstack([at_sample, left_out(precision, targets, strokes)], dtype=np.float32) + absent
        n_strokes = np.bincount(
            points.sections[np.unique(strokes, return_index=True)[1]], minlength=n_sections
        )
        discriminant = Discriminant.of(sample.joined(points), prior, codes, n_strokes, defaults)

        at_marks = discriminant(points)
        contradiction = at_marks - at_marks[np.arange(len(codes)), codes, None]
        targets -= defaults.insistence * contradiction.clip(0, defaults.sharpness)
        solved = precision @ targets
        constant = solved.sum(axis=0).astype(np.float32) + absent
        held_out = left_out(precision, targets, strokes) + at_marks + absent
        power = _calibrating_power(held_out, marks, defaults)
        validated = softmax(power * held_out, axis=1)
        powers = (power * np.where(n_strokes > 0, 1, defaults.unmarked_calibration)).astype(np.float32)
        floor = np.float32(defaults.unexplained) * softmax(absent)
        return cls(marks, weights, precision, solved, constant, discriminant, powers, floor, validated)

    def probability(self, sources: Sources, places: np.ndarray) -> np.ndarray:
        """Places × classes."""
        sites, site = np.unique(sources.site[places], return_inverse=True)
        own = sources.own.take(places)
        scores = self._scores(own) + self._scores(sources.smooth.take(sites))[site]
        scores += self.constant + self.discriminant.intercepts[own.sections]
        return (1 - self.floor.sum()) * softmax(self.powers[own.sections, None] * scores, axis=1) + self.floor

    def _scores(self, points: Points) -> np.ndarray:
        process = self.weights.covariance.times(points, self.marks.points, self.coefficients)
        return process + self.discriminant.linear_part(points)

    def posterior_covariance(self, points: Points) -> np.ndarray:
        """That of the process."""
        covariance = self.weights.covariance
        across = covariance(points, self.marks.points).astype(float) + 1
        return (covariance(points, points) + 1 - across @ self.precision @ across.T).astype(np.float32)


def chance_of_slip(validated: np.ndarray, marks: Marks, slip: float) -> np.ndarray:
    """The probability that each mark is wrong, if a share `slip` of them were given at random."""
    own = validated[np.arange(len(validated)), marks.codes]
    at_random = slip / validated.shape[1]
    return np.where(_can_be_checked(marks), at_random * (1 - own) / (at_random + (1 - slip) * own), 0)


def _can_be_checked(marks: Marks) -> np.ndarray:
    """A stroke that is most of its class defines that class, and the other marks cannot judge it."""
    return 2 * np.bincount(marks.strokes)[marks.strokes] <= np.bincount(marks.codes)[marks.codes]


def _targets(codes: np.ndarray, n_classes: int) -> np.ndarray:
    present = np.bincount(codes, minlength=n_classes) > 0
    return np.eye(n_classes)[codes] - present / present.sum()


def _calibrating_power(held_out: np.ndarray, marks: Marks, defaults: MarkDefaults) -> float:
    """The most probable one, given how well each stroke is predicted from the others."""
    votes = _can_be_checked(marks) / np.bincount(marks.strokes)[marks.strokes]
    at_random = defaults.slip / held_out.shape[1]

    def cost(offset: float) -> float:
        own = softmax(defaults.calibration * np.exp(offset) * held_out, axis=1)[
            np.arange(len(votes)), marks.codes
        ]
        prior = (offset / defaults.calibration_spread) ** 2 / 2
        return float(prior - votes @ np.log(at_random + (1 - defaults.slip) * own))

    return defaults.calibration * float(
        np.exp(minimize_scalar(cost, bounds=(-4, 2), options={"xatol": 0.01}).x)
    )
