"""Checks that nuclei and locations are registered, by their outlines and by the spots' library sizes."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .defaults import DEFAULTS
from .errors import Misaligned

_ALIGNMENT = DEFAULTS.alignment
# The most cells across the masks that are slid over each other.
_GRID = 192
_ORIENTATIONS = {
    "be shifted": [[1, 0], [0, 1]],
    "have x and y swapped": [[0, 1], [1, 0]],
    "have y flipped": [[1, 0], [0, -1]],
    "have x flipped": [[-1, 0], [0, 1]],
    "have both x and y flipped (a half turn)": [[-1, 0], [0, -1]],
    "have x and y swapped and one flipped (a quarter turn)": [[0, -1], [1, 0]],
    "have x and y swapped and one flipped (three quarter turns)": [[0, 1], [-1, 0]],
    "have x and y swapped and both flipped": [[0, -1], [-1, 0]],
}


class Overlap(NamedTuple):
    """The share of the nuclei that are near a location, and of the locations that are near a nucleus."""

    nuclei: float
    locations: float

    @property
    def missed(self) -> float:
        return 2 - self.nuclei - self.locations


def require_aligned(
    nuclei: np.ndarray,
    locations: np.ndarray,
    pitch: float,
    what: str,
    library_sizes: np.ndarray | None = None,
) -> str | None:
    """Refuse nuclei that lie on the locations far better in another frame, or hardly at all.

    Returns a remark where one set covers only part of the other, which a crop or a subset explains. Where
    spots have `library_sizes`, such nuclei must also follow those.
    """
    # Wide enough that a location inside the tissue has a nucleus near, however few there are.
    radius = pitch * max(_ALIGNMENT.min_radius, np.sqrt(2 * len(locations) / len(nuclei)))
    outlines = _Outlines(nuclei, locations, radius)
    given = outlines.overlap(np.eye(2), np.zeros(2))
    found = f"{given.nuclei:.0%} of {what} fall on the locations"
    has_outlines = min(len(nuclei), len(locations)) >= _ALIGNMENT.min_points
    if given.missed > _ALIGNMENT.slight_gain and has_outlines:
        cause, better = outlines.best_frame(given)
        if cause is not None:
            raise Misaligned(
                f"{found} as given, against {better.nuclei:.0%} in another frame that fits the tissue's "
                f"outline: they seem to {cause}. Correct their coordinates, or the image's."
            )
    if given.nuclei < _ALIGNMENT.min_nuclei and given.locations < _ALIGNMENT.nearly_all_locations:
        raise Misaligned(
            f"Only {found}: they span {_span(nuclei)}, and the locations {_span(locations)}. They may be at "
            "another scale (see nuclei_scale and image_scale in sm.read), shifted, or from another section."
        )
    if given.locations < _ALIGNMENT.min_locations and has_outlines:
        raise Misaligned(
            f"Only {given.locations:.0%} of the locations are near any of {what}. They may be from another "
            "section. If they are from a crop, keep only its locations, or pass check_alignment=False."
        )
    agreement = (
        None if library_sizes is None else _agreement_with_counts(nuclei, locations, pitch, library_sizes)
    )
    if agreement is not None and agreement < _ALIGNMENT.min_z_score:
        unrelated = f"Spots with more of {what} than their neighbours have no more counts, as they would"
        if min(given) >= _ALIGNMENT.same_outline:
            return f"{unrelated} if both were of one section, in one frame: check an overlay."
        raise Misaligned(
            f"{unrelated} in one section, and the outlines differ: {found}, and {given.locations:.0%} of the "
            "locations are near any. They seem to be from another section. If an overlay shows that they are "
            "not, pass check_alignment=False."
        )
    if given.nuclei < _ALIGNMENT.partial:
        return f"Only {found}. That is right if the locations cover part of the tissue: check an overlay."
    if given.locations < _ALIGNMENT.partial:
        return f"Only {given.locations:.0%} of the locations are near any of {what}: check an overlay."
    return None


def _agreement_with_counts(
    nuclei: np.ndarray, spots: np.ndarray, pitch: float, library_sizes: np.ndarray
) -> float | None:
    """The z-score of the rank correlation of nuclei and library size, or None if it can say nothing.

    Both are compared with their neighbours', since any two smooth maps are often correlated by chance.
    """
    from scipy.stats import spearmanr

    tree = KDTree(nuclei, balanced_tree=False)
    rows = np.flatnonzero((tree.query(spots)[0] < pitch / 2) & (library_sizes > 0))
    if len(rows) < _ALIGNMENT.min_points or not np.ptp(library_sizes[rows]):
        return None
    numbers = tree.query_ball_point(spots[rows], _ALIGNMENT.spot_radius * pitch, return_length=True)
    k = _ALIGNMENT.n_neighbours
    neighbours = KDTree(spots[rows]).query(spots[rows], k + 1)[1][:, 1:]

    def excess(values: np.ndarray) -> np.ndarray:
        return values - values[neighbours].mean(axis=1)

    # Numbers that vary no more than chance makes them tell nothing of the tissue.
    poisson = (k + 1) / k * numbers.mean()
    if excess(numbers).var() <= poisson * (1 + _ALIGNMENT.overdispersion_z_score * np.sqrt(2 / len(rows))):
        return None
    correlation = spearmanr(excess(np.sqrt(numbers)), excess(np.log(library_sizes[rows]))).statistic
    return float(correlation * np.sqrt(len(rows)))


class _Outlines:
    """Both sets of points, ready to be compared under many maps of the nuclei."""

    def __init__(self, nuclei: np.ndarray, locations: np.ndarray, radius: float) -> None:
        self.trees = KDTree(nuclei, balanced_tree=False), KDTree(locations, balanced_tree=False)
        self.nuclei = _sample(nuclei)
        self.locations = _sample(locations)
        self.radius = radius

    def overlap(self, linear: np.ndarray, shift: np.ndarray) -> Overlap:
        zoom = np.sqrt(abs(np.linalg.det(linear)))
        back = (self.locations - shift) @ np.linalg.inv(linear).T
        to_location = self.trees[1].query(self.nuclei @ linear.T + shift, distance_upper_bound=self.radius)[0]
        to_nucleus = self.trees[0].query(back, distance_upper_bound=self.radius / zoom)[0]
        return Overlap(np.isfinite(to_location).mean(), np.isfinite(to_nucleus).mean())

    def best_frame(self, given: Overlap) -> tuple[str | None, Overlap]:
        """Name the swap, flip, shift or scale that clearly beats the given frame, if one does."""
        tried = {}
        zoom = self._best_zoom()
        # Tissue that overflows the locations would fit them better if it shrank a little.
        if given.locations < _ALIGNMENT.covered or zoom < _ALIGNMENT.overflow_scale:
            scaled = f"be at another scale, {1 / zoom:.3g} times the locations' (nuclei_scale={zoom:.3g})"
            tried[scaled] = self.overlap(zoom * np.eye(2), np.zeros(2))
        for cause, matrix in _ORIENTATIONS.items():
            linear = np.array(matrix, float)
            tried[cause] = self.overlap(linear, self._best_shift(linear))
        # A symmetric outline fits several frames alike. The simplest, which come first, then win.
        least = min(overlap.missed for overlap in tried.values())
        cause, best = next(item for item in tried.items() if item[1].missed <= least + _ALIGNMENT.tie)
        # A slight gain counts only for a mirror image: it is what remains once shifts have had their turn.
        mirrored = best.missed < _ALIGNMENT.max_missed_ratio * tried["be shifted"].missed
        gain = _ALIGNMENT.slight_gain if mirrored else _ALIGNMENT.clear_gain
        gain = max(gain, _ALIGNMENT.min_locations_gained / len(self.locations))
        most_missed = min(_ALIGNMENT.max_missed_ratio * given.missed, given.missed - gain)
        clear = min(best) >= _ALIGNMENT.min_overlap and best.missed < most_missed
        # Nuclei that cover only a part can always be slid over more locations. That finds no more of them.
        explains = best.nuclei > given.nuclei + _ALIGNMENT.slight_gain / 2 or cause not in _ORIENTATIONS
        return cause if clear and explains else None, best

    def _best_zoom(self) -> float:
        """A scale about the origin, as between two resolutions of one image."""
        guess = _extent(self.locations) / (_extent(self.nuclei) or self.radius)
        zooms = max(guess, 1e-9) * np.geomspace(*_ALIGNMENT.scale_range, _ALIGNMENT.n_scales)
        return min(zooms, key=lambda zoom: self.overlap(zoom * np.eye(2), np.zeros(2)).missed)

    def _best_shift(self, linear: np.ndarray) -> np.ndarray:
        """Slide one outline over the other, at every offset at once."""
        from scipy.signal import correlate

        moved = self.nuclei @ linear.T
        cell = max(
            self.radius / 3, *(np.ptp(points, axis=0).max() / _GRID for points in (moved, self.locations))
        )
        (fixed, fixed_origin), (moving, moving_origin) = (
            self._mask(p, cell) for p in (self.locations, moved)
        )
        peak = np.unravel_index(
            correlate(fixed, moving, method="fft").argmax(), np.add(fixed.shape, moving.shape) - 1
        )
        return fixed_origin - moving_origin + (np.subtract(peak, moving.shape) + 1) * cell

    def _mask(self, points: np.ndarray, cell: float) -> tuple[np.ndarray, np.ndarray]:
        from scipy.ndimage import gaussian_filter

        origin = points.min(axis=0) - 3 * cell
        index = ((points - origin) / cell).astype(int)
        mask = np.zeros(index.max(axis=0) + 4)
        mask[tuple(index.T)] = 1
        return gaussian_filter(mask, 1.5), origin


def _sample(points: np.ndarray) -> np.ndarray:
    """Take the same points whatever their order."""
    ordered = points[np.lexsort(points.T)]
    return ordered[np.random.default_rng(0).permutation(len(points))[: _ALIGNMENT.max_points]]


def _extent(points: np.ndarray) -> float:
    return float(np.hypot(*np.ptp(np.quantile(points, [0.02, 0.98], axis=0), axis=0)))


def _span(points: np.ndarray) -> str:
    left, top = points.min(axis=0)
    right, bottom = points.max(axis=0)
    return f"x {left:.6g} to {right:.6g} and y {top:.6g} to {bottom:.6g}"
