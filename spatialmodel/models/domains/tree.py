"""A tree over the domains: merges above them and splits below, by Ward's criterion in the pooled values."""

import numpy as np
import xarray as xr

from ...core.slots import categorical
from ...spatial.patches import summing
from .kmeans import k_means, nearest_centre

_SAMPLE = 4_000


def grow_tree(labels: np.ndarray, names: np.ndarray, points: np.ndarray, site: np.ndarray) -> xr.Dataset:
    """Split the domains into about twice as many leaves, and list the merges from those up to one group.

    A part of domain "2" is "2a" or "2b", and so on down; a union is named like "1+3".

    Returns
    -------
    `leaf` for each location, and `tree_left`, `tree_right`, `tree_parent` and `tree_height` for each merge,
    under the number of domains that it leaves.
    """
    members = {name: np.flatnonzero(labels == code) for code, name in enumerate(names)}
    members = {name: rows for name, rows in members.items() if len(rows)}
    above = _merges(members, points)
    below = []
    halves = {name: _halve(rows, points) for name, rows in members.items()}
    for _ in range(max(len(members), 4)):
        name = max(halves, key=lambda name: halves[name][0])
        cost, second = halves[name]
        if cost <= 0:
            break
        rows = members.pop(name)
        del halves[name]
        parts = [_unused(name + suffix, names) for suffix in "ab"]
        for part, own in zip(parts, (rows[~second], rows[second]), strict=True):
            members[part] = own
            halves[part] = _halve(own, points)
        below.append((*parts, name, cost))
    leaves = np.full(len(labels), -1)
    for code, rows in enumerate(members.values()):
        leaves[rows] = code
    merges = below[::-1] + above
    total = max(float(points.var(axis=0, dtype=np.float64).sum()) * len(points), 1e-12)
    tree = xr.Dataset(coords={"tree_n_domains": np.arange(len(merges), 0, -1)})
    for column, part in enumerate(("left", "right", "parent")):
        tree[f"tree_{part}"] = "tree_n_domains", np.array([merge[column] for merge in merges], dtype=object)
    tree["tree_height"] = "tree_n_domains", np.cumsum([merge[3] for merge in merges]) / total
    return tree.assign(leaf=categorical("location", leaves[site], members))


def _unused(name: str, taken: np.ndarray) -> str:
    return _unused(name + "'", taken) if name in taken else name


def _ward(sizes: np.ndarray, means: np.ndarray) -> np.ndarray:
    """What merging each pair of groups adds to the sum of squares."""
    return ((means[:, None] - means) ** 2).sum(axis=2) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)


def _halve(rows: np.ndarray, points: np.ndarray) -> tuple[float, np.ndarray]:
    """The gain from a group's best division in two, and which of its sites form the smaller half."""
    if len(rows) < 10:
        return 0.0, np.zeros(len(rows), bool)
    sample = points[rows[:: -(-len(rows) // _SAMPLE)]]
    rng = np.random.default_rng(0)
    trials = []
    for _ in range(3):
        halves = k_means(sample, 2, rng)
        means = summing(halves, mean=True) @ sample
        trials.append((float(_ward(np.bincount(halves), means)[0, 1]), means))
    gain, means = max(trials, key=lambda trial: trial[0])
    second = nearest_centre(points[rows], means) == 1
    if second.all() or not second.any():
        return 0.0, second
    return gain * len(rows) / len(sample), second if second.mean() <= 0.5 else ~second


def _merges(members: dict[str, np.ndarray], points: np.ndarray) -> list[tuple[str, str, str, float]]:
    names = list(members)
    sizes = np.array([len(rows) for rows in members.values()], float)
    means = np.array([points[rows].mean(axis=0, dtype=np.float64) for rows in members.values()])
    merges = []
    while len(names) > 1:
        cost = _ward(sizes, means)
        cost[np.tril_indices(len(names))] = np.inf
        keep, drop = np.unravel_index(cost.argmin(), cost.shape)
        merges.append((names[keep], names[drop], f"{names[keep]}+{names[drop]}", float(cost[keep, drop])))
        names[keep] = merges[-1][2]
        means[keep] = np.average(means[[keep, drop]], axis=0, weights=sizes[[keep, drop]])
        sizes[keep] += sizes[drop]
        del names[drop]
        means = np.delete(means, drop, axis=0)
        sizes = np.delete(sizes, drop)
    return merges
