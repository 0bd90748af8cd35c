"""Lays sections over each other without assuming that they hold the same tissue in the same shares.

Centring would put a section that is nearly all tumour on the others' stroma. So along the main axis the
two ends are aligned, whatever lies at each. And each section is summarised by landmarks: where another shift
makes far more of them coincide, that shift is taken.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ....spatial.patches import summing
from ..defaults import AlignmentDefaults
from ..kmeans import k_means

#: Enough for the solver to converge.
_BLENDING_STEPS = 30


class Landmarks(NamedTuple):
    """Typical points of an embedding, and the root mean square distance of locations from theirs."""

    points: np.ndarray
    radius: float

    @classmethod
    def of(cls, values: np.ndarray, defaults: AlignmentDefaults, most: int | None = None) -> Landmarks:
        values = values[:: -(-len(values) // defaults.sample_size)].astype(np.float64)
        count = np.clip(len(values) // defaults.sites_per_landmark, 1, most or defaults.n_landmarks)
        groups = k_means(values, int(count), np.random.default_rng(0))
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


class Alignment(NamedTuple):
    """Each batch's correction: its offset, and its slope times a site's score on the main axis."""

    #: Batches × axes, both.
    offsets: np.ndarray
    slopes: np.ndarray
    #: The length of a typical batch's own slope.
    usual_slope: float = 0.0

    @classmethod
    def none(cls, n_batches: int, n_axes: int) -> Alignment:
        return cls(np.zeros((n_batches, n_axes)), np.zeros((n_batches, n_axes)))

    def apply(self, scores: np.ndarray, batch: np.ndarray) -> np.ndarray:
        if self.slopes.any():
            scores = scores - scores[:, :1] * self.slopes.astype(np.float32)[batch]
        return scores - self.offsets.astype(np.float32)[batch] if self.offsets.any() else scores


def nearest_blend(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Points × corners: the weights of the nearest convex blend, by the method of Frank and Wolfe."""
    centre = corners.mean(axis=0)
    gram = (corners - centre) @ (corners - centre).T
    products = (points - centre) @ (corners - centre).T
    rows = np.arange(len(points))
    weights = np.eye(len(corners))[(products - gram.diagonal() / 2).argmax(axis=1)]
    for _ in range(_BLENDING_STEPS):
        gradient = weights @ gram - products
        # Weight moves from the worst corner in the blend to the best of all.
        best = gradient.argmin(axis=1)
        worst = np.where(weights > 0, gradient, -np.inf).argmax(axis=1)
        curvature = gram[best, best] + gram[worst, worst] - 2 * gram[best, worst]
        step = (gradient[rows, worst] - gradient[rows, best]) / np.maximum(curvature, 1e-12)
        step = np.minimum(step, weights[rows, worst])
        weights[rows, best] += step
        weights[rows, worst] -= step
    return weights


def centre_by_ends(
    pooled: np.ndarray, reference: np.ndarray, unshifted: float, defaults: AlignmentDefaults
) -> np.ndarray:
    """A batch's mean, but on the main axis the shift that lays its two ends on those of `reference`.

    `reference` has values on that axis. A batch that shows only one end stays as near `unshifted` as it can.
    """
    values = pooled[:, 0].astype(np.float64)
    own, theirs = (_ends(side, defaults) for side in (values, reference))
    slack = max(np.ptp(theirs) / 2 - np.ptp(own), 0)
    shift = np.clip(unshifted, *(own.mean() - theirs.mean() + np.array([-slack, slack])))
    ends = theirs
    for _ in range(defaults.n_rounds if np.ptp(theirs) else 0):
        is_high = reference > ends.mean()
        ends = np.array([reference[~is_high].mean(), reference[is_high].mean()])
    for _ in range(defaults.n_rounds):
        shift = values.mean() - ends[(values - shift > ends.mean()).astype(np.intp)].mean()
    return np.r_[shift, pooled[:, 1:].mean(axis=0, dtype=np.float64)]


def _ends(values: np.ndarray, defaults: AlignmentDefaults) -> np.ndarray:
    return np.quantile(values, [defaults.tail, 1 - defaults.tail])


def slope_of(pooled: np.ndarray) -> np.ndarray:
    """How the other axes change along the main one."""
    centred = pooled - pooled.mean(axis=0, dtype=np.float64)
    products = centred[:, 0] @ centred
    return np.r_[0, products[1:] / max(products[0], 1e-12)]


def capped(slopes: np.ndarray, longest: float) -> np.ndarray:
    """What goes beyond a typical batch's slope is a kind of tissue that the others lack."""
    return slopes * np.minimum(1, longest / np.maximum(np.linalg.norm(slopes, axis=-1, keepdims=True), 1e-12))


class Overlay(NamedTuple):
    """The differences between two sides' landmarks, which show how well any shift lays one on the other."""

    differences: np.ndarray
    weights: np.ndarray
    radius: float

    @classmethod
    def of(cls, own: Landmarks, reference: Landmarks) -> Overlay:
        radius = max(own.radius, reference.radius, 1e-9)
        # A crowd of landmarks counts as one, so that a large domain cannot outvote two small ones.
        own_weight, weight = (
            1 / _closeness(side.points, side.points, radius).sum(axis=1) for side in (own, reference)
        )
        differences = (own.points[:, None] - reference.points).reshape(-1, own.points.shape[1])
        return cls(differences, np.outer(own_weight / own_weight.sum(), weight).ravel(), radius)

    def matched(self, shifts: np.ndarray) -> np.ndarray:
        """For each shift, about the share of one side's kinds of tissue that then lie on the other's."""
        return _closeness(shifts, self.differences, self.radius) @ self.weights


def _closeness(first: np.ndarray, second: np.ndarray, radius: float) -> np.ndarray:
    return np.exp(-cdist(first, second, "sqeuclidean") / (2 * radius**2))


def find_shift(
    own: Landmarks, reference: Landmarks, usual: np.ndarray, defaults: AlignmentDefaults
) -> np.ndarray:
    """What to subtract from a section to lay it over the reference. `usual` lists the likely answers."""
    differences, weights, radius = overlay = Overlay.of(own, reference)
    matched = overlay.matched
    likely = usual[matched(usual).argmax()]
    if own.spread < defaults.least_spread * reference.spread:
        return likely
    shifts = differences[np.argsort(-matched(differences), kind="stable")[: defaults.n_starts]]
    for _ in range(defaults.n_steps):
        pull = _closeness(shifts, differences, radius) * weights
        shifts = pull @ differences / pull.sum(axis=1, keepdims=True)
    shares = matched(shifts)
    size = np.linalg.norm(shifts - likely, axis=1)
    best = np.where(shares > defaults.nearly_as_good * shares.max(), size, np.inf).argmin()
    return shifts[best] if shares[best] > matched(likely[None])[0] + defaults.clearly_better else likely


def align_batches(pooled: np.ndarray, batch: np.ndarray, defaults: AlignmentDefaults) -> Alignment:
    """Lay the batches over the most varied one in turn, unless they lie nearly as well as they are."""
    if not batch.any():
        return Alignment.none(1, pooled.shape[1])
    parts = [pooled[batch == code] for code in range(batch.max() + 1)]
    middles = np.array([_ends(part[:, 0], defaults).mean() for part in parts])
    main_axis = pooled[:, 0] - middles[batch]
    usual = np.array([centre_by_ends(part, main_axis, np.median(middles), defaults) for part in parts])
    own = [Landmarks.of(part - centre, defaults) for part, centre in zip(parts, usual, strict=True)]
    shifts = np.zeros(usual.shape)
    first, *others = np.argsort([-landmarks.spread for landmarks in own], kind="stable")
    known = own[first]
    is_needed = False
    for code in others:
        undone = usual[first] - usual[code]
        likely = 0 * undone
        if own[code].spread < defaults.uniform * known.spread:
            # Its one kind of tissue is probably the kind that it is most like, uncorrected.
            bulk = np.median(own[code].points, axis=0)
            likely = bulk - known.points[cdist([bulk - undone], known.points).argmin()]
        shifts[code] = find_shift(own[code], known, likely[None], defaults)
        corrected, as_it_is = Overlay.of(own[code], known).matched(np.array([shifts[code], undone]))
        is_needed |= as_it_is <= defaults.nearly_as_good * corrected
        if len(known.points) < defaults.most_landmarks:
            known = known.joined(own[code], shifts[code])
    if not is_needed:
        return Alignment.none(len(parts), pooled.shape[1])

    slopes, usual_slope = _own_slopes(parts, np.abs(shifts).sum(axis=1) == 0)
    means = summing(batch, mean=True) @ pooled
    offsets = usual + shifts
    offsets += (means - offsets)[batch].mean(axis=0)
    return Alignment(offsets - means[:, :1] * slopes, slopes, usual_slope)


def _own_slopes(parts: list[np.ndarray], is_free: np.ndarray) -> tuple[np.ndarray, float]:
    """Every patient's tumour has genes of its own, which tilt the main axis in a direction of their own.

    A tilt that two batches share is biology. So a typical one is judged by the most similar batch.
    """
    slopes = np.array([slope_of(part) for part in parts])
    if is_free.sum() < 3:
        return 0 * slopes, 0.0
    distances = cdist(slopes[is_free], slopes[is_free])
    usual = float(np.median(np.sort(distances, axis=1)[:, 1]))
    return is_free[:, None] * capped(slopes - slopes[is_free].mean(axis=0), usual), usual
