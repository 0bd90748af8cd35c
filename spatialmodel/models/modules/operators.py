"""Products with the expression matrix Y, which is sparse but for one offset per section and gene."""

from array_api_compat import array_namespace
from scipy import sparse

from ...core.runtime import Runtime
from ...inference.backend import Array, Backend, Matrix
from ...profiles.frame import indicator
from ...profiles.scaling import Scaled


class Operators:
    """Y·B and Yᵀ·A, or the same with Y squared elementwise, block by block on threads."""

    def __init__(self, scaled: Scaled, backend: Backend, runtime: Runtime) -> None:
        self.scaled, self.backend, self.runtime = scaled, backend, runtime
        self.sections = backend.matrix(indicator(scaled.sections))
        self.offsets = backend.array(scaled.offsets)
        self.held = None if scaled.streamed else list(runtime.threads(self._read, range(len(scaled.spans))))

    def times(self, by_gene: Array, weights: Array | None = None) -> tuple[Array, Array]:
        """Y · `by_gene` and, with `weights`, (Y ⊙ Y) · `weights`."""
        xp = array_namespace(by_gene)

        def product(index: int) -> tuple[Array, Array]:
            values, squares = self._block(index)
            return values @ by_gene, None if weights is None else squares @ weights

        linear, squared = zip(*self.runtime.threads(product, range(len(self.scaled.spans))), strict=True)
        result = xp.concat(linear) - self.sections @ (self.offsets @ by_gene)
        if weights is None:
            return result, None
        return result, xp.concat(squared) + self.sections @ (self.offsets**2 @ weights)

    def transposed_times(self, by_location: Array, weights: Array | None = None) -> tuple[Array, Array]:
        """Yᵀ · `by_location` and, with `weights`, (Y ⊙ Y)ᵀ · `weights`."""

        def product(index: int) -> tuple[Array, Array]:
            (values, squares), rows = self._block(index), self.scaled.spans[index]
            return values.T @ by_location[rows], None if weights is None else squares.T @ weights[rows]

        linear, squared = zip(*self.runtime.threads(product, range(len(self.scaled.spans))), strict=True)
        result = sum(linear) - self.offsets.T @ (self.sections.T @ by_location)
        if weights is None:
            return result, None
        return result, sum(squared) + (self.offsets**2).T @ (self.sections.T @ weights)

    def _block(self, index: int) -> tuple[Matrix, Matrix]:
        return self._read(index) if self.held is None else self.held[index]

    def _read(self, index: int) -> tuple[Matrix, Matrix]:
        """The sparse parts of Y and of its square."""
        span = self.scaled.spans[index]
        values = self.scaled.block(span)
        offsets = self.scaled.by_entry(self.scaled.offsets, values, span)
        squares = sparse.csr_array(
            (values.data * (values.data - 2 * offsets), values.indices, values.indptr), values.shape
        )
        return self.backend.matrix(values), self.backend.matrix(squares)
