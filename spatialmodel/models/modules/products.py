"""Products with the expression matrix Y, which is sparse but for one offset per section and gene."""

from collections.abc import Callable
from functools import reduce
from operator import add

from array_api_compat import array_namespace, device
from scipy import sparse

from ...core.runtime import Runtime, each
from ...inference.backend import Array, Backend, Matrix
from ...spatial.patches import indicator
from .scaling import ScaledCounts


class CountProducts:
    """B·Yᵀ and A·Y, and the same with Y squared elementwise, block by block on threads.

    B is rows × genes and A is rows × locations. No step makes a second array of A's size.
    """

    def __init__(self, scaled: ScaledCounts, backend: Backend) -> None:
        self.scaled = scaled
        self.backend = backend
        self.spans = scaled.spans
        self.offsets = backend.array(scaled.offsets)
        self.sections = [
            backend.matrix(indicator(scaled.sections[span], len(scaled.offsets))) for span in self.spans
        ]
        self.held = None if scaled.streamed else each(self._read, range(len(self.spans)))

    def times(self, by_gene: Array, weights: Array | None = None) -> tuple[Array, Array]:
        """`by_gene` · Yᵀ and, with `weights`, (Y ⊙ Y) · `weights`."""
        xp = array_namespace(by_gene)
        n = len(self.scaled.sections)
        linear = xp.empty((by_gene.shape[0], n), dtype=xp.float64, device=device(by_gene))
        squared = None if weights is None else xp.empty(n, dtype=xp.float64, device=device(by_gene))
        shift = self.offsets @ by_gene.T
        squared_shift = None if weights is None else self.offsets**2 @ weights

        def product(index: int) -> None:
            values, squares = self._block(index)
            sections = self.sections[index]
            rows = self.spans[index]
            linear[:, rows] = (values @ by_gene.T - sections @ shift).T
            if squared is not None:
                squared[rows] = squares @ weights + sections @ squared_shift

        each(product, range(len(self.spans)))
        return linear, squared

    def transposed_times(
        self, by_location: Array, weights: Array, *, squared: bool = False
    ) -> tuple[Array, Array]:
        """Yᵀ · diag(`weights`) · `by_location`ᵀ and, if `squared`, (Y ⊙ Y)ᵀ · `weights`."""

        def product(index: int) -> tuple[Array, ...]:
            values, squares = self._block(index)
            sections = self.sections[index]
            rows = self.spans[index]
            weighted = (by_location[:, rows] * weights[rows]).T
            by_squares = (squares.T @ weights[rows], sections.T @ weights[rows]) if squared else ()
            return values.T @ weighted, sections.T @ weighted, *by_squares

        parts = Runtime.current().threads(product, range(len(self.spans)))
        linear, by_section, *by_squares = reduce(lambda sums, part: tuple(map(add, sums, part)), parts)
        linear -= self.offsets.T @ by_section
        return linear, by_squares[0] + (self.offsets**2).T @ by_squares[1] if squared else None

    def summed(self, term: Callable[[slice], Array]) -> Array:
        """A sum over blocks of locations, whose working arrays stay in the cache."""
        return sum(each(term, self.spans))

    def moments(self, by_location: Array, weights: Array) -> Array:
        """`by_location` · diag(`weights`) · `by_location`ᵀ."""
        return self.summed(lambda rows: (by_location[:, rows] * weights[rows]) @ by_location[:, rows].T)

    def _block(self, index: int) -> tuple[Matrix, Matrix]:
        return self._read(index) if self.held is None else self.held[index]

    def _read(self, index: int) -> tuple[Matrix, Matrix]:
        """The sparse parts of Y and of its square, stored in single precision. Products are in double."""
        span = self.spans[index]
        block = self.scaled.block(span)
        squares = block.data * (block.data - 2 * self.scaled.offsets.take(self.scaled.entries(block, span)))
        values, squares = (
            self.backend.matrix(
                sparse.csr_array((data.astype("f4"), block.indices, block.indptr), block.shape)
            )
            for data in (block.data, squares)
        )
        return values, squares
