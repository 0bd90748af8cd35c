"""Validated raw counts, in memory or streamed from disk."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..core.cluster import computed
from ..core.compiled import compiled
from ..core.errors import InputError
from ..core.limits import require_memory
from ..core.runtime import Runtime, each

BLOCK_ROWS = 16_384
DENSE_CELLS = 2**23  # the most that is read at once from dense storage


class MissingCounts(InputError):
    """The counts have NaN."""


class Gaps(NamedTuple):
    """Where NaN stands for a gene that a whole section did not measure."""

    #: The section of each row of the source.
    sections: np.ndarray
    #: Sections × genes.
    genes: np.ndarray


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
    #: The columns that count (None: all). The others keep their place, and read as zeros.
    used: np.ndarray | None = None
    gaps: Gaps | None = None

    @classmethod
    def of(cls, matrix: Any, rows: np.ndarray | None = None) -> "Counts":
        """Wrap any matrix that AnnData can hold. One that is stored by rows on disk stays there."""
        if matrix is None or matrix.shape[1] == 0:
            raise InputError("The table has no genes, or no matrix of counts.")
        if hasattr(matrix, "iloc"):
            matrix = matrix.to_numpy()
        if matrix.dtype.kind not in "biuf":
            raise InputError(f"The counts are not numbers: their type is {matrix.dtype}.")
        if _storage(matrix) == "csc" and not sp.issparse(matrix):
            matrix = _load_columns(matrix)  # Each block of rows would read the whole file.
        if sp.issparse(matrix):
            if matrix.format != "csr":
                require_memory(12 * matrix.nnz, "Ordering the counts by location")
            matrix = sp.csr_array(matrix)
        elif isinstance(matrix, np.ndarray):
            matrix = _read_rows(matrix, 0, len(matrix))
        return cls(matrix, rows)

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
        if self.rows is None:
            block = _read_rows(self.source, span.start, span.stop)
        elif sp.issparse(self.source):
            block = sp.csr_array(self.source[self.rows[span]], dtype=np.float32)
        else:
            block = _read_scattered(self.source, self.rows[span])
        # SciPy does not check the column numbers that a file holds, and compiled code trusts them.
        if block.nnz and not 0 <= block.indices.min() <= block.indices.max() < block.shape[1]:
            raise InputError("The matrix of counts is damaged: it has entries outside its columns.")
        if self.used is not None:
            block.data[~self.used[block.indices]] = 0
        if self.gaps is not None:
            sections = self.gaps.sections[span if self.rows is None else self.rows[span]]
            in_gap = self.gaps.genes[np.repeat(sections, np.diff(block.indptr)), block.indices]
            block.data[in_gap] = np.where(np.nan_to_num(block.data[in_gap]) == 0, 0, np.nan)
        block.sum_duplicates()
        block.eliminate_zeros()
        block.indices = block.indices.astype(np.int32, copy=False)
        block.indptr = block.indptr.astype(np.int32)
        return block

    def blocks(self) -> Iterator[tuple[slice, sp.csr_array]]:
        for span in self.spans:
            yield span, self.block(span)

    def select(self, rows: np.ndarray | None = None, genes: np.ndarray | None = None) -> sp.csr_array:
        """Load some rows (ascending positions or a mask) and genes (positions) into memory."""
        counts = self if rows is None else self.subset(rows)
        parts = each(
            lambda span: counts.block(span) if genes is None else counts.block(span)[:, genes], counts.spans
        )
        selected = (
            sp.vstack(parts, format="csr") if parts else sp.csr_array((0, self.shape[1]), dtype=np.float32)
        )
        selected.sort_indices()
        return selected

    def subset(self, rows: np.ndarray) -> "Counts":
        """The same counts on fewer rows, without reading them."""
        counts = replace(self, rows=(np.arange(self.shape[0]) if self.rows is None else self.rows)[rows])
        if known := vars(self).get("margins"):
            kept = Margins(known.location_totals[rows], known.location_detections[rows], *known[2:])
            # Leaving out only empty locations, as most fits do, changes no gene's margins.
            if np.count_nonzero(kept.location_totals) == np.count_nonzero(known.location_totals):
                vars(counts)["margins"] = kept
        return counts

    def only(self, columns: np.ndarray) -> "Counts":
        """The same counts, of the same shape, with zeros outside the masked columns."""
        used = columns if self.used is None else columns & self.used
        is_same = used.all() if self.used is None else np.array_equal(used, self.used)
        return self if is_same else replace(self, used=used)

    def without_gaps(self, sections: np.ndarray) -> "Counts":
        """Read as zeros the genes that are NaN throughout a section. `sections` codes the source's rows."""
        firsts = np.unique(sections, return_index=True)[1]
        genes = np.vstack([np.isnan(_read_rows(self.source, row, row + 1).toarray()) for row in firsts])
        return replace(self, gaps=Gaps(sections, genes & ~genes.all(axis=0)))

    def totals_by(self, groups: np.ndarray, n_groups: int, genes: np.ndarray | None = None) -> np.ndarray:
        """Groups × genes, or those at the given positions: the sums over the locations with each code."""

        def summed(span: slice) -> sp.coo_array:
            codes = groups[span]
            shape = (n_groups, len(codes))
            members = sp.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), shape)
            sums = members @ self.block(span)
            return (sums if genes is None else sums[:, genes]).tocoo()

        totals = np.zeros((n_groups, self.shape[1] if genes is None else len(genes)))
        for part in Runtime.current().threads(summed, self.spans):
            totals[part.row, part.col] += part.data
        return totals

    @cached_property
    def margins(self) -> Margins:
        """Totals and numbers of non-zero entries, by location and by gene. Checks the values."""
        n, n_genes = self.shape
        margins = Margins(np.zeros(n), np.zeros(n, np.int64), np.zeros(n_genes), np.zeros(n_genes, np.int64))

        def summed(span: slice) -> tuple[np.ndarray, np.ndarray]:
            block = self.block(span)
            margins.location_detections[span] = np.diff(block.indptr)
            by_gene = np.zeros(n_genes), np.zeros(n_genes, np.int64)
            if not _sum(block.indptr, block.indices, block.data, margins.location_totals[span], *by_gene):
                _require_counts(block.data)
            return by_gene

        for totals, detections in Runtime.current().threads(summed, self.spans):
            margins.gene_totals[:] += totals
            margins.gene_detections[:] += detections
        return margins


@compiled
def _sum(
    starts: np.ndarray,
    genes: np.ndarray,
    values: np.ndarray,
    by_row: np.ndarray,
    by_gene: np.ndarray,
    detections: np.ndarray,
) -> bool:
    """Add a block's entries to the margins, and say whether all are counts."""
    valid = True
    for row in range(len(by_row)):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            value = values[entry]
            valid &= (value >= 0) & (value < np.inf) & (value == np.rint(value))
            total += value
            by_gene[genes[entry]] += value
            detections[genes[entry]] += 1
        by_row[row] = total
    return valid


def looks_like_counts(matrix: Any) -> bool:
    """Judge a matrix by its first rows, or columns if it is stored by those."""
    try:
        if _storage(matrix) == "csc":
            values = computed(matrix[:, : sparse_step(matrix.shape[0])]).data
        else:
            values = _read_rows(matrix, 0, min(matrix.shape[0], 1_000)).data
        _require_counts(values)
    except (AttributeError, TypeError, ValueError):
        return False
    return values.size > 0


def sparse_step(n_rows: int) -> int:
    """How many columns to read at once from sparse storage by columns."""
    return max(1, 8 * DENSE_CELLS // max(n_rows, 1))


def _storage(matrix: Any) -> str:
    """Say "csr", "csc" or "dense", for a matrix in memory, backed or in dask."""
    return str(getattr(getattr(matrix, "_meta", matrix), "format", "dense"))


def _load_columns(source: Any) -> sp.csc_array:
    """Load a matrix that is stored by columns, whose size dask does not know, for as long as it fits."""
    n_rows, n_columns = source.shape
    step = getattr(source, "chunksize", (0, sparse_step(n_rows)))[1]
    parts = []
    n_entries = 0
    for first in range(0, n_columns, step):
        parts.append(sp.csc_array(computed(source[:, first : first + step]), dtype=np.float32))
        n_entries += parts[-1].nnz
        require_memory(12 * n_entries, "Loading counts stored by gene (CSC), which unlike CSR do not stream,")
    return sp.hstack(parts, format="csc")


def _read_rows(source: Any, start: int, stop: int) -> sp.csr_array:
    """Copy consecutive rows, never holding many of them dense."""
    if isinstance(source, sp.csr_array):  # Several times quicker than scipy's own slicing.
        ends = source.indptr[start : stop + 1]
        entries = slice(ends[0], ends[-1])
        arrays = source.data[entries].astype(np.float32), source.indices[entries].copy(), ends - ends[0]
        return sp.csr_array(arrays, shape=(len(ends) - 1, source.shape[1]))
    step = max(1, DENSE_CELLS // source.shape[1] if _storage(source) == "dense" else stop - start)
    parts = []
    for first in range(start, stop, step):
        part = computed(source[first : min(first + step, stop)])
        parts.append(
            sp.csr_array(part if sp.issparse(part) else np.asarray(part, np.float32), dtype=np.float32)
        )
    return parts[0] if len(parts) == 1 else sp.vstack(parts, format="csr")


def _read_scattered(source: Any, rows: np.ndarray) -> sp.csr_array:
    """Read ascending rows from disk, where ranges are far quicker than lists."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows // BLOCK_ROWS)) + 1)
    return sp.vstack([_read_rows(source, run[0], run[-1] + 1)[run - run[0]] for run in runs], format="csr")


def _require_counts(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise MissingCounts("The counts have NaN or infinite values.")
    if (values < 0).any():
        raise InputError("The counts have negative values, as scaled data do.")
    if (values != np.rint(values)).any():
        raise InputError(
            "The counts are not whole numbers: they look normalised. If they were only corrected for "
            "ambient RNA, round them (table.X = numpy.rint(table.X)) or give the counts from before."
        )
