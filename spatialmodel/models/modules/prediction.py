"""Maps at places that were not measured."""

import numpy as np
import xarray as xr

from ...inference.backend import Host
from ...profiles.frame import Frame
from .results import processes
from .solvers import make_solver
from .spectrum import Correlation

# A new point is a location whose observation has this share of the typical precision.
UNOBSERVED = 1e-9


def predict(factors: xr.Dataset, section: int, coordinates: np.ndarray, kernel: Correlation) -> xr.Dataset:
    """Condition each module's process on one section's evidence, from a fit's `factors` group."""
    known = factors.isel(location=factors["section_index"].to_numpy() == section)
    points = np.concatenate([known["coordinates"].to_numpy(), coordinates]) / float(factors["pitch"][section])
    precision, n_new = known["location_precision"].to_numpy(), len(coordinates)
    precision = np.pad(precision, (0, n_new), constant_values=UNOBSERVED * np.median(precision))
    solver = make_solver(
        "auto", Frame.build(points, np.zeros(len(points), int), precision), kernel, Host(), nugget=False
    )
    mean, variance = np.empty((2, n_new, factors.sizes["module"]))
    for column, index in enumerate(factors["module_factor"].to_numpy()):
        factor, process = known.isel(factor=index), processes(factors)[index]
        observed = np.pad(factor["observed"].to_numpy(), (0, n_new))
        posterior = solver.solve(observed, float(factor["weight"]) * precision, process, None, final=True)
        mean[:, column], variance[:, column] = posterior.mean[-n_new:], posterior.variance[-n_new:]
    dims = ("point", "module")
    return xr.Dataset({"value": (dims, mean), "sd": (dims, np.sqrt(variance))}, {"module": factors["module"]})
