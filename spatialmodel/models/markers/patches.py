"""Halves each group of each section again and again, and sums Gaussian kernels over the patches."""

from typing import NamedTuple

import numpy as np

from ...core.compiled import compiled
from .defaults import DEFAULTS


class Patches(NamedTuple):
    """A forest of binary trees. Roots come first, and children after their parent."""

    #: Each patch's first child, or -1. The second child is the next patch.
    child: np.ndarray
    centre: np.ndarray
    #: The variance of a patch's coordinates, averaged over the axes.
    spread: np.ndarray
    #: Each location's smallest patch.
    leaf: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, root: np.ndarray, mass: np.ndarray, leaf_size: np.ndarray) -> "Patches":
        """Cut each patch across its long axis, through its centre of `mass`, down to its root's `leaf_size`.

        No step looks at the axes of the frame or the order of the rows.
        """
        levels = []
        start = 0
        leaf = root.astype(np.int32)
        rows = np.arange(len(root))
        patch = root
        while len(rows):
            n = len(leaf_size)
            centre, covariance = _moments(points[rows], patch, mass[rows], n)
            variances, axes = np.linalg.eigh(covariance)
            cut = (np.bincount(patch, minlength=n) > leaf_size) & (variances[:, -1] > 1e-6)
            first = 2 * (np.cumsum(cut) - 1)
            start += n
            levels.append((np.where(cut, start + first, -1), centre, variances.mean(axis=1)))
            rows = rows[cut[patch]]
            patch = patch[cut[patch]]
            beyond = np.einsum("ij,ij->i", points[rows] - centre[patch], axes[:, :, -1][patch]) > 0
            patch = first[patch] + beyond
            leaf_size = np.repeat(leaf_size[cut], 2)
            leaf[rows] = start + patch
        child, centre, spread = (np.concatenate(part) for part in zip(*levels, strict=True))
        return cls(child, centre, spread, leaf)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum a value of the locations over each patch."""
        return _sum_upwards(self.child, np.bincount(self.leaf, values, len(self.child)))

    def kernel_sums(
        self, weights: np.ndarray, scale: float, root_pairs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return Σ wᵢ wⱼ exp(−dᵢⱼ² / 2 scale²) within each patch, and between each pair of roots.

        `weights` has a column of `totals` for each sum wanted.
        """
        own = np.arange(len(self.child))
        halves = np.where(self.child[:, None] >= 0, self.child[:, None] + [0, 1], own[:, None])
        pairs = np.vstack([halves, root_pairs])
        limits = DEFAULTS.covariance.far, DEFAULTS.covariance.blob_widening
        sums = _pair_sums(self.child, self.centre, self.spread, weights, scale, pairs, *limits)
        within = sums[: len(own)] * np.where(self.child >= 0, 2, 1)[:, None]
        return np.column_stack([_sum_upwards(self.child, part.copy()) for part in within.T]), sums[len(own) :]


def _moments(
    points: np.ndarray, patch: np.ndarray, mass: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    share = mass / np.bincount(patch, mass, n)[patch]
    centre = np.column_stack([np.bincount(patch, share * axis, n) for axis in points.T])
    offsets = (points - centre[patch]).T
    covariance = np.zeros((n, len(offsets), len(offsets)))
    for a, b in zip(*np.tril_indices(len(offsets)), strict=True):  # `eigh` reads the lower triangle.
        covariance[:, a, b] = np.bincount(patch, share * offsets[a] * offsets[b], n)
    return centre, covariance


@compiled
def _sum_upwards(child: np.ndarray, values: np.ndarray) -> np.ndarray:
    for patch in range(len(child) - 1, -1, -1):
        if child[patch] >= 0:
            values[patch] += values[child[patch]] + values[child[patch] + 1]
    return values


@compiled
def _pair_sums(
    child: np.ndarray,
    centre: np.ndarray,
    spread: np.ndarray,
    weights: np.ndarray,
    scale: float,
    pairs: np.ndarray,
    far: float,
    blob_widening: float,
) -> np.ndarray:
    """Descend until two patches are small beside the kernel, then treat each as a Gaussian blob."""
    sums = np.zeros((len(pairs), weights.shape[1]))
    n_axes = centre.shape[1]
    stack = np.zeros((len(child) + 2, 2), np.int64)
    for k in range(len(pairs)):
        stack[0, 0] = pairs[k, 0]
        stack[0, 1] = pairs[k, 1]
        depth = 1
        while depth:
            depth -= 1
            a = stack[depth, 0]
            b = stack[depth, 1]
            width = scale * scale + spread[a] + spread[b]
            distance = 0.0
            for axis in range(n_axes):
                distance += (centre[a, axis] - centre[b, axis]) ** 2.0
            if distance > far * width:
                continue
            if child[a] < 0 or (child[b] >= 0 and spread[b] > spread[a]):
                a, b = b, a
            if child[a] >= 0 and width > blob_widening * scale * scale:
                for half in range(2):
                    stack[depth, 0] = child[a] + half
                    stack[depth, 1] = b
                    depth = depth + 1
                continue
            correlation = np.exp(-distance / (2 * width)) * (scale * scale / width) ** (n_axes / 2)
            for column in range(weights.shape[1]):
                sums[k, column] += correlation * weights[a, column] * weights[b, column]
    return sums
