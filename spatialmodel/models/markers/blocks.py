"""Turns counts that are stored by location into blocks of whole genes."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from ...core.counts import Counts
from ...core.limits import free_memory

_BLOCK_GENES = 128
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
    edges = _edges(np.maximum(detections, _BLOCK_COUNTS // _BLOCK_GENES), _BLOCK_COUNTS)
    batch = max(_BATCH_COUNTS, min(before[-1] // _PASSES, free_memory() // 64))
    for first, last in pairwise(_edges(np.diff(before[edges]), batch)):
        yield _read(counts, edges[first : last + 1])


def _edges(sizes: np.ndarray, most: int) -> np.ndarray:
    """Cut a sequence into runs whose sizes sum to about `most`."""
    run = (np.cumsum(sizes) - sizes) // most
    return np.r_[0, np.flatnonzero(np.diff(run)) + 1, len(sizes)]


def _read(counts: Counts, edges: np.ndarray) -> list[sp.csc_array]:
    pieces: list[list[sp.csr_array]] = [[] for _ in edges[1:]]
    for _, rows in counts.blocks():
        by_gene = rows[:, edges[0] : edges[-1]].tocsc()
        for piece, (start, stop) in zip(pieces, pairwise(edges - edges[0]), strict=True):
            piece.append(by_gene[:, start:stop].tocsr())
    return [_stack(pieces.pop(0)) for _ in edges[1:]]


def _stack(pieces: list[sp.csr_array]) -> sp.csc_array:
    block = sp.vstack(pieces, format="csr").tocsc()
    block.indices, block.indptr = block.indices.astype(np.int32, copy=False), block.indptr.astype(np.int32)
    return block
