"""Turns a finished factorization into the groups of a `Fit`."""

import numpy as np
import xarray as xr

from .expression import Expression
from .factorization import Factorization
from .screening import autocorrelation_pvalues
from .spectrum import Process

MAP, GENE = ("location", "factor"), ("gene", "factor")


def collect(state: Factorization, expression: Expression) -> xr.Dataset:
    """Every factor, at the scale at which it was fitted. Lengths are in pitches."""
    numpy, scaled, n = state.backend.numpy, expression.scaled, len(expression.layout.sections)
    factors = state.maps
    posteriors = [factor.posterior for factor in factors]

    def columns(rows: list[np.ndarray], length: int) -> np.ndarray:
        return np.reshape(rows, (len(factors), length)).T

    maps, precision = numpy(state.means), numpy(state.location_precision)
    observed = columns([numpy(factor.observed) for factor in factors], n)
    # Shallow locations count for less, but a few deep ones must not be all that counts.
    trust = np.sqrt(precision / (precision + np.median(precision)))
    centred = observed - np.average(observed, axis=0, weights=trust**2)
    noise = state.gene_precision
    explained = (maps**2 @ scaled.location_precision / n) * np.sum(state.loadings**2, axis=1)
    return xr.Dataset(
        {
            "value": (MAP, maps.T),
            "sd": (MAP, np.sqrt(columns([numpy(posterior.variance) for posterior in posteriors], n))),
            "observed": (MAP, observed),
            "loading": (GENE, state.loadings.T),
            "fold": (GENE, state.loadings.T / scaled.unit[:, None]),
            "pip": (GENE, state.pip.T),
            "weight": ("factor", np.array([factor.weight for factor in factors])),
            "scale": ("factor", np.array([posterior.process.length_scale for posterior in posteriors])),
            "smooth": ("factor", np.array([posterior.process.smooth for posterior in posteriors])),
            "nugget": ("factor", np.array([posterior.process.nugget for posterior in posteriors])),
            "variance_explained": ("factor", explained / max(scaled.variance.sum(), 1e-300)),
            "pvalue": ("factor", autocorrelation_pvalues(centred.T * trust, expression.layout.graph)),
            "location_precision": ("location", precision),
            "gene_precision": ("gene", noise),
        },
        {"gene": expression.genes},
    )


def processes(factors: xr.Dataset) -> tuple[Process, ...]:
    """Each factor's prior, as `collect` stored it."""
    return tuple(map(Process, *(factors[name].to_numpy().tolist() for name in ("scale", "smooth", "nugget"))))


def standardise(factors: xr.Dataset) -> xr.Dataset:
    """Order the factors by variance explained. Each gets a map of unit variance and a positive top gene."""
    factors = factors.isel(factor=np.argsort(-factors["variance_explained"].to_numpy(), kind="stable"))
    loading = factors["loading"].to_numpy()
    leader = np.take_along_axis(loading, np.abs(loading).argmax(axis=0)[None], axis=0)[0]
    size = xr.DataArray(np.maximum(factors["value"].to_numpy().std(axis=0), 1e-100), dims="factor")
    signed = size * np.where(leader < 0, -1, 1)
    changes = {"value": 1 / signed, "observed": 1 / signed, "sd": 1 / size, "loading": signed, "fold": signed}
    changes |= {"weight": size**2, "smooth": size**-2, "nugget": size**-2}
    return factors.assign({name: factors[name] * by for name, by in changes.items()})


def as_groups(factors: xr.Dataset, chosen: np.ndarray, expression: Expression) -> dict[str, xr.Dataset]:
    """`estimates` has the modules. `factors` has what transfer and prediction need, hidden ones included."""
    layout, modules = expression.layout, factors.isel(factor=chosen).rename(factor="module")
    estimates = modules[["value", "sd", "loading", "pip", "variance_explained", "pvalue"]].assign(
        length_scale=modules["scale"] * float(np.median(layout.pitch)),
        length_scale_pitches=modules["scale"],
        spatial_share=modules["smooth"] / (modules["smooth"] + modules["nugget"]),
    )
    names = np.array([f"module_{number + 1}" for number in range(len(chosen))], dtype=object)
    rest = factors.drop_vars(["value", "sd", "variance_explained", "pvalue"]).assign(
        coordinates=(("location", "axis"), layout.coordinates),
        section_index=("location", layout.sections.astype(float)),
        pitch=("section", layout.pitch),
        module_factor=("module", chosen),
    )
    return {
        "estimates": estimates.assign_coords(module=names),
        "factors": rest.assign_coords(module=names, section=np.array(layout.section_names, dtype=object)),
    }
