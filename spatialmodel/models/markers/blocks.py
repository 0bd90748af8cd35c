"""Turns counts that are stored by location into blocks of whole genes."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from ...core.compiled import compiled
from ...core.limits import free_memory
from ...core.runtime import Runtime
from ...data.counts import Counts

#: A panel gets several blocks, for the threads, and a whole transcriptome few, since each has an overhead.
_BLOCK_GENES = 128, 512
_N_BLOCKS = 16
_BLOCK_COUNTS = 2**21
_BATCH_COUNTS = 2**25
_PASSES = 8


def gene_batches(counts: Counts) -> Iterator[list[sp.csc_array]]:
    """Yield batches of CSC blocks, in the genes' order. Each batch takes one pass over the counts.

    The blocks depend on the data alone. A batch holds 256 MiB, or an eighth of the counts if that is more
    and memory allows, so that the number of passes does not grow.
    """
    detections = counts.margins.gene_detections
    before = np.r_[0, np.cumsum(detections)]
    most_genes = np.clip(len(detections) // _N_BLOCKS, *_BLOCK_GENES)
    edges = _edges(np.maximum(detections, _BLOCK_COUNTS // most_genes), _BLOCK_COUNTS)
    batch = max(_BATCH_COUNTS, min(before[-1] // _PASSES, free_memory() // 64))
    for first, last in pairwise(_edges(np.diff(before[edges]), batch)):
        yield _read(counts, edges[first : last + 1])


def _edges(sizes: np.ndarray, most: int) -> np.ndarray:
    """Cut a sequence into runs whose sizes sum to about `most`."""
    run = (np.cumsum(sizes) - sizes) // most
    return np.r_[0, np.flatnonzero(np.diff(run)) + 1, len(sizes)]


def _read(counts: Counts, edges: np.ndarray) -> list[sp.csc_array]:
    """The genes from each edge to the next. Their sizes are known, so every entry is copied once."""
    detections = counts.margins.gene_detections
    n = counts.shape[0]
    starts = [np.r_[0, np.cumsum(detections[first:last])].astype(np.int32) for first, last in pairwise(edges)]
    blocks = [(np.empty(own[-1], np.float32), np.empty(own[-1], np.int32), own.copy()) for own in starts]

    def by_gene(span: slice) -> sp.csc_array:
        rows = counts.block(span)
        return (rows if edges[-1] - edges[0] == rows.shape[1] else rows[:, edges[0] : edges[-1]]).tocsc()

    for span, part in zip(counts.spans, Runtime.current().threads(by_gene, counts.spans), strict=True):
        for first, block in zip(edges - edges[0], blocks, strict=False):
            _append(part.data, part.indices, part.indptr[first:], span.start, *block)
    return [
        sp.csc_array((data, rows, own), shape=(n, len(own) - 1))
        for (data, rows, _), own in zip(blocks, starts, strict=True)
    ]


@compiled(boundscheck=True)  # A file that changes while it is read must not corrupt the memory.
def _append(
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    offset: int,
    all_values: np.ndarray,
    all_rows: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Add some locations' entries behind each gene's earlier ones, and move `ends` on."""
    for gene in range(len(ends) - 1):
        shift = ends[gene] - starts[gene]
        for entry in range(starts[gene], starts[gene + 1]):
            all_values[shift + entry] = values[entry]
            all_rows[shift + entry] = offset + rows[entry]
        ends[gene] = shift + starts[gene + 1]
