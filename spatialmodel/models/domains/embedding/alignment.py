"""Lays sections over each other without assuming that they hold the same domains.

Centring moves a domain that only one section has onto the others' domains. So each section is summarised
by landmarks, and where another shift makes far more of them coincide, that shift is taken.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ....spatial.patches import summing
from ..kmeans import k_means

#: Landmarks are taken from scores that were pooled by this many steps.
POOLING = 2
_LANDMARKS = 24
_SAMPLE = 5_000
#: The further share of a section's landmarks that a shift must match, to be preferred to the usual one.
_CLEARLY_BETTER = 0.25


class Landmarks(NamedTuple):
    """Typical points of an embedding, and the root mean square distance of locations from theirs."""

    points: np.ndarray
    radius: float

    @classmethod
    def of(cls, values: np.ndarray, most: int = _LANDMARKS) -> Landmarks:
        values = values[:: -(-len(values) // _SAMPLE)].astype(np.float64)
        groups = k_means(values, int(np.clip(len(values) // 20, 1, most)), np.random.default_rng(0))
        points = summing(groups, mean=True) @ values
        return cls(points, float(np.sqrt(((values - points[groups]) ** 2).sum(axis=1).mean())))

    @property
    def spread(self) -> float:
        """The root mean square distance of the landmarks from their mean."""
        return float(np.sqrt(self.points.var(axis=0).sum()))

    def joined(self, other: Landmarks, shift: np.ndarray) -> Landmarks:
        """Add those of another section's landmarks that are new."""
        points = other.points - shift
        new = cdist(points, self.points).min(axis=1) > self.radius
        return Landmarks(np.vstack([self.points, points[new]]), self.radius)

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Each point's distance from the nearest blend of two landmarks, such as a border gives."""
        to_landmark = cdist(points, self.points, "sqeuclidean")
        length = cdist(self.points, self.points, "sqeuclidean")
        along = (to_landmark[:, :, None] - to_landmark[:, None] + length) / 2
        share = np.clip(along / np.maximum(length, 1e-12), 0, 1)
        squared = to_landmark[:, :, None] - 2 * share * along + share**2 * length
        return np.sqrt(np.maximum(squared.min(axis=(1, 2)), 0))


def find_shift(own: Landmarks, reference: Landmarks, usual: np.ndarray) -> np.ndarray:
    """What to subtract from a section to lay it over the reference. `usual` lists the likely answers."""
    width = 2 * max(own.radius, reference.radius, 1e-9) ** 2

    def closeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.exp(-cdist(first, second, "sqeuclidean") / width)

    # A crowd of landmarks counts as one, so that a large domain cannot outvote two small ones.
    own_weight, weight = (1 / closeness(side.points, side.points).sum(axis=1) for side in (own, reference))
    differences = (own.points[:, None] - reference.points).reshape(-1, own.points.shape[1])
    weights = np.outer(own_weight / own_weight.sum(), weight).ravel()

    def matched(shifts: np.ndarray) -> np.ndarray:
        return closeness(shifts, differences) @ weights

    likely = usual[matched(usual).argmax()]
    # A section of one kind of tissue can be laid over any domain.
    if own.spread < 0.5 * reference.spread:
        return likely
    shifts = differences[np.argsort(-matched(differences), kind="stable")[:200]]
    for _ in range(20):
        pull = closeness(shifts, differences) * weights
        shifts = pull @ differences / pull.sum(axis=1, keepdims=True)
    shares = matched(shifts)
    size = np.linalg.norm(shifts - likely, axis=1)
    best = np.where(shares > 0.75 * shares.max(), size, np.inf).argmin()
    return shifts[best] if shares[best] > matched(likely[None])[0] + _CLEARLY_BETTER else likely


def batch_offsets(pooled: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """Batches × components: what to subtract from each. They are laid over the most varied one in turn."""
    means = summing(batch, mean=True) @ pooled
    if len(means) == 1:
        return np.zeros(means.shape)
    own = [Landmarks.of(pooled[batch == code] - mean) for code, mean in enumerate(means)]
    shifts = np.zeros(means.shape)
    first, *others = np.argsort([-landmarks.spread for landmarks in own], kind="stable")
    known = own[first]
    for code in others:
        shifts[code] = find_shift(own[code], known, np.zeros((1, pooled.shape[1])))
        if len(known.points) < 4 * _LANDMARKS:
            known = known.joined(own[code], shifts[code])
    return means + shifts - shifts[batch].mean(axis=0)
