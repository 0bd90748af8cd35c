"""A tree over the domains: merges above them and splits below, by Ward's criterion in the pooled values."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import xarray as xr

from ...results.slots import as_categorical, categorical
from ...spatial.patches import summing, thinned
from .defaults import SummaryDefaults
from .kmeans import k_means, nearest_centre

_NODES = ["tree_left", "tree_right", "tree_parent"]
#: The estimates that list the merges.
TREE = [*_NODES, "tree_height"]


def grow_tree(
    labels: np.ndarray, names: np.ndarray, points: np.ndarray, defaults: SummaryDefaults
) -> xr.Dataset:
    """Split the domains into about twice as many leaves, and list the merges from those up to one group.

    A part of domain "2" is "2a" or "2b", and so on down; a union is named like "1+3".

    Returns
    -------
    The variables of `TREE` for each merge, under the number of domains that it leaves. For `find_leaves`,
    the `leaf_names`, and `split_centres` with the two halves of each split.
    """
    members = {name: np.flatnonzero(labels == code) for code, name in enumerate(names)}
    members = {name: rows for name, rows in members.items() if len(rows)}
    above = _merges(members, points)
    below = []
    centres = []
    halves = {name: _halve(rows, points, defaults) for name, rows in members.items()}
    for _ in range(max(len(members), defaults.fewest_splits)):
        name = max(halves, key=lambda name: halves[name][0])
        cost, second, means = halves[name]
        if cost <= 0:
            break
        rows = members.pop(name)
        del halves[name]
        parts = _part_names(name, names)
        for part, own in zip(parts, (rows[~second], rows[second]), strict=True):
            members[part] = own
            halves[part] = _halve(own, points, defaults)
        below.append((*parts, name, cost))
        centres.append(means)
    merges = below[::-1] + above
    total = max(float(points.var(axis=0, dtype=np.float64).sum()) * len(points), 1e-12)
    tree = xr.Dataset(coords={"tree_n_domains": np.arange(len(merges), 0, -1)})
    for column, part in enumerate(("left", "right", "parent")):
        tree[f"tree_{part}"] = "tree_n_domains", np.array([merge[column] for merge in merges], dtype=object)
    tree["tree_height"] = "tree_n_domains", np.cumsum([merge[3] for merge in merges]) / total
    tree["split_centres"] = ("split", "half", "column"), np.reshape(centres, (-1, 2, points.shape[1]))
    return tree.assign(leaf_names=("leaf", np.array(list(members), object)))


def find_leaves(estimates: xr.Dataset, learnt: xr.Dataset, points: np.ndarray) -> xr.Variable:
    """Follow each location from its domain down the splits. `points` may have only their first columns."""
    labels = as_categorical(estimates["value"])
    members = {name: np.flatnonzero(labels.codes == code) for code, name in enumerate(labels.categories)}
    centres = learnt["split_centres"].to_numpy()[..., : points.shape[1]]
    splits = estimates[_NODES].to_dataframe().to_numpy()[: len(centres)]
    for (left, right, parent), means in zip(splits[::-1], centres, strict=True):
        rows = members.pop(parent)
        second = nearest_centre(points[rows], means) == 1 if len(rows) else np.zeros(0, bool)
        members |= {left: rows[~second], right: rows[second]}
    leaves = np.full(len(labels), -1)
    names = learnt["leaf_names"].to_numpy()
    for code, name in enumerate(names):
        leaves[members[name]] = code
    return categorical("location", leaves, names)


def with_present_names(estimates: xr.Dataset) -> xr.Dataset:
    """Name the tree after the domains as they are called now.

    Domains that were merged keep their names, and join before any others do.
    """
    if not {"leaf", "value", "tree_left"} <= set(estimates.variables) or not estimates["tree_left"].size:
        return estimates
    merges = estimates[_NODES].to_dataframe()
    splits = merges[merges.index >= estimates.attrs["n_domains"]].to_numpy()
    unions = merges[merges.index < estimates.attrs["n_domains"]].to_numpy()
    leaves = as_categorical(estimates["leaf"])
    if set(leaves.categories) != set(merges.to_numpy().ravel()) - set(merges["tree_parent"]):
        # The leaves themselves were edited by hand.
        return estimates
    domain_of = {leaf: leaf for leaf in leaves.categories}
    for left, right, parent in splits:
        domain_of = {leaf: parent if own in (left, right) else own for leaf, own in domain_of.items()}
    fitted = leaves.map(domain_of.get, na_action="ignore")
    pairs = pd.DataFrame({"fitted": fitted, "now": as_categorical(estimates["value"])})
    commonest = pairs.value_counts().loc[lambda sizes: sizes > 0].reset_index().drop_duplicates("fitted")
    now = dict(commonest[["fitted", "now"]].to_numpy())
    names = dict(commonest.drop_duplicates("now", keep=False)[["fitted", "now"]].to_numpy())

    for domain in dict.fromkeys(domain_of.values()):
        names.setdefault(domain, unused_name(domain, [*names.values(), *now.values()]))
    heights = estimates["tree_height"].to_numpy()
    floor = heights[: len(splits)].max(initial=0)
    above = _unions(dict(names), now, unions, heights[len(splits) :], floor)
    domains = [*names.values(), *now.values()]
    for left, right, parent in splits[::-1]:
        names.update(zip((left, right), _part_names(names[parent], domains), strict=True))
    below = [(*map(names.get, split), height) for split, height in zip(splits, heights, strict=False)]
    rows = pd.DataFrame([*below, *above], columns=TREE).astype(dict.fromkeys(_NODES, object))
    categories = [names[leaf] for leaf in leaves.categories]
    nodes = {column: ("tree_n_domains", rows[column].to_numpy()) for column in TREE}
    return estimates.assign(nodes).assign(leaf=categorical("location", leaves.codes, categories))


def _unions(
    names: dict[str, str], now: dict[str, str], unions: np.ndarray, heights: np.ndarray, floor: float
) -> list[tuple[str, str, str, float]]:
    """Join the fitted domains that are `now` one, at the `floor`, and then those that are still apart."""
    taken = [*names.values(), *now.values()]
    # For each fitted domain, the largest branch that holds it so far.
    branch = dict(names)
    rows = []

    def join(one: str, other: str, height: float, name: str | None = None) -> None:
        left, right = branch[one], branch[other]
        if left != right:
            parent = name or unused_name(f"{left}+{right}", taken)
            rows.append((left, right, parent, height))
            branch.update({domain: parent for domain, own in branch.items() if own in (left, right)})

    for name in dict.fromkeys(now[domain] for domain in sorted(now)):
        first, *others = (domain for domain in sorted(now) if now[domain] == name)
        for other in others:
            join(first, other, floor, name if other == others[-1] else None)
    member = {domain: domain for domain in names}
    for (left, right, parent), height in zip(unions, heights, strict=True):
        join(member[left], member[right], height)
        member[parent] = member[left]
    return rows


def unused_name(name: str, taken: Collection[str]) -> str:
    """`name`, with as many primes as set it apart."""
    return unused_name(name + "'", taken) if name in taken else name


def _part_names(name: str, domains: Collection[str]) -> list[str]:
    """The halves of "2" are "2a" and "2b", and those of "stroma" are "stroma a" and "stroma b"."""
    stem = f"{name} " if name in domains and not name[-1].isdigit() else name
    return [unused_name(stem + suffix, domains) for suffix in "ab"]


def _ward(sizes: np.ndarray, means: np.ndarray) -> np.ndarray:
    """What merging each pair of groups adds to the sum of squares."""
    return ((means[:, None] - means) ** 2).sum(axis=2) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)


def _halve(
    rows: np.ndarray, points: np.ndarray, defaults: SummaryDefaults
) -> tuple[float, np.ndarray, np.ndarray]:
    """The gain from a group's best division in two, the smaller half's sites, and the two centres."""
    if len(rows) < defaults.smallest_split:
        return 0.0, np.zeros(len(rows), bool), points[:0]
    sample = points[thinned(rows, defaults.split_sample)]
    rng = np.random.default_rng(0)
    trials = []
    for _ in range(defaults.split_starts):
        halves = k_means(sample, 2, rng)
        means = summing(halves, mean=True) @ sample
        trials.append((float(_ward(np.bincount(halves), means)[0, 1]), means))
    gain, means = max(trials, key=lambda trial: trial[0])
    second = nearest_centre(points[rows], means) == 1
    if second.all() or not second.any():
        return 0.0, second, means
    if second.mean() > 0.5:
        second, means = ~second, means[::-1]
    return gain * len(rows) / len(sample), second, means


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
