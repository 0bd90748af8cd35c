"""Removes a shift between sections without assuming that they hold the same domains.

Centring each section would move a domain that only one has onto the others' domains. Instead each
section is summarised by landmarks, and shifted so that as many distinct ones as possible coincide.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ...spatial.patches import summing
from .search import k_means

_LANDMARKS, _SAMPLE = 24, 5_000


class Landmarks(NamedTuple):
    """Typical points of an embedding, and the root mean square distance of locations from theirs."""

    points: np.ndarray
    radius: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Landmarks":
        values = values[:: _stride(len(values))].astype(np.float64)
        count = int(np.clip(len(values) // 20, 1, _LANDMARKS))
        groups = k_means(values, count, np.random.default_rng(0))
        points = summing(groups, mean=True) @ values
        return cls(points, float(np.sqrt(((values - points[groups]) ** 2).sum(axis=1).mean())))

    @property
    def spread(self) -> float:
        """The root mean square distance of the landmarks from their mean."""
        return float(np.sqrt(self.points.var(axis=0).sum()))

    def joined(self, other: "Landmarks", shift: np.ndarray) -> "Landmarks":
        """Add those of another section's landmarks that are new."""
        points = other.points - shift
        new = cdist(points, self.points).min(axis=1) > self.radius
        return Landmarks(np.vstack([self.points, points[new]]), self.radius)


def _stride(n: int) -> int:
    return -(-n // _SAMPLE)


def find_shift(own: Landmarks, reference: Landmarks) -> np.ndarray:
    """What to subtract from a section to lay it over the reference."""
    width = 2 * max(own.radius, reference.radius, 1e-9) ** 2

    def closeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.exp(-cdist(first, second, "sqeuclidean") / width)

    # A crowd of landmarks counts as one, so that a large domain cannot outvote two small ones.
    own_weight, weight = (1 / closeness(side.points, side.points).sum(axis=1) for side in (own, reference))
    differences = (own.points[:, None] - reference.points).reshape(-1, own.points.shape[1])
    weights = np.outer(own_weight, weight).ravel()
    shifts = differences[np.argsort(-(closeness(differences, differences) @ weights))[:200]]
    for _ in range(20):
        pull = closeness(shifts, differences) * weights
        shifts = pull @ differences / pull.sum(axis=1, keepdims=True)
    matched, size = closeness(shifts, differences) @ weights, np.linalg.norm(shifts, axis=1)
    shift = shifts[np.where(matched > 0.75 * matched.max(), size, np.inf).argmin()]
    # A section of one domain can be laid over any domain, so it is believed only if it is close already.
    if own.spread < 0.5 * reference.spread < np.linalg.norm(shift):
        return np.zeros_like(shift)
    return shift


def align(
    values: np.ndarray, members: list[np.ndarray], reference: Landmarks | None
) -> tuple[np.ndarray, Landmarks]:
    """Each section's shift, and the landmarks of all. Without a reference, the most varied section is it."""
    own = [Landmarks.of(values[rows[:: _stride(len(rows))]]) for rows in members]
    shifts = np.zeros((len(own), values.shape[1]))
    order = list(np.argsort([-marks.spread for marks in own], kind="stable"))
    known = own[order.pop(0)] if reference is None else reference
    for section in order:
        shifts[section] = find_shift(own[section], known)
        if reference is None and len(known.points) < 4 * _LANDMARKS:
            known = known.joined(own[section], shifts[section])
    return shifts, known
