"""Allows for totals that a table's own markers have moved: the composition bias of library sizes."""

import numpy as np

from ...core.errors import InputError
from ...core.runtime import Runtime
from .defaults import DEFAULTS
from .design import crossed
from .size_factors import Sized

_LIMITS = DEFAULTS.library_size


def balanced(data: Sized, sections: np.ndarray, groups: np.ndarray, runtime: Runtime) -> np.ndarray:
    """The size factors, with totals rescaled so that no group moves the median gene.

    One marker can double the totals of few genes, which would make every other gene fall. Those of many genes
    stand, unless most genes move together against them.
    """
    if data.summed is None:
        return data.sizes
    gene_totals = data.summed.margins.gene_totals
    n_genes = np.count_nonzero(gene_totals)
    if n_genes < 3:  # Two genes have no median gene.
        raise InputError(
            "The totals of fewer than three genes cannot measure a location's depth. Test the whole table "
            "and select genes afterwards, or name an obs column of depths in size_factors."
        )
    piece, piece_section = crossed(sections, groups)
    totals = data.summed.totals_by(piece, len(piece_section))
    voters = np.argsort(-gene_totals, kind="stable")[: n_genes : max(1, n_genes // _LIMITS.voters)]
    members = [np.flatnonzero(piece_section == section) for section in np.unique(sections)]
    n_locations = np.bincount(piece)
    are_moved = (_is_moved(totals[own], voters, n_locations[own]) for own in members)
    if n_genes > DEFAULTS.few_genes and not any(are_moved):
        return data.sizes
    shift = np.concatenate([_median_shift(totals[own], voters, n_locations[own]) for own in members])
    if n_genes > DEFAULTS.few_genes or np.ptp(shift) > DEFAULTS.least_shift:
        runtime.note(
            "Some genes make up much of the table's totals, so effects are measured against the median gene."
        )
    sizes = data.sizes * np.exp(shift[piece])
    return sizes / sizes.mean()


def _is_moved(totals: np.ndarray, voters: np.ndarray, n_locations: np.ndarray) -> bool:
    """Whether most genes' shares differ alike between the rest and one group, or all the deeper groups."""
    whole = totals.sum(axis=0)
    is_deeper = totals.sum(axis=1) / n_locations > whole.sum() / n_locations.sum()
    for inside in totals[is_deeper].sum(axis=0), *totals:
        outside = whole - inside
        scale = inside.sum() / max(outside.sum(), 1)
        seen = voters[whole[voters] * min(scale, 1) / (1 + scale) >= _LIMITS.enough_counts]
        if outside.any() and len(seen) >= _LIMITS.enough_genes:
            changes = np.log((inside[seen] + 0.5) / (scale * (outside[seen] + 0.5)))
            middle = np.median(changes)
            scatter = np.median(np.abs(changes - middle))
            # Genes that agree to within a change that matters are plainly unchanged, so less is asked.
            clear = scatter if scatter < DEFAULTS.least_shift else DEFAULTS.clear_shift * scatter
            if abs(middle) > max(clear, DEFAULTS.least_shift / 2):
                return True
    return False


def _median_shift(totals: np.ndarray, voters: np.ndarray, n_locations: np.ndarray) -> np.ndarray:
    """By median polish of groups × genes: how far the typical gene's share is raised in each group."""
    votes = totals[:, voters[totals[:, voters].any(axis=0)]]
    if not votes.size:
        return np.zeros(len(totals))
    # The number of locations votes too, as a gene that is the same everywhere. It settles ties.
    votes = np.column_stack([votes, n_locations * votes.mean() / n_locations.mean()])
    expected = np.outer(totals.sum(axis=1), votes.sum(axis=0)) / totals.sum()
    ratios = np.log((votes + 0.5) / (expected + 0.5))
    full_vote = np.quantile(expected, _LIMITS.full_vote, axis=1, keepdims=True)
    weights = np.minimum(expected, full_vote.clip(*_LIMITS.full_vote_bounds))

    shift = ratios[:, -1]
    for _ in range(_LIMITS.polish_rounds):
        baseline = _weighted_median(ratios - shift[:, None], weights, axis=0)
        shift = _weighted_median(ratios - baseline, weights, axis=1)
    # Many markers on one side still drag a median through the others' noise, so they lose their votes.
    for _ in range(_LIMITS.steady_rounds):
        scatter = np.sum(weights * (ratios - baseline - shift[:, None]) ** 2, axis=0)
        steady = scatter <= DEFAULTS.unsteady * np.median(scatter)
        shift = _weighted_median((ratios - baseline)[:, steady], weights[:, steady], axis=1)
        baseline = _weighted_median(ratios - shift[:, None], weights, axis=0)
    return shift


def _weighted_median(values: np.ndarray, weights: np.ndarray, axis: int) -> np.ndarray:
    """NumPy's weighted quantile loops over the other axis in Python."""
    order = np.argsort(values, axis=axis)
    below = np.cumsum(np.take_along_axis(weights, order, axis), axis=axis)
    middle = np.argmax(below >= below.take([-1], axis) / 2, axis=axis, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, middle, axis), axis).squeeze(axis)


def undecided(effect: np.ndarray, known: np.ndarray, deepening: np.ndarray) -> np.ndarray:
    """Genes × contrasts: the changes whose direction the table's own counts cannot tell.

    `effect` is the log fold change of the tests that are `known`, and `deepening` that of each contrast's
    size factors. Genes that stand apart from the others with the same count in every location may have
    fallen where the tissue is deeper. Or the depth is the same, and all the others have risen.
    """
    doubtful = np.zeros(effect.shape, bool)
    for k in np.flatnonzero(np.abs(deepening) > DEFAULTS.least_deepening):
        level = _level_genes(-effect[:, k] / deepening[k], known[:, k])
        for other in np.flatnonzero(known[level].any(axis=0)):
            fall = np.median(effect[level & known[:, other], other])
            if abs(fall) > DEFAULTS.least_shift:
                # A gene that changes more than either reading could explain has the same direction in both.
                doubtful[:, other] |= np.abs(effect[:, other] - fall / 2) < abs(fall) + DEFAULTS.least_shift
    return doubtful & known


def _level_genes(steadiness: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Mark a cluster of genes with a `steadiness` near 1, if there is one. Those at 0 follow the depth."""
    near = known & (np.abs(steadiness - 1) < DEFAULTS.level_tolerance)
    if not near.any():
        return near
    relative = steadiness / np.median(steadiness[near])
    width = _LIMITS.cluster_width
    level = known & (np.abs(relative - 1) < width)
    between = known & (relative > _LIMITS.gap_start) & (relative <= 1 - width)
    beyond = known & (relative >= 1 + width)
    fewest = max(
        DEFAULTS.level_share * known.sum() - _LIMITS.cluster_slack,
        _LIMITS.over_gap * between.sum(),
        _LIMITS.over_beyond * beyond.sum(),
    )
    if level.sum() == 1 and abs(steadiness[level][0] - 1) > DEFAULTS.level_tolerance / _LIMITS.lone_gene:
        fewest = 2
    return level & (level.sum() >= fewest)


def why_undecided(subject: str, remedy: str = "name an obs column of depths in size_factors") -> str:
    return (
        f"{subject}: some genes have the same count in every location, and most genes do not. Without each "
        "location's depth, a rise of the many cannot be told from a fall of the few. Keep all genes in raw, "
        f"or {remedy}."
    )
