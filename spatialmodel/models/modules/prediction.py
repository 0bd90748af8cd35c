"""Maps at places that were not measured. A point's value does not depend on which others are asked for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ...inference.backend import Host
from .defaults import ModuleDefaults
from .frame import Frame, turned
from .grid import effective_range
from .periodogram import Correlation, GaussianProcess
from .results import migrated
from .solvers import GridSolver

# On the grid, a new point is a location whose observation has this share of the typical precision.
UNOBSERVED = 1e-9
_POINTS_AT_ONCE = 4_096


def predict(
    factors: xr.Dataset, section: int, coordinates: np.ndarray, kernel: Correlation, defaults: ModuleDefaults
) -> xr.Dataset:
    """Condition each module's process on one section's evidence, from a fit's `factors` group."""
    factors = migrated(factors)
    known = factors.isel(location=factors["section_index"].to_numpy() == section, section=section)
    points = np.concatenate([known["coordinates"].to_numpy(), coordinates]) / float(known["pitch"])
    precision = known["location_precision"].to_numpy()
    n = len(precision)
    frame = Frame.build(points[:n], np.zeros(n, int), precision, defaults.grid)
    new = turned(points, np.pad(precision, (0, len(coordinates))), defaults.grid.n_turns)[n:]
    solve: Callable[..., np.ndarray] = partial(_on_grid, defaults=defaults)
    if n <= defaults.grid.predict_exactly_up_to:
        solve = _exactly
    mean, variance = np.empty((2, len(new), factors.sizes["module"]))
    for column in range(factors.sizes["module"]):
        module = known.isel(module=column)
        process = GaussianProcess(*(float(module[name]) for name in ("scale", "smooth", "nugget")))
        evidence = module["observed"].to_numpy(), float(module["weight"]) * precision
        mean[:, column], variance[:, column] = solve(frame, *evidence, process, kernel, new)
    mean += known["level"].to_numpy()
    dims = ("point", "module")
    return xr.Dataset({"value": (dims, mean), "sd": (dims, np.sqrt(variance))}, {"module": factors["module"]})


def _exactly(
    frame: Frame,
    observed: np.ndarray,
    precision: np.ndarray,
    process: GaussianProcess,
    kernel: Correlation,
    new: np.ndarray,
) -> np.ndarray:
    def covariance(others: np.ndarray) -> np.ndarray:
        return process.smooth * kernel(cdist(frame.points, others), process.length_scale)

    root = cholesky(covariance(frame.points) + np.diag(process.nugget + 1 / precision), lower=True)
    whitened = solve_triangular(root, observed, lower=True)
    moments = []
    for first in range(0, len(new), _POINTS_AT_ONCE):
        cross = solve_triangular(root, covariance(new[first : first + _POINTS_AT_ONCE]), lower=True)
        left = np.maximum(process.smooth - np.sum(cross**2, axis=0), 0)
        moments.append([whitened @ cross, process.nugget + left])
    return np.concatenate(moments, axis=1)


def _on_grid(
    frame: Frame,
    observed: np.ndarray,
    precision: np.ndarray,
    process: GaussianProcess,
    kernel: Correlation,
    new: np.ndarray,
    defaults: ModuleDefaults,
) -> np.ndarray:
    """Points out of the tissue's range keep the prior, and stay off the grid."""
    cutoff = effective_range(kernel, process.length_scale, defaults.grid)
    near = np.isfinite(KDTree(frame.points[frame.on_grid]).query(new, distance_upper_bound=cutoff)[0])
    added = (0, int(near.sum()))
    points = np.concatenate([frame.points, new[near]])
    on_grid = np.pad(frame.on_grid, added, constant_values=True)
    both = Frame(points, np.pad(frame.section, added), on_grid, defaults.grid)
    precision = np.pad(precision, added, constant_values=UNOBSERVED * np.median(precision))
    solver = GridSolver(both, kernel, Host(), replace(defaults, nugget=False), measured=frame)
    posterior = solver.solve(np.pad(observed, added), precision, process, None, final=True)
    moments = np.outer([0, process.smooth + process.nugget], np.ones(len(new)))
    moments[:, near] = posterior.mean[len(observed) :], posterior.variance[len(observed) :]
    return moments
