"""Turns finished factorizations into the groups of a `Fit`.

`estimates` is what users read. `factors` has what a transfer needs, by gene, and what a prediction needs, by
location and section. Lengths there are in pitches.
"""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from ...core.fit import Fit
from ...inference.variational import Optimum
from ...spatial.layout import Layout
from ...spatial.moran import moran_pvalues
from .expression import Expression
from .factorization import Factorization
from .membership import inclusion_probabilities
from .residuals import PooledResiduals
from .screening import lack_baseline, status

BY_LOCATION = ("location", "factor")
BY_GENE = ("gene", "factor")
#: What a prediction needs for each section and module.
BY_SECTION = ["weight", "scale", "smooth", "nugget", "level"]
#: What a transfer copies from the fit's estimates, and what it computes with.
BY_MODULE = ["loading", "pip", "reproducibility", "status"]
FOR_TRANSFER = ["fold", "mean", "mean_total", "within_sd", "module_factor"]
#: The power of a map's scale that each variable carries.
_POWERS = {
    "value": 1,
    "observed": 1,
    "level": 1,
    "loading": -1,
    "fold": -1,
    "smooth": 2,
    "nugget": 2,
    "weight": -2,
}


def collect_maps(result: Optimum[Factorization], layout: Layout) -> xr.Dataset:
    """Every factor's map, at the scale at which it was fitted."""
    state = result.state
    state.finish()
    numpy = state.backend.numpy
    maps = numpy(state.means)
    observed = numpy(state.observed).T
    precision = numpy(state.location_precision)
    variance = np.reshape([numpy(posterior.variance) for posterior in state.maps], maps.shape)
    processes = [posterior.process for posterior in state.maps]
    # Shallow locations count for less, but a few deep ones must not be all that counts.
    trust = precision / (precision + np.median(precision))
    centred = (observed - np.average(observed, axis=0, weights=trust)) * np.sqrt(trust)[:, None]
    energy = maps**2 @ state.scaled.location_precision / len(precision)
    explained = energy * np.sum(state.loadings**2, axis=1) / max(state.scaled.variance.sum(), 1e-300)
    return xr.Dataset(
        {
            "value": (BY_LOCATION, maps.T),
            "sd": (BY_LOCATION, np.sqrt(variance).T),
            "observed": (BY_LOCATION, observed),
            "location_precision": ("location", precision),
            "weight": ("factor", state.weights),
            "scale": ("factor", np.array([process.length_scale for process in processes])),
            "smooth": ("factor", np.array([process.smooth for process in processes])),
            "nugget": ("factor", np.array([float(process.nugget) for process in processes])),
            "level": ("factor", np.zeros(len(maps))),
            "variance_explained": ("factor", explained),
            "pvalue": ("factor", moran_pvalues(centred, layout.graph) if len(maps) else np.empty(0)),
            "elbo": ("iteration", result.elbo),
            "converged": result.converged,
        }
    )


def collect_genes(state: Factorization, expression: Expression) -> xr.Dataset:
    """Every factor's genes, with inclusion probabilities that allow for correlated residuals."""
    scaled = state.scaled
    loadings = state.loadings
    if scaled.response is not None and len(loadings):
        # A loading is an average over the sections where the map varies.
        maps = state.backend.numpy(state.means) ** 2 * scaled.depth
        energy = np.array([np.bincount(scaled.sections, row) for row in maps]) + 1e-300
        loadings = loadings * (energy @ scaled.response) / energy.sum(axis=1, keepdims=True)
    pip = state.pip
    reproducibility = np.zeros(len(loadings))
    if len(loadings):
        residuals = PooledResiduals(state)
        reproducibility = residuals.reproducibility()
        if state.defaults.screen and state.prior is not None:
            pip = inclusion_probabilities(state, state.prior, residuals.variance_inflation())
    statuses = [
        status(row, expression.classes, score, lacks, state.defaults)
        for row, score, lacks in zip(loadings, reproducibility, lack_baseline(state, pip), strict=True)
    ]
    return xr.Dataset(
        {
            "loading": (BY_GENE, loadings.T),
            "fold": (BY_GENE, loadings.T / scaled.unit[:, None]),
            "pip": (BY_GENE, pip.T),
            "mean": ("gene", scaled.unit**2),
            "mean_total": scaled.counts.margins.location_totals.mean(),
            "within_sd": ("factor", state.backend.numpy(state.means).std(axis=1)),
            "reproducibility": ("factor", reproducibility),
            "status": ("factor", np.array(statuses, dtype=object)),
        },
        {"gene": expression.genes},
    )


def with_confinement(genes: xr.Dataset, confined: np.ndarray) -> xr.Dataset:
    """Give the modules that few sections have that as their status, unless they are technical."""
    status = genes["status"].to_numpy()
    is_technical = np.array([name.startswith("technical") for name in status], bool)
    return genes.assign(status=("module", np.where((confined == "") | is_technical, status, confined)))


def on_all_locations(groups: dict[str, xr.Dataset], mapped: np.ndarray) -> dict[str, xr.Dataset]:
    """Add the locations that were not `mapped`, with missing values."""
    rows = {"location": np.arange(len(mapped))}
    return {
        name: group.assign_coords(location=np.flatnonzero(mapped)).reindex(rows).drop_vars("location")
        for name, group in groups.items()
    }


def standardise(factors: xr.Dataset) -> xr.Dataset:
    """Order the factors by variance explained. Each gets a map of unit variance and a positive top gene."""
    factors = factors.isel(factor=np.argsort(-factors["variance_explained"].to_numpy(), kind="stable"))
    loading = factors["loading"].to_numpy()
    leader = np.take_along_axis(loading, np.abs(loading).argmax(axis=0)[None], axis=0)[0]
    size = np.maximum(factors["value"].to_numpy().std(axis=0), 1e-100)
    return rescaled(factors, xr.DataArray(np.where(leader < 0, -1, 1) / size, dims="factor"))


def at_unit_variance(maps: xr.Dataset, genes: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
    """Scale each module so that its map has a variance of 1 over all sections."""
    by_module = 1 / np.maximum(maps["value"].to_numpy().std(axis=0), 1e-100)
    by_factor = np.ones(genes.sizes["factor"])
    by_factor[genes["module_factor"]] = by_module
    by = xr.DataArray(by_module, dims="module")
    return rescaled(maps, by), rescaled(rescaled(genes, by), xr.DataArray(by_factor, dims="factor"))


def rescaled(results: xr.Dataset, by: xr.DataArray) -> xr.Dataset:
    """The same fit with each map multiplied by a number."""
    changes = {name: by**power for name, power in _POWERS.items()} | {"sd": abs(by), "within_sd": abs(by)}
    changed = [name for name in changes if name in results and by.dims[0] in results[name].dims]
    return results.assign({name: results[name] * changes[name] for name in changed})


def joined(sections: Sequence[xr.Dataset], layout: Layout) -> xr.Dataset:
    """The maps of separate sections in the table's order, with their summaries over all sections."""
    sizes = np.array([len(rows) for rows in layout.members])
    by_section = xr.concat([part.drop_dims(["location", "iteration"]) for part in sections], "section")
    whole = by_section[BY_SECTION]
    for name in ("value", "sd", "observed", "location_precision"):
        values = sections[0][name].to_numpy()
        if len(sections) > 1:
            values = np.empty((sizes.sum(), *values.shape[1:]))
            for rows, part in zip(layout.members, sections, strict=True):
                values[rows] = part[name]
        whole[name] = sections[0][name].dims, values
    share = xr.DataArray(sizes / sizes.sum(), dims="section")
    n_updates = max(part.sizes["iteration"] for part in sections)
    traces = [np.pad(part["elbo"], (0, n_updates - part.sizes["iteration"]), "edge") for part in sections]
    return whole.assign(
        variance_explained=(by_section["variance_explained"] * share).sum("section", min_count=1),
        pvalue=np.minimum(by_section["pvalue"].min("section") * len(sections), 1),
        elbo=("iteration", np.sum(traces, axis=0)),
        converged=by_section["converged"].all(),
    )


def as_groups(maps: xr.Dataset, genes: xr.Dataset, layout: Layout) -> dict[str, xr.Dataset]:
    """Lay out `joined` maps and the modules' genes."""
    # Each section has a say in a module's length scale as far as the module varies there.
    sizes = xr.DataArray([len(rows) for rows in layout.members], dims="section")
    sizes = sizes.where(maps["level"].notnull())
    smooth = maps["smooth"] * sizes
    total = smooth.sum("section", min_count=1)
    pitches = (maps["scale"] ** (smooth / total)).prod("section").where(total.notnull())
    estimates = maps[["value", "sd", "variance_explained", "pvalue", "elbo", "converged"]]
    estimates = estimates.assign(genes[BY_MODULE]).assign(
        mean=genes["mean"],
        length_scale=pitches * float(np.median(layout.pitch)),
        length_scale_pitches=pitches,
        spatial_share=total / (smooth + maps["nugget"] * sizes).sum("section", min_count=1),
    )
    factors = maps[["observed", "location_precision", *BY_SECTION]]
    factors = factors.assign(genes[FOR_TRANSFER]).assign(
        coordinates=(("location", "axis"), layout.coordinates),
        section_index=("location", layout.sections.astype(float)),
        pitch=("section", layout.pitch),
    )
    names = np.array([f"module_{number + 1}" for number in range(genes.sizes["module"])], dtype=object)
    return {
        "estimates": estimates.assign_coords(module=names),
        "factors": factors.assign_coords(module=names, section=np.array(layout.section_names, dtype=object)),
    }


def stored_genes(fit: Fit) -> xr.Dataset:
    """What a transfer reads from a fit. Nothing in it is by location."""
    factors = migrated(fit["factors"].drop_dims("location", errors="ignore"))
    estimates = fit.estimates
    if "status" not in estimates:  # Format 1.
        n_modules = estimates.sizes["module"]
        estimates["reproducibility"] = "module", np.full(n_modules, np.nan)
        estimates["status"] = "module", np.full(n_modules, "not assessed", dtype=object)
    return factors[FOR_TRANSFER].assign(estimates[BY_MODULE]).drop_vars("module")


def migrated(factors: xr.Dataset) -> xr.Dataset:
    """The `factors` group in today's layout. Format 1 had no levels, and one process for all sections."""
    if "mean" in factors:
        return factors
    # It stored loading = fold · √mean. A gene without loadings says nothing about any level.
    squares = (factors[["loading", "fold"]] ** 2).sum("factor")
    mean = squares["loading"] / squares["fold"].where(squares["fold"] > 0)
    by_factor = [name for name in ("observed", *BY_SECTION) if name in factors]
    modules = factors[by_factor].isel(factor=factors["module_factor"])
    modules["level"] = xr.zeros_like(modules["weight"])
    by_section = modules[BY_SECTION].expand_dims(section=factors["section"].to_numpy())
    factors = factors.assign(within_sd=("factor", np.ones(factors.sizes["factor"])))
    return factors.assign(modules).assign(by_section).assign(mean=mean, mean_total=np.nan)
