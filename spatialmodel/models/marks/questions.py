"""Chooses the locations whose answers would help most."""

import numpy as np

from .classifier import Classifier
from .defaults import MarkDefaults
from .process import distances
from .sources import EXPRESSION, Points

#: Past this many, further questions simply go by their doubt.
_MOST_WEIGHED = 200


def choose_questions(
    classifier: Classifier, points: Points, probability: np.ndarray, n: int, defaults: MarkDefaults
) -> np.ndarray:
    """The positions of `n` of the points, which come in a random order.

    First comes tissue that is like nothing marked, and each section that has no mark.
    """
    leading = np.sort(probability, axis=1)
    doubt = 1 - leading[:, -1] + leading[:, -2]
    ranked = np.argsort(-doubt, kind="stable")
    doubtful = np.sort(ranked[: max(n, int(len(doubt) * defaults.doubtful_share))])[: defaults.n_candidates]
    unlike = _unlike_the_marks(points, classifier.marks.points, defaults)
    sections, firsts = np.unique(points.sections[ranked], return_index=True)
    unasked = np.setdiff1d(sections, np.r_[classifier.marks.points.sections, points.sections[unlike]])
    first = np.r_[unlike, ranked[np.sort(firsts[np.isin(sections, unasked)])]]

    candidates = np.r_[first, doubtful[~np.isin(doubtful, first)]]
    covariance = classifier.posterior_covariance(points.take(candidates))
    chosen = most_telling(covariance, classifier.weights.noise, doubt[candidates], n, n_given=len(first))
    return np.r_[candidates[chosen], ranked[~np.isin(ranked, candidates[chosen])]][:n]


def most_telling(
    covariance: np.ndarray, noise: float, doubt: np.ndarray, n: int, n_given: int = 0
) -> np.ndarray:
    """Choose points in turn, each of them in doubt and able to move the most others that are.

    The covariance is conditioned on each choice, so that the next is unlike it. The first `n_given` points
    are chosen as they come.
    """
    covariance = covariance.copy()
    chosen: list[int] = []
    for turn in range(min(n, len(doubt), _MOST_WEIGHED)):
        variance = np.abs(covariance.diagonal()) + np.float32(noise)
        gain = doubt * (np.abs(covariance) @ doubt) / np.sqrt(variance)
        gain[chosen] = -1
        chosen.append(best := turn if turn < n_given else int(gain.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return np.array(chosen, np.intp)


def _unlike_the_marks(points: Points, marks: Points, defaults: MarkDefaults) -> np.ndarray:
    """A typical point of each sizeable group that lies far from every mark, the farthest first."""
    scales = (source for source in points.values if source.measurement == EXPRESSION)
    source = min(scales, key=lambda own: abs(own.steps - defaults.novelty_steps))
    values = points.values[source]
    nearest = distances(values, marks.values[source]).min(axis=1)
    far = np.flatnonzero(nearest > defaults.novelty * np.median(nearest))[: defaults.n_candidates]
    between = distances(values[far], values[far])
    left = nearest[far]
    least = defaults.least_novel * defaults.novelty * np.median(nearest) * len(nearest)
    chosen = []
    for _ in range(min(len(far), _MOST_WEIGHED)):
        gain = np.maximum(left - between, 0).sum(axis=1)
        if gain.max() <= least:
            break
        chosen.append(best := gain.argmax())
        left = np.minimum(left, between[best])
    return far[np.array(chosen, np.intp)]
