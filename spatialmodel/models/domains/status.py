"""Tells which domains may be something other than a kind of tissue."""

import numpy as np
from scipy.spatial.distance import cdist

from ...spatial.patches import crosstab, summing, within_groups
from .defaults import Defaults, SeparationDefaults, SummaryDefaults
from .embedding.observations import Observations
from .problem import Inputs
from .search.separation import is_smooth_field


def judge_domains(
    labels: np.ndarray, k: int, data: Observations, inputs: Inputs, defaults: Defaults
) -> np.ndarray:
    """For each domain, the first cause that accounts for it, or "ok". `labels` has one for each site."""
    present, labels = np.unique(labels, return_inverse=True)
    limits = defaults.summary
    causes: dict[str, np.ndarray] = {}
    if len(present) > 1 and data.scores.shape[1]:
        for name, values in inputs.technique.covariates.items():
            causes[f"follows {name}"] = _follows(
                data.mean_by_site(values), labels, data.scores, limits.follows
            )
    if len(present) > 1 and inputs.technique.fields is not None:
        fields = data.labels_by_site(inputs.technique.fields)
        causes["follows a field of view"] = _follows_fields(fields, labels, data, limits)
    if len(present) > 1:
        causes["follows the edge"] = _is_an_edge_strip(labels, data, inputs, limits)
    causes["one section"] = lies_in_one(crosstab(labels, data.layout.sections), limits)
    causes["one batch"] = lies_in_one(crosstab(labels, inputs.batches[data.layout.sections]), limits)
    if len(present) > 1 and data.scores.shape[1]:
        causes["gradient"] = _slices_a_gradient(labels, data, defaults.separation)
    status = np.full(k, "ok", dtype=object)
    status[present] = np.select(list(causes.values()), list(causes), "ok")
    return status


def _contacts(labels: np.ndarray, data: Observations) -> np.ndarray:
    members = summing(labels)
    contacts = (members @ data.graph @ members.T).toarray()
    np.fill_diagonal(contacts, 0)
    return contacts


def _is_an_edge_strip(
    labels: np.ndarray, data: Observations, inputs: Inputs, limits: SummaryDefaults
) -> np.ndarray:
    """Whether a domain hugs the tissue's edge, and has the genes of the one that it touches most.

    Drying and uneven capture there move many genes a little. A true outer layer has genes of its own.
    """
    degree = np.diff(data.graph.indptr)
    # Only on an array does a missing neighbour show the edge.
    is_array = np.array([spacing.lattice != "irregular" for spacing in inputs.layout.spacings])
    on_edge = np.bincount(labels, (degree < np.median(degree)) & is_array[data.layout.sections])
    sizes = np.bincount(labels)
    share, elsewhere = on_edge / sizes, (on_edge.sum() - on_edge) / (len(labels) - sizes)
    contacts = _contacts(labels, data)
    is_strip = share >= np.maximum(limits.edge_share, limits.edge_excess * elsewhere)
    is_strip &= contacts.any(axis=1) & (sizes >= limits.edge_sites)
    technique = inputs.technique
    if not is_strip.any() or technique.counts is None or technique.genes is None:
        return np.zeros(len(sizes), bool)
    by_row = np.where(data.site >= 0, labels[data.site], len(sizes))
    totals = technique.counts.totals_by(by_row, len(sizes) + 1, technique.genes.to_numpy())[:-1] + 0.5
    others = totals[contacts.argmax(axis=1)]
    change = np.log(totals / others)
    chance = limits.edge_errors * np.sqrt(1 / totals + 1 / others)
    # From the gene that surely rises most to the one that surely falls most. Depth does not enter that.
    spread = (change - chance).max(axis=1, initial=-np.inf) - (change + chance).min(axis=1, initial=np.inf)
    return is_strip & (spread < np.log(limits.edge_fold))


def _slices_a_gradient(labels: np.ndarray, data: Observations, defaults: SeparationDefaults) -> np.ndarray:
    """Whether a domain and the one that it touches most are parts of one smooth change."""
    contacts = _contacts(labels, data)
    slices = np.zeros(len(contacts), bool)
    for label in np.flatnonzero(contacts.any(axis=1)):
        rows = np.flatnonzero((labels == label) | (labels == contacts[label].argmax()))
        sides = (labels[rows] == label).astype(np.intp)
        slices[label] = is_smooth_field(data.scores[rows], data.graph[rows][:, rows], sides, 1, defaults)
    return slices


def _follows(covariate: np.ndarray, labels: np.ndarray, scores: np.ndarray, share: float) -> np.ndarray:
    """Whether the covariate's effect within domains accounts for what sets a domain apart."""
    mean = summing(labels, mean=True)
    means = mean @ scores
    levels = mean @ covariate
    residual = covariate - levels[labels]
    slope = residual.astype(np.float32) @ within_groups(scores, labels) / max(residual @ residual, 1e-12)
    distance = cdist(means, means, "sqeuclidean")
    np.fill_diagonal(distance, np.inf)
    alike = distance.argmin(axis=1)
    left = means - means[alike] - np.outer(levels - levels[alike], slope)
    # Of two domains that differ in nothing else, the one with the unusual level is the artefact.
    unusual = np.abs(levels - np.median(covariate))
    return ((left**2).sum(axis=1) < (1 - share) * distance.min(axis=1)) & (unusual > unusual[alike])


def _follows_fields(
    fields: np.ndarray, labels: np.ndarray, data: Observations, limits: SummaryDefaults
) -> np.ndarray:
    """Whether a domain's borders run along the seams, or it is the whole of one field and nothing else."""
    source, target = data.graph.nonzero()
    crossing = labels[source] != labels[target]
    on_seam = fields[source] != fields[target]
    borders, seams = (
        np.bincount(labels[source], edges, labels.max() + 1) for edges in (crossing, crossing & on_seam)
    )
    table = crosstab(labels, fields + 1)
    fills = table.max(axis=1) > limits.follows * table.sum(axis=0)[table.argmax(axis=1)]
    return (seams > limits.follows * borders) | (lies_in_one(table, limits) & fills)


def lies_in_one(table: np.ndarray, limits: SummaryDefaults) -> np.ndarray:
    """Given domains × groups: whether nearly all of one lies in a group, while far from all tissue does."""
    share_of_tissue = table.sum(axis=0)[table.argmax(axis=1)] / table.sum()
    return (table.max(axis=1) >= limits.belongs * table.sum(axis=1)) & (
        share_of_tissue < limits.largest_group
    )
