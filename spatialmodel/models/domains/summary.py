"""From an engine's result to the groups of a `Fit`."""

from itertools import count, islice

import numpy as np
import xarray as xr

from ...inference.gibbs import Chains
from ...inference.relabel import best_match, overlap
from ...results.slots import categorical, graph_group
from ...spatial.pooling import pool
from .problem import Problem
from .search.consensus import passed_on
from .search.modes import clustering_values
from .status import judge_domains
from .tree import TREE, find_leaves, grow_tree
from .zones import CONFIDENT, at_borders, by_size, call_labels, merge_islands, number_zones


def summarize(problem: Problem, chains: Chains, min_island: int, grid: float | None) -> dict[str, xr.Dataset]:
    assert chains.probability is not None
    defaults = problem.mixture.defaults
    k = problem.start.n_domains
    is_transfer = problem.fixed is not None
    # The chains' labels may have been swapped, and votes, names and parameters go by the start's.
    called = chains.probability.argmax(axis=1).astype(np.uint8)
    matched = np.arange(k) if is_transfer else best_match(overlap(problem.start.labels, called, k))
    within = chains.probability[:, matched]
    probability = _with_votes(within, problem)
    labels = call_labels(probability, keep_all=not is_transfer)
    if min_island > 1 and grid is None:
        labels = merge_islands(labels, problem.data.graph, min_island)
    if problem.field.known is not None:
        labels = np.where(problem.field.known >= 0, problem.field.known, labels)

    order, names = _order_and_names(problem, labels)
    labels = np.argsort(order)[labels]
    posterior = chains.posterior.isel(domain=matched[order], missing_dims="ignore").assign_coords(
        domain=names
    )
    if problem.inputs.image is not None:
        posterior = posterior.assign_coords(cell_type=np.array(problem.inputs.image.classes, dtype=object))
    elif is_transfer:
        posterior = posterior.drop_vars("shares", errors="ignore")

    by_row = labels[problem.data.site]
    if min_island > 1 and grid is not None:
        by_row = merge_islands(by_row, problem.inputs.layout.graph, min_island)
    is_published = defaults.paper_priors
    unmixed = within.max(axis=1) if is_published else at_borders(within[:, order], labels, problem.data.graph)
    estimates = _by_location(problem, by_row, probability[:, order], unmixed, names)
    estimates = estimates.merge(_embedding(problem), join="exact", compat="equals")
    findings = problem.findings.drop_vars("domain", errors="ignore").isel(domain=order, missing_dims="ignore")
    estimates = estimates.assign({**chains.diagnostics.data_vars, **findings.data_vars})
    estimates["status"] = "domain", judge_domains(labels, k, problem.data, problem.inputs, defaults)
    estimates["trace"] = ("chain", "draw"), chains.sample_stats["lp"].to_numpy()
    mixture = problem.learnt
    steps = min(problem.mixture.scale.steps, defaults.summary.tree_steps)
    points = pool(clustering_values(problem.field), problem.data.graph, steps)
    if not is_transfer:
        tree = grow_tree(labels, names, points, defaults.summary)
        estimates = estimates.assign(tree[TREE].data_vars)
        mixture = mixture.assign(tree.drop_vars(TREE).data_vars)
        means = posterior.mean(["chain", "draw"])
        parameters = {
            name: means[name] for name in [*problem.mixture.emission.dims, "shares"] if name in means
        }
        mixture = mixture.isel(domain=order, missing_dims="ignore").assign(parameters)
    # A fit of an earlier format did not keep its splits.
    if "split_centres" in mixture:
        if points.shape[1] < mixture.sizes["column"]:
            # The table lacks one of the fit's modalities, so its leaves go by the expression.
            points = points[:, : problem.data.scores.shape[1]]
        estimates["leaf"] = find_leaves(estimates, mixture, points[problem.data.site])
    estimates.attrs = _choices(problem, chains, grid)
    relearnt = problem.inputs.relearnt
    return {
        **({} if relearnt is None else {"learnt/molecular": relearnt}),
        "estimates": estimates,
        "posterior": posterior,
        "sample_stats": chains.sample_stats,
        "mixture": mixture,
        "graph": graph_group(problem.inputs.layout.graph),
    }


def _with_votes(within: np.ndarray, problem: Problem) -> np.ndarray:
    """Widen the probabilities within one partition by the uncertainty of the partition itself.

    Where the tissue is no smoother than when shuffled, half of the probability is spread evenly.
    """
    if not problem.findings.attrs.get("is_spatial", True):
        return (within + 1 / within.shape[1]) / 2
    if problem.votes is None:
        return within
    probability = passed_on(problem.votes, within)
    if problem.field.known is not None:
        probability[problem.field.known >= 0] = within[problem.field.known >= 0]
    return probability.clip(max=1)


def _order_and_names(problem: Problem, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Domains that have names keep them, and come first. The rest are numbered from the largest down."""
    k = problem.start.n_domains
    given = problem.inputs.marks
    names = [] if given is None else list(given.categories)
    if problem.fixed is not None:
        names = list(problem.findings["domain"].to_numpy())
    sizes = np.bincount(labels, minlength=k)
    order = np.r_[np.arange(len(names)), len(names) + by_size(sizes[len(names) :])]
    numbers = (str(number) for number in count(1) if str(number) not in names)
    return order, np.array([*names, *islice(numbers, k - len(names))], dtype=object)


def _by_location(
    problem: Problem, labels: np.ndarray, probability: np.ndarray, unmixed: np.ndarray, names: np.ndarray
) -> xr.Dataset:
    """`labels` has one for each of the table's rows, and the probabilities a row for each site."""
    site = problem.data.site
    probability = probability[site]
    zone_probability = unmixed[site]
    if (known := problem.inputs.known) is not None:
        # On a grid, a location's mark may differ from its square's label.
        held = np.flatnonzero(known.codes >= 0)
        labels[held] = known.codes[held]
        probability[held] = np.eye(len(names), dtype=probability.dtype)[labels[held]]
    if problem.unfamiliar is not None:
        unassigned = problem.unfamiliar[site]
        labels = np.where(unassigned, -1, labels)
        probability[unassigned] = np.nan
        zone_probability[unassigned] = np.nan
    in_zone = zone_probability < CONFIDENT
    zones = number_zones(in_zone, problem.inputs.layout.graph)
    variables = {
        "value": categorical("location", labels, names),
        "confidence": ("location", probability[np.arange(len(labels)), labels]),
        "zone": ("location", in_zone),
        "zone_id": categorical("location", zones, range(1, zones.max() + 2)),
        "zone_probability": ("location", zone_probability),
        "probability": (("location", "domain"), probability),
    }
    return xr.Dataset(variables, {"domain": names})


def _embedding(problem: Problem) -> xr.Dataset:
    """The expression's scores before pooling, and the genes behind them."""
    molecular = problem.inputs.molecular
    if molecular is None:
        return xr.Dataset()
    scores = problem.data.scores[problem.data.site]
    axes = np.array([str(axis + 1) for axis in range(scores.shape[1])], dtype=object)
    estimates = xr.Dataset({"embedding": (("location", "axis"), scores)}, {"axis": axes})
    if molecular.genes is not None:
        estimates["used"] = xr.DataArray(np.ones(len(molecular.genes), bool), {"gene": molecular.genes})
        # Unlike a column of `var`, this outlasts a cut of the table to some genes.
        estimates["genes_read"] = "read_gene", np.asarray(molecular.genes, object)
    if molecular.loadings is not None:
        estimates["loadings"] = (
            ("gene", "axis"),
            (molecular.loadings @ problem.learnt["axes"].to_numpy()).astype(np.float32),
        )
    return estimates


def _choices(problem: Problem, chains: Chains, grid: float | None) -> dict[str, object]:
    mixture = problem.mixture
    molecular = problem.inputs.molecular
    return {
        "n_domains": problem.start.n_domains,
        "n_sites": len(problem.field),
        "n_components": problem.data.scores.shape[1],
        "n_batches": int(problem.inputs.batches.max()) + 1,
        "scale": mixture.scale.width * problem.inputs.pitch(grid),
        "scale_unit": problem.inputs.technique.unit,
        "pooling": float(mixture.scale.steps),
        "covariance": getattr(mixture.emission, "covariance", ""),
        "temper": float(mixture.scale.temper),
        "image_weight": float(mixture.image_weight(problem.data)),
        "modality_weights": {name: float(weight) for name, weight in mixture.modality_weights.items()},
        "density": mixture.density,
        "overdispersion": mixture.overdispersion,
        "strength": float(problem.start.strength),
        "least_reproducibility": mixture.defaults.least_reproducibility,
        "chain_agreement": chains.agreement,
        "from_counts": molecular is not None and molecular.genes is not None,
        **problem.findings.attrs,
    }
