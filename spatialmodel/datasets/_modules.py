"""Simulated gene modules with known truth, designed after the simulations in STModule's paper."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from ..core.errors import InputError, require_integer
from ..results.slots import stored
from ._tissue import _BLOCK_ROWS, _layers, _points

N_LAYERS = 7
PITCH = 100.0


def planted_modules(
    n_locations: int = 3_600,
    n_genes: int = 1_000,
    *,
    n_modules: int = 3,
    fold_change: float = 2.0,
    length_scale: float | None = None,
    mean_count: float = 2.0,
    rng: int = 0,
) -> AnnData:
    """Modules of 50 genes on a square lattice. Each shares 10 genes with the next; 0 modules is pure noise.

    Parameters
    ----------
    fold_change
        How far a module raises its genes inside its region. The effects on a shared gene multiply.
    length_scale
        By default a module fills a disc, a band or a ring, and the regions overlap. With a length scale, in
        pitches, the maps are Gaussian fields, and `fold_change` is that across two standard deviations.
    mean_count
        The mean count of a gene at a location.

    Returns
    -------
    Negative-binomial counts of varying depth, `obsm["spatial"]` with a pitch of 100, and the truth:
    the maps in `obsm["true_modules"]`, and which genes belong to each in `varm["true_modules"]`.

    Examples
    --------
    >>> sm.datasets.planted_modules(400, 200).obsm["true_modules"].shape
    (400, 3)
    """
    require_integer("n_locations", n_locations, 1)
    require_integer("n_modules", n_modules, 0)
    require_integer("n_genes", n_genes, 40 * n_modules + 10)
    random = np.random.default_rng(rng)
    points = _points(n_locations, "square", random)
    maps = np.empty((n_locations, n_modules))
    for module in range(n_modules):
        if length_scale is None:
            maps[:, module] = _region(points / np.sqrt(n_locations), module % 3, random)
        else:
            maps[:, module] = _gaussian_field(points, length_scale, random) / 2
    members = _gene_sets(n_genes, n_modules, size=50, shared=10)
    return _section(points, maps, members, fold_change, mean_count, random)


def module_scenario(scenario: int, *, fold_change: float = 3.0, rng: int = 0) -> AnnData:
    """One of the paper's seven scenarios: 1,000 genes on a 16 × 16 array, as in `planted_modules`.

    ====  ===========================================================
    1-3   One gene set, in a pattern of one, two or three basic shapes
    4, 5  Two gene sets, without and with shared genes
    6, 7  Two and three gene sets, each inside the region of the last
    ====  ===========================================================

    Examples
    --------
    >>> sm.datasets.module_scenario(4).obsm["true_modules"].shape
    (256, 2)
    """
    require_integer("scenario", scenario, 1, 7)
    random = np.random.default_rng(rng)
    points = _points(256, "square", random)
    x, y = (points + random.uniform(-1, 1, 2)).T
    spot = np.hypot(x - 4, y - 4.5) < 3
    other_spot = np.hypot(x - 5, y - 12) < 2.5
    line = np.abs(x - 11.5) < 1.5
    half = x < 8.5
    patterns = [
        [spot],
        [spot | line],
        [spot | line | other_spot],
        [spot, line],
        [spot, line],
        [half, spot],
        [half, np.hypot(x - 4, y - 6) < 4, np.hypot(x - 4, y - 6) < 2],
    ][scenario - 1]
    members = _gene_sets(1_000, len(patterns), size=50, shared=15 * (scenario == 5))
    return _section(points, np.column_stack(patterns), members, fold_change, 2.0, random)


def layered_modules(layer: int | None = None, *, fold_change: float = 3.0, rng: int = 0) -> AnnData:
    """Seven curved layers on a hexagonal array of 3,611 spots, as in `planted_modules`.

    With a `layer` from 1 to 7, that layer raises 100 genes of 1,000. By default each layer raises 10 of 80.

    Examples
    --------
    >>> sm.datasets.layered_modules().shape
    (3611, 80)
    """
    random = np.random.default_rng(rng)
    points = _points(3_611, "hexagonal", random)
    maps = np.eye(N_LAYERS)[_layers(points / np.sqrt(len(points)), N_LAYERS, random)]
    if layer is None:
        return _section(points, maps, _gene_sets(80, N_LAYERS, size=10), fold_change, 2.0, random)
    require_integer("layer", layer, 1, N_LAYERS)
    return _section(points, maps[:, [layer - 1]], _gene_sets(1_000, 1, size=100), fold_change, 2.0, random)


def spatial_genes(*, fold_change: float = 2.0, rng: int = 0) -> AnnData:
    """50 spatially variable genes among 1,000 on 2,696 spots, as in `planted_modules`.

    They follow five smooth fields, ten genes to a field, each gene up or down with a strength of its own.

    Examples
    --------
    >>> sm.datasets.spatial_genes().shape
    (2696, 1000)
    """
    random = np.random.default_rng(rng)
    points = _points(2_696, "hexagonal", random)
    maps = np.column_stack([_gaussian_field(points, scale, random) / 2 for scale in (2, 3, 4, 6, 8)])
    effects = random.uniform(0.5, 1.5, (1_000, 1)) * random.choice([-1, 1], (1_000, 1), p=[0.25, 0.75])
    return _section(points, maps, _gene_sets(1_000, 5, size=10) * effects, fold_change, 2.0, random)


def score_modules(data: AnnData, *, key: str = "modules") -> pd.DataFrame:
    """Score a fit of one of these simulations. Each true module is paired with a different fitted one.

    Returns
    -------
    A row for each true module: its `module` (missing if too few were found); the maps' `correlation`;
    `auroc`, `aupr` and the best threshold's `ari` for its region, or for the upper half of a smooth map;
    `power` and `fdr` of the member genes; and `power_at_fdr`, the best power along the ranking of genes
    at a false discovery rate of at most 0.05.

    Examples
    --------
    >>> data = sm.datasets.planted_modules(400, 200, n_modules=1)
    >>> fit = sm.tl.modules(data, 2)
    >>> bool(sm.datasets.score_modules(data).loc[0, "auroc"] > 0.9)
    True
    """
    from scipy.optimize import linear_sum_assignment

    if "true_modules" not in data.varm:
        raise InputError("The data have no varm['true_modules']. Make them with planted_modules or its like.")
    estimates = stored(data, key).estimates.dropna("location").fillna(0)
    truth = data.obsm["true_modules"][data.obs_names.get_indexer(estimates["location"].to_numpy())]
    n_true = truth.shape[1]
    maps = estimates["value"].to_numpy()
    correlation = np.atleast_2d(np.corrcoef(truth.T, maps.T))[:n_true, n_true:]
    missed = {"module": None, "correlation": 0.0, "auroc": 0.5, "aupr": 0.0, "ari": 0.0, "power": 0.0}
    rows: list[dict[str, Any]] = [{**missed, "fdr": 0.0, "power_at_fdr": 0.0}] * n_true
    # Two tiles have mirrored maps, which only the sign tells apart.
    closeness = np.abs(correlation) + 0.1 * (correlation > 0)
    for true, found in zip(*linear_sum_assignment(-closeness), strict=True):
        module = estimates.isel(module=found)
        r = correlation[true, found]
        rows[true] = {
            "module": module["module"].item(),
            "correlation": abs(r),
            **_score_map(truth[:, true] > truth[:, true].mean(), np.sign(r) * maps[:, found]),
            **_score_genes(
                data.varm["true_modules"][:, true], module["pip"].to_numpy(), module["loading"].to_numpy()
            ),
        }
    return pd.DataFrame(rows)


def _score_map(region: np.ndarray, values: np.ndarray) -> dict[str, float]:
    from sklearn.metrics import average_precision_score, roc_auc_score

    # The adjusted Rand index of every threshold at once, from its two-by-two table.
    n = len(region)
    called = np.arange(1, len(region))
    hits = np.cumsum(region[np.argsort(-values)])[:-1]
    size = region.sum()

    def pairs(*sizes: Any) -> Any:
        return sum(count * (count - 1.0) / 2 for count in sizes)

    agree = pairs(hits, called - hits, size - hits, n - called - size + hits)
    by_call = pairs(called, n - called)
    by_truth = pairs(size, n - size)
    chance = by_call * by_truth / pairs(n)
    ari = np.max((agree - chance) / ((by_call + by_truth) / 2 - chance))
    return {
        "auroc": roc_auc_score(region, values),
        "aupr": average_precision_score(region, values),
        "ari": ari,
    }


def _score_genes(members: np.ndarray, pip: np.ndarray, loading: np.ndarray) -> dict[str, float]:
    called = pip > 0.5
    hits = np.cumsum(members[np.lexsort((-np.abs(loading), -pip))])
    controlled = hits >= 0.95 * np.arange(1, len(hits) + 1)
    return {
        "power": called[members].mean(),
        "fdr": np.sum(called & ~members) / max(called.sum(), 1),
        "power_at_fdr": hits[controlled].max(initial=0) / members.sum(),
    }


def _region(unit: np.ndarray, shape: int, random: np.random.Generator) -> np.ndarray:
    """A disc, a band or a ring in the unit square."""
    offset = unit - random.uniform(0.3, 0.7, 2)
    angle = random.uniform(0, np.pi)
    if shape == 1:
        return np.abs(offset @ [np.cos(angle), np.sin(angle)]) < 0.1
    radius = np.linalg.norm(offset, axis=1)
    return radius < 0.22 if shape == 0 else np.abs(radius - 0.33) < 0.07


def _gaussian_field(points: np.ndarray, length_scale: float, random: np.random.Generator) -> np.ndarray:
    """An exact draw on a lattice: the squared-exponential kernel is a product over the two axes."""
    roots = []
    indices = []
    for axis in points.T:
        values, index = np.unique(axis, return_inverse=True)
        variance, vectors = np.linalg.eigh(np.exp(-0.5 * ((values[:, None] - values) / length_scale) ** 2))
        roots.append(vectors * np.sqrt(np.maximum(variance, 0)) @ vectors.T)
        indices.append(index)
    field = roots[0] @ random.standard_normal((len(roots[0]), len(roots[1]))) @ roots[1]
    return field[indices[0], indices[1]]


def _gene_sets(n_genes: int, n_sets: int, size: int, shared: int = 0) -> np.ndarray:
    position = np.arange(n_genes)[:, None] - (size - shared) * np.arange(n_sets)
    return (position >= 0) & (position < size)


def _section(
    points: np.ndarray,
    maps: np.ndarray,
    effects: np.ndarray,
    fold_change: float,
    mean_count: float,
    random: np.random.Generator,
) -> AnnData:
    """Draw the counts. Genes differ in mean and in dispersion, and locations in depth."""
    maps = maps.astype(float)
    n_genes = len(effects)
    means = random.lognormal(-0.32, 0.8, n_genes) * mean_count
    shape = 1 / random.uniform(0.05, 0.4, n_genes)
    depth = random.lognormal(-0.08, 0.4, (len(points), 1))
    blocks = []
    for start in range(0, len(points), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        mean = depth[rows] * means * fold_change ** (maps[rows] @ effects.T)
        blocks.append(
            sp.csr_matrix(random.negative_binomial(shape, shape / (shape + mean)), dtype=np.float32)
        )
    return AnnData(
        sp.vstack(blocks, format="csr"),
        pd.DataFrame(index=[f"spot{i}" for i in range(len(points))]),
        pd.DataFrame(index=[f"gene{j}" for j in range(n_genes)]),
        obsm={"spatial": (points + 1) * PITCH, "true_modules": maps},
        varm={"true_modules": effects != 0},
    )
