"""Validated raw counts, in memory or streamed from disk."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .errors import InputError

BLOCK_ROWS = 16_384


class Margins(NamedTuple):
    location_totals: np.ndarray
    location_detections: np.ndarray
    gene_totals: np.ndarray
    gene_detections: np.ndarray


@dataclass(frozen=True)
class Counts:
    """Locations × genes counts behind one interface.

    Every matrix handed out is a canonical `csr_array` (float32 data, int32 indices, sorted, no stored
    zeros) that must not be changed. Blocks have the same rows whatever the storage.
    """

    source: Any
    rows: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape[0] if self.rows is None else len(self.rows), self.source.shape[1]

    @property
    def spans(self) -> list[slice]:
        """The rows of each block."""
        n = self.shape[0]
        return [slice(start, min(start + BLOCK_ROWS, n)) for start in range(0, n, BLOCK_ROWS)]

    def block(self, span: slice) -> sp.csr_array:
        """Read consecutive rows. Safe to call from threads."""
        part = self.source[span if self.rows is None else self.rows[span]]
        block = sp.csr_array(part.compute() if hasattr(part, "compute") else part, dtype=np.float32)
        block.sum_duplicates()
        block.eliminate_zeros()
        block.indices, block.indptr = (
            block.indices.astype(np.int32, copy=False),
            block.indptr.astype(np.int32),
        )
        return block

    def blocks(self) -> Iterator[tuple[slice, sp.csr_array]]:
        for span in self.spans:
            yield span, self.block(span)

    def select(self, rows: np.ndarray | None = None, genes: np.ndarray | None = None) -> sp.csr_array:
        """Load some rows (ascending positions or a mask) and genes (positions) into memory."""
        counts = self if rows is None else self.subset(rows)
        parts = [block if genes is None else block[:, genes] for _, block in counts.blocks()]
        selected = sp.vstack(parts, format="csr")
        selected.sort_indices()
        return selected

    def subset(self, rows: np.ndarray) -> "Counts":
        """The same counts on fewer rows, without reading them."""
        return replace(self, rows=(np.arange(self.shape[0]) if self.rows is None else self.rows)[rows])

    @cached_property
    def margins(self) -> Margins:
        """Totals and numbers of non-zero entries, by location and by gene. Checks the values."""
        n, n_genes = self.shape
        margins = Margins(np.zeros(n), np.zeros(n, np.int64), np.zeros(n_genes), np.zeros(n_genes, np.int64))
        for span, block in self.blocks():
            _require_counts(block.data)
            margins.location_totals[span] = block.sum(axis=1, dtype=np.float64)
            margins.location_detections[span] = np.diff(block.indptr)
            margins.gene_totals[:] += np.bincount(block.indices, block.data, n_genes)
            margins.gene_detections[:] += np.bincount(block.indices, minlength=n_genes)
        return margins


def _require_counts(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise InputError("The counts have NaN or infinite values.")
    if (values < 0).any():
        raise InputError("The counts have negative values, as scaled data do.")
    if (values != np.rint(values)).any():
        raise InputError("The counts are not whole numbers: they look normalised.")
