"""What each class looks like in the whole tissue, marked or not: a normal likelihood of the expression.

The process knows only the marks. Taken as each location's prior, it lets EM learn class means, a shared
covariance and the classes' shares from thousands of locations. Their log ratio is linear in the expression.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from .defaults import MarkDefaults
from .sources import EXPRESSION, Points, Source


@dataclass(frozen=True)
class Discriminant:
    """A linear score for each class, with its own coefficients in each section."""

    #: Sections × columns × classes for each source, and sections × classes.
    slopes: dict[Source, np.ndarray]
    intercepts: np.ndarray

    @classmethod
    def of(
        cls,
        points: Points,
        prior: np.ndarray,
        codes: np.ndarray,
        n_strokes: np.ndarray,
        defaults: MarkDefaults,
    ) -> "Discriminant":
        """`prior` has each point's log probabilities. The last points are marks, of the classes `codes`.

        `n_strokes` has a count for each section.
        """
        n_sections = len(n_strokes)
        sources = [own for own in points.values if own.measurement == EXPRESSION]
        sources = [own for own in sources if own.steps <= defaults.local_steps]
        values = np.hstack([points.values[source] for source in sources])
        n_points, n_classes = prior.shape
        moments = (values.T @ values).astype(float) / n_points
        moments += (defaults.ridge * moments.diagonal().mean() or 1) * np.eye(len(moments))
        members = [(own, np.flatnonzero(points.sections == own)) for own in np.unique(points.sections)]
        marked_shares = (np.bincount(codes, minlength=n_classes) + 1) / (len(codes) + n_classes)
        # Without marks to hold them, a section's shares can run away to one class.
        share_power = defaults.share_power * (n_strokes[:, None] > 0)
        powers = defaults.expression_power / np.sqrt(1 + n_strokes / defaults.halving_strokes)

        scores = np.zeros(prior.shape, np.float32)
        sizes = np.zeros((n_sections, 1, n_classes))
        sums = np.zeros((n_sections, len(moments), n_classes))
        for _ in range(defaults.n_rounds):
            probability = softmax(prior + scores, axis=1)
            probability[n_points - len(codes) :] = np.eye(n_classes)[codes]
            for section, rows in members:
                sizes[section] = probability[rows].sum(axis=0)
                sums[section] = values[rows].T @ probability[rows]
            totals = sizes.sum(axis=0) + 1e-9
            common = sums.sum(axis=0) / totals
            means = (sums + defaults.borrowed * common) / (sizes + defaults.borrowed)
            # Σ p (x − mean)(x − mean)ᵀ, from the sums.
            explained = np.tensordot(sums - sizes * means / 2, means, axes=([0, 2], [0, 2])) / n_points
            factor = cho_factor(moments - explained - explained.T)
            slopes = np.stack(np.hsplit(cho_solve(factor, np.hstack(list(means))), n_sections))
            slopes *= powers[:, None, None]
            shares = (sizes + defaults.borrowed * totals / n_points)[:, 0]
            shares = shares / shares.sum(axis=1, keepdims=True) + defaults.least_share
            intercepts = share_power * np.log(shares / marked_shares) - (slopes * means).sum(1) / 2
            slopes = slopes.astype(np.float32)
            for section, rows in members:
                scores[rows] = values[rows] @ slopes[section] + intercepts[section]
        by_source = dict(zip(sources, np.split(slopes, len(sources), axis=1), strict=True))
        return cls(by_source, intercepts.astype(np.float32))

    def linear_part(self, points: Points) -> np.ndarray:
        """From the sources that the points have."""
        scores = np.zeros((len(points.sections), self.intercepts.shape[1]), np.float32)
        sections = np.flatnonzero(np.bincount(points.sections))
        for section in sections:
            rows = slice(None) if len(sections) == 1 else np.flatnonzero(points.sections == section)
            for source, slopes in self.slopes.items():
                if source in points.values:
                    scores[rows] += points.values[source][rows] @ slopes[section]
        return scores

    def __call__(self, points: Points) -> np.ndarray:
        return self.linear_part(points) + self.intercepts[points.sections]
