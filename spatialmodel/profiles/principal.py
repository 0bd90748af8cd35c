"""Learns genes and principal components from a bounded sample of the counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..core.compiled import kernel
from ..core.counts import Counts
from ..core.errors import InputError
from ..core.runtime import Runtime, by_rows, together
from ..spatial.layout import Layout
from ..spatial.patches import canonical_order, group_nearby, merged_layout, sample_patches, summing

SCALINGS = ("none", "standard", "moran")
#: The most rows that the components are learnt from, and how many of them lie together.
SAMPLE, PATCH = 16_000, 50
#: Locations with fewer counts than this are pooled with their neighbours while learning.
ENOUGH_COUNTS = 30


class Projection(NamedTuple):
    """From counts to scores."""

    columns: np.ndarray
    #: Scalings × genes × components.
    loadings: np.ndarray
    #: The total that each location is scaled to.
    depth: float

    def apply(self, counts: sp.csr_array, totals: np.ndarray) -> list[np.ndarray]:
        """Locations × components, for each scaling."""
        scores = normalise(counts, totals, self.columns, self.depth) @ np.hstack(list(self.loadings))
        return np.hsplit(scores, len(self.loadings))


def fingerprint_counts(counts: Counts) -> np.ndarray:
    return 1_009 * counts.margins.location_totals + counts.margins.location_detections


def normalise(counts: sp.csr_array, totals: np.ndarray, columns: np.ndarray, depth: float) -> sp.csr_array:
    """log2(1 + counts scaled to `depth`) of some genes, in their order."""
    values = counts[:, columns]
    values.sort_indices()
    values.data *= np.repeat((depth / totals).astype(np.float32), np.diff(values.indptr))
    values.data = np.log2(1 + values.data)
    return values


def learn_projection(
    counts: Counts,
    layout: Layout,
    columns: np.ndarray,
    runtime: Runtime,
    n_components: int = 40,
    n_genes: int = 2_000,
    choose: str = "spatial",
    scalings: Sequence[str] = ("none",),
) -> Projection:
    """Choose among `columns`, whose order breaks ties, and find their principal components."""
    depth = float(np.median(counts.margins.location_totals))
    columns = columns[counts.margins.gene_detections[columns] > 0]
    values, sample = _sample(counts, layout, columns, depth)
    means = summing(sample.sections, mean=True) @ values
    squares = values.power(2).mean(axis=0)
    variance = squares - np.bincount(sample.sections) @ means.power(2) / values.shape[0]
    varies = variance > 1e-5 * squares
    varies &= _measured_everywhere(means.toarray(), np.bincount(sample.sections), runtime)
    if not varies.any():
        raise InputError("No gene varies between locations, so there are no domains to find.")
    score = moran = _neighbour_covariance(values, means.toarray(), sample) / np.maximum(variance, 1e-12)
    if choose == "spatial":
        varies &= _often_seen(values, varies)
    else:
        score = variance
    best = np.sort(np.argsort(np.where(varies, -score, np.inf), kind="stable")[: min(n_genes, varies.sum())])
    dense = values[:, best].toarray()
    dense -= means[:, best].toarray()[sample.sections]
    loadings = runtime.threads(_loadings, scalings, dense, moran[best], sample.graph, n_components)
    return Projection(columns[best], np.stack(list(loadings)), depth)


def _loadings(
    scaling: str, centred: np.ndarray, moran: np.ndarray, graph: sp.csr_array, most: int
) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    scale = np.ones(len(moran), np.float32)
    if scaling == "moran":
        scale *= np.sqrt(np.maximum(moran, 1e-4))
    if scaling == "standard":
        # Standardising raises the noise of rare genes, and averaging over neighbours lowers it again.
        scale /= np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / len(centred))
        centred = _with_neighbours(centred, graph)
    scaled = centred if scaling == "none" else centred * scale
    return randomized_svd(scaled, min(most, *centred.shape), n_iter=4, random_state=0)[2].T * scale[:, None]


def _with_neighbours(values: np.ndarray, graph: sp.csr_array) -> np.ndarray:
    """Each row's mean with its neighbours."""
    means, sizes = np.empty_like(values), 1 + graph.sum(axis=1)[:, None]
    by_rows(
        lambda rows: np.divide(values[rows] + graph[rows] @ values, sizes[rows], out=means[rows]),
        len(values),
        2_048,
    )
    return means


def _measured_everywhere(means: np.ndarray, sizes: np.ndarray, runtime: Runtime) -> np.ndarray:
    """Joining tables fills unmeasured genes with zeros. They show as far too many zeros for chance."""
    absent = means == 0
    unmeasured = (absent * sizes[:, None] * means.max(axis=0) > 30).any(axis=0)
    # A few such genes may be biology. Once panels plainly differ, rarer genes are likely to be missing too.
    if unmeasured.mean() < 0.02:
        return np.ones(len(unmeasured), bool)
    kept = ~(absent & (sizes[:, None] >= 30)).any(axis=0)
    if kept.sum() < min(20, 0.2 * len(kept)):
        raise InputError(
            f"The sections have only {kept.sum()} genes in common, too few to fit them together."
        )
    runtime.note(
        f"{np.count_nonzero(~kept):,} genes have no counts in some section, which seems not to have measured "
        "them. The domains were fitted without them."
    )
    return kept


def _often_seen(values: sp.csr_array, varies: np.ndarray) -> np.ndarray:
    """Two neighbours that share a gene's only counts would give it the highest Moran's I of all."""
    seen = np.bincount(values.indices, minlength=values.shape[1])
    return seen >= min(max(5, 0.002 * values.shape[0]), np.median(seen[varies]))


def _sample(counts: Counts, layout: Layout, columns: np.ndarray, depth: float) -> tuple[sp.csr_array, Layout]:
    """Normalised rows and their layout, in an order that the data decide."""
    fingerprint = fingerprint_counts(counts)
    pooled = int(np.clip(np.ceil(ENOUGH_COUNTS / depth), 1, max(1, len(fingerprint) // 1_000)))
    rows = sample_patches(layout, fingerprint, SAMPLE * pooled, PATCH * pooled)

    def grouped() -> tuple[np.ndarray, Layout]:
        sample = Layout(layout.coordinates[rows], layout.sections[rows], layout.section_names)
        if pooled > 1:
            groups = group_nearby(sample, fingerprint[rows], pooled)
        else:
            groups = np.argsort(canonical_order(fingerprint[rows], sample.graph))
        return groups, merged_layout(sample, sample.graph, groups)

    (groups, merged), values = together(
        grouped, lambda: normalise(counts.select(rows), counts.margins.location_totals[rows], columns, depth)
    )
    return summing(groups, mean=True) @ values, merged


def _neighbour_covariance(values: sp.csr_array, means: np.ndarray, layout: Layout) -> np.ndarray:
    """Each gene's covariance between neighbours, about its section's mean."""
    graph, degree = layout.graph, np.diff(layout.graph.indptr)
    arrays = (
        array.astype(np.int32) for array in (values.indptr, values.indices, graph.indptr, graph.indices)
    )
    products = _edge_products(values.data, values.shape[1], *arrays)
    by_section = summing(layout.sections) * degree
    products -= (means * (2 * (by_section @ values).toarray() - by_section.sum(axis=1)[:, None] * means)).sum(
        axis=0
    )
    return products / max(graph.nnz, 1)


@kernel
def _edge_products(
    data: np.ndarray, n_genes: int, starts: np.ndarray, genes: np.ndarray, edges: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """The diagonal of XᵀAX. A sparse product would first build AX, which is far denser than X."""
    products, row = np.zeros(n_genes), np.zeros(n_genes, np.float32)
    for i in range(len(starts) - 1):
        for entry in range(starts[i], starts[i + 1]):
            row[genes[entry]] = data[entry]
        for j in ends[edges[i] : edges[i + 1]]:
            if j > i:
                for entry in range(starts[j], starts[j + 1]):
                    products[genes[entry]] += 2 * row[genes[entry]] * data[entry]
        for entry in range(starts[i], starts[i + 1]):
            row[genes[entry]] = 0
    return products
