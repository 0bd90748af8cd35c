"""Reduces a few genes' counts to sums that add up over sections, and tests the genes by those sums."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .. import spatial
from ..defaults import DEFAULTS as MARKERS
from ..genes import Fits, describe
from ..solver import Pooled, solve
from ..support import Partition
from ..table import Status
from .curves import Binned, curves, describe_curves
from .defaults import DEFAULTS
from .scores import Shapes, Sums, shape_scores, shape_tests


class Tests(NamedTuple):
    """What the tests of all genes share, in one table or in several that are combined."""

    #: Each bin's mean value, which is missing for an empty one, and its place.
    centre: np.ndarray
    place: np.ndarray
    shapes: Shapes
    candidates: spatial.Candidates
    n_locations: int
    #: Whether the column was fitted to these counts.
    is_fitted: bool


class Shared(NamedTuple):
    """What every block of a table's genes needs."""

    tests: Tests
    #: Sections × bins: the cell of the geometry's regression, or -1. Each piece of tissue is a section here.
    cells: np.ndarray
    sections: np.ndarray
    graph: sp.csr_array
    geometry: spatial.Geometry
    #: Only for a column that was fitted to these counts: its bands.
    partition: Partition | None


class GeneSums(NamedTuple):
    """By gene: the sufficient statistics of its tests and its curve."""

    binned: Binned
    #: From `shape_scores` and `spectrum_sums`.
    scores: np.ndarray
    spectrum: np.ndarray
    #: The numbers of locations with a count; of those, if the fit converged; and in sections with a count.
    n_seen: np.ndarray
    n_converged: np.ndarray
    n_covered: np.ndarray


def gene_sums(counts: sp.csc_array, pooled: Pooled, shared: Shared) -> GeneSums:
    geometry = shared.geometry
    full = solve(pooled, geometry.regression, test=False)
    sums = Sums.of(pooled.counts, full.dispersion, geometry.regression, shared.cells)
    coverage = describe(counts, shared.sections, shared.sections, geometry.sizes).coverage
    n_seen = np.diff(counts.indptr)
    spectrum = spatial.spectrum_sums(counts, full, geometry)
    # The spline never settles where a gene is absent from a stretch, but the residuals that are needed do.
    has_fit = np.isfinite(spectrum).all(axis=(1, 2)) & ~pooled.is_too_large
    return GeneSums(
        Binned(sums.observed.sum(axis=1), sums.third.sum(axis=1), sums.expected, sums.observed.sum(axis=2)),
        shape_scores(sums, shared.tests.shapes.values),
        spectrum,
        n_seen,
        n_seen * has_fit,
        (n_seen > 0) * coverage * len(shared.sections),
    )


def gene_tests(sums: GeneSums, tests: Tests) -> Fits:
    """Test a few genes, and draw their curves."""
    effect, variance = shape_tests(sums.scores)
    coverage = np.where(sums.n_covered > 0, sums.n_covered / tests.n_locations, 1)
    errors = spatial.spatial_errors(
        sums.spectrum, effect, variance, tests.candidates, coverage, fitted=tests.is_fitted, intervals=False
    )
    inflation = errors.nugget + errors.field / variance
    filled = np.isfinite(tests.centre)
    observed, third, expected, by_section = sums.binned
    binned = Binned(observed[:, filled], third[:, filled], expected[:, :, filled], by_section)
    logs, log_errors = curves(binned, tests.place[filled], tests.shapes, inflation)

    status = np.where(sums.n_converged > 0, Status.OK, Status.NOT_CONVERGED)
    status[sums.n_seen < MARKERS.min_locations] = Status.TOO_SPARSE
    status[sums.n_seen == 0] = Status.NO_COUNTS
    stored = stored_bins(logs.shape[1])
    fits = errors._asdict() | describe_curves(logs, log_errors, tests.centre[filled])
    fits |= {"effect": effect, "variance": variance, "inflation": inflation, "status": status}
    return fits | {"curve": logs[:, stored], "curve_se": log_errors[:, stored]}


def stored_bins(n_bins: int) -> np.ndarray:
    """The bins at which a curve is kept, among those that are not empty."""
    return np.unique(np.rint(np.linspace(0, n_bins - 1, DEFAULTS.n_positions)).astype(int))
