"""From chains to the groups of a `Fit`."""

import numpy as np
import xarray as xr

from ...core.slots import categorical
from ...inference.gibbs import Chains
from ...spatial.patches import summing
from .problem import Problem
from .totals import count_contacts
from .zones import CONFIDENT, by_size, call_labels, merge_islands, number_zones

PARAMETERS = ("mean", "variance", "covariance", "shares")


def summarize(problem: Problem, chains: Chains, min_island: int) -> dict[str, xr.Dataset]:
    assert chains.probability is not None
    locations, k = problem.locations, problem.start.n_domains
    labels = call_labels(chains.probability, keep_all=not problem.fixed)[locations.site]
    if min_island > 1:
        labels = merge_islands(labels, locations.layout.graph, min_island)
    # Labels are numbered by size, but a transfer keeps those of its source.
    order = np.arange(k) if problem.fixed else by_size(np.bincount(labels, minlength=k))
    names = np.array([str(i + 1) for i in range(k)], dtype=object)
    posterior = chains.posterior.isel(domain=order, missing_dims="ignore").assign_coords(domain=names)
    estimates = _by_location(problem, np.argsort(order)[labels], chains.probability[:, order], names)
    if locations.classes:
        posterior = posterior.assign_coords(cell_type=np.array(locations.classes, dtype=object))
        estimates = estimates.merge(_composition(posterior["composition"]), join="exact", compat="equals")
    if locations.genes is not None:
        estimates["used"] = xr.DataArray(np.ones(len(locations.genes), bool), {"gene": locations.genes})
    estimates["trace"] = ("chain", "draw"), chains.sample_stats["lp"].to_numpy()
    estimates = estimates.assign({**chains.diagnostics.data_vars, **problem.selection.data_vars})
    estimates.attrs = _choices(problem, chains)
    centres = posterior[[name for name in PARAMETERS if name in posterior]].mean(["chain", "draw"])
    mixture = problem.reduction if problem.fixed else problem.reduction.assign(centres.data_vars)
    if problem.fixed and not locations.classes:
        posterior = posterior.drop_vars("shares", errors="ignore")
    return {
        "estimates": estimates,
        "posterior": posterior,
        "sample_stats": chains.sample_stats,
        "mixture": mixture,
    }


def _by_location(
    problem: Problem, labels: np.ndarray, probability: np.ndarray, names: np.ndarray
) -> xr.Dataset:
    layout, probability = problem.locations.layout, probability[problem.locations.site]
    uncertain = probability.max(axis=1) < CONFIDENT
    zones = number_zones(uncertain, layout.graph)
    members = summing(labels)
    members.resize(len(names), len(labels))
    graph = layout.graph
    contacts = count_contacts(labels, graph.indptr, graph.indices, graph.data, len(names)).astype(np.int64)
    contacts[np.diag_indices(len(names))] //= 2
    variables = {
        "value": categorical("location", labels, names),
        "confidence": ("location", probability[np.arange(len(labels)), labels]),
        "zone": ("location", uncertain),
        "zone_id": categorical("location", zones, range(1, zones.max() + 2)),
        "probability": (("location", "domain"), probability),
        "contacts": (("domain", "other_domain"), contacts),
        "sizes": (("domain", "section"), (members @ summing(layout.sections).T).toarray().astype(np.int64)),
    }
    sections = np.array(layout.section_names, dtype=object)
    return xr.Dataset(variables, {"domain": names, "other_domain": names, "section": sections})


def _composition(draws: xr.DataArray) -> xr.Dataset:
    flat = draws.to_numpy().reshape(-1, *draws.shape[2:])
    lower, upper = np.quantile(flat, [0.025, 0.975], axis=0)
    richer = np.stack([(flat[:, [k]] > flat).mean(axis=0) for k in range(flat.shape[1])])
    dims = ("domain", "cell_type")
    variables = {
        "composition_mean": (dims, flat.mean(axis=0)),
        "composition_lower": (dims, lower),
        "composition_upper": (dims, upper),
        "composition_richer": (("domain", "other_domain", "cell_type"), richer),
    }
    return xr.Dataset(variables, {"cell_type": draws["cell_type"]})


def _choices(problem: Problem, chains: Chains) -> dict[str, object]:
    specification = problem.specification
    return {
        "n_domains": problem.start.n_domains,
        "n_sites": len(problem.field),
        **problem.recipe._asdict(),
        "covariance": specification.covariance,
        "temper": specification.temper,
        "image_weight": float(specification.image_weight),
        "density": specification.density,
        "overdispersion": specification.overdispersion,
        "strength": float(problem.start.strength),
        "chain_agreement": chains.agreement,
        "from_counts": problem.locations.genes is not None,
        **{name: float(value) for name, value in problem.selection.attrs.items() if np.isfinite(value)},
    }
